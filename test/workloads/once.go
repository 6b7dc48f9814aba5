// Calls a function on the lines before and after a hot loop, until it is killed.
package main

import (
	"fmt"
	"math/rand"
)

//go:noinline
func total(rounds int) int {
	sum := rand.Intn(9) // once
	for index := 0; index < rounds; index++ {
		sum = (sum*31 + index) % 65521
	}
	return sum + rand.Intn(9) // once
}

func main() {
	fmt.Println("ready")
	for {
		total(300000)
	}
}
