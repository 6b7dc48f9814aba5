// Keeps 64 MiB, allocates for ever, and has goroutines that wait. On SIGUSR1 it prints Go's own profiles.
package main

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"strconv"
	"sync"
	"syscall"
	"time"
)

var kept [][]byte
var sink []byte
var lock sync.Mutex

func block() []byte { return make([]byte, 1<<20) }

//go:noinline
func keep() { kept = append(kept, block()) }

//go:noinline
func churn() { sink = make([]byte, 4096) }

//go:noinline
func forgotten(never chan int) { <-never }

//go:noinline
func contend() { lock.Lock() }

func worker(jobs chan int) { <-jobs }

func main() {
	runtime.MemProfileRate = 64 << 10
	for i := 0; i < 64; i++ {
		keep()
	}
	lock.Lock()
	count, _ := strconv.Atoi(os.Args[1])
	for i := 0; i < count; i++ {
		go forgotten(make(chan int))
		if i%4 == 0 {
			go contend()
			go worker(make(chan int))
		}
	}
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGUSR1)
	go func() {
		for range asked {
			pprof.Lookup("heap").WriteTo(os.Stdout, 1)
		}
	}()
	runtime.GC()
	fmt.Println("ready")
	// It allocates 40 MiB a second, however late it wakes.
	for began, made := time.Now(), 0; ; time.Sleep(time.Millisecond) {
		for ; float64(made) < 10240*time.Since(began).Seconds(); made++ {
			churn()
		}
	}
}
