// Allocates 40 MiB a second. It imports no way to read Go's heap profile, so the linker turns that off.
package main

import (
	"fmt"
	"time"
)

var sink []byte

//go:noinline
func churn() { sink = make([]byte, 4096) }

func main() {
	fmt.Println("ready")
	for began, made := time.Now(), 0; ; time.Sleep(time.Millisecond) {
		for ; float64(made) < 10240*time.Since(began).Seconds(); made++ {
			churn()
		}
	}
}
