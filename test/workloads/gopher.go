// Spends a second in one method, on a stack that keeps growing and moving.
package main

import (
	"fmt"
	"time"
)

type cart struct{ sum int }

//go:noinline
func (c *cart) total(depth int) {
	if depth > 0 {
		c.total(depth - 1)
		return
	}
	for i := 0; i < 1000000; i++ {
		c.sum += i % 7
	}
}

func main() {
	fmt.Println("ready")
	c, done := cart{}, make(chan bool)
	for start := time.Now(); time.Since(start) < time.Second; <-done {
		go func() { c.total(100); done <- true }()
	}
	fmt.Println("survived")
}
