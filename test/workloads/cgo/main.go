// Grows goroutines' stacks around calls of C's allocator, leaks 40 MiB from `leaks`, and prints "ok".
package main

// #include <stdlib.h>
// void *volatile kept;
// __attribute__((noinline)) void leaks(void) { for (int i = 0; i < 40; i++) kept = malloc(1 << 20); }
import "C"
import "sync"

func descend(depth int) int {
	var room [256]byte
	C.free(C.malloc(1000))
	if depth == 0 {
		return len(make([]byte, 1<<22+depth))
	}
	return descend(depth-1) + int(room[depth%256])
}

func main() {
	var all sync.WaitGroup
	for i := 0; i < 32; i++ {
		all.Add(1)
		go func() { descend(500); all.Done() }()
	}
	all.Wait()
	C.leaks()
	println("ok")
}
