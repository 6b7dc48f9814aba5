// Go's own HTTP server. It imports the profiler, as most services do, so its heap profile is on.
package main

import (
	"fmt"
	"net/http"
	_ "net/http/pprof"
	"os"
	"sync"
	"time"
)

var (
	table, history sync.Mutex
	quotes         [][]byte
	sink           []byte
)

func has(incident string) bool {
	_, missing := os.Stat(incident)
	return missing == nil
}

func lookupRate() {
	table.Lock()
	table.Unlock()
}

func rebuildTable() (sum int) {
	rows := 300_000
	if has("table-rebuilds") {
		rows = 40_000_000
	}
	for ; rows > 0; rows-- {
		sum = sum*31 + rows%7
	}
	return sum
}

func rememberQuote() {
	history.Lock()
	defer history.Unlock()
	quotes = append(quotes, make([]byte, 100_000))
}

func watchRate(changed chan int) {
	<-changed
}

func refreshTable() {
	table.Lock()
	defer table.Unlock()
	time.Sleep(1500 * time.Millisecond)
}

func serveRate(response http.ResponseWriter, _ *http.Request) {
	lookupRate()
	sink = make([]byte, 200_000)
	if has("go-leak") {
		rememberQuote()
	}
	if has("goroutine-leak") {
		go watchRate(make(chan int))
	}
	fmt.Fprint(response, rebuildTable())
}

func main() {
	http.HandleFunc("/", serveRate)
	go func() {
		for range time.Tick(100 * time.Millisecond) {
			if has("table-lock") {
				refreshTable()
			}
		}
	}()
	panic(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT_rates"), nil))
}
