// Spends about SECONDS calling a function that is too large for Go to inline without a profile.
package main

import (
	"fmt"
	"os"
	"strconv"
	"time"
)

func price(sum uint64) uint64 {
	for round := uint64(0); round < 20; round++ {
		sum = (sum^sum>>3)*31 + (sum^sum>>5)*37 + (sum^sum>>7)*41 + round
		sum = (sum^sum>>11)*43 + (sum^sum>>13)*47 + (sum^sum>>17)*53 + round
		sum = (sum^sum>>19)*59 + (sum^sum>>23)*61 + (sum^sum>>29)*67 + round
	}
	return sum
}

func total(sum uint64) uint64 {
	return price(sum) + 1
}

func main() {
	seconds, _ := strconv.ParseFloat(os.Args[1], 64)
	sum := price(1)
	for start := time.Now(); time.Since(start).Seconds() < seconds; {
		for item := 0; item < 100000; item++ {
			sum = total(sum)
		}
	}
	fmt.Println(sum)
}
