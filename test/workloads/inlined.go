// Spends 60, 30 and 10% of about SECONDS in three functions that are inlined.
package main

import (
	"fmt"
	"math/bits"
	"os"
	"strconv"
	"time"
)

func churn(sum, rounds uint64) uint64 {
	for i := uint64(0); i < rounds; i++ {
		sum = bits.RotateLeft64(sum, 7)*31 + i
	}
	return sum
}

func sixty(sum uint64) uint64  { return churn(sum, 6000000) }
func thirty(sum uint64) uint64 { return churn(sum, 3000000) }
func ten(sum uint64) uint64    { return churn(sum, 1000000) }

func main() {
	seconds, _ := strconv.ParseFloat(os.Args[1], 64)
	sum := uint64(1)
	for start := time.Now(); time.Since(start).Seconds() < seconds; {
		sum = sixty(sum)
		sum = thirty(sum)
		sum = ten(sum)
	}
	fmt.Println(sum)
}
