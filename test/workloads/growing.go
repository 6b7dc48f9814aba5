// Starts goroutines whose stacks must grow many times, so that most of its time goes to copying them.
package main

import "time"

//go:noinline
func deepen(levels int) int {
	var room [32]int
	if levels > 0 {
		room[levels%32] = deepen(levels - 1)
	}
	return room[levels%7]
}

func main() {
	done := make(chan int)
	for until := time.Now().Add(time.Second); time.Now().Before(until); <-done {
		go func() { done <- deepen(200) }()
	}
}
