// Answers HTTP on a loopback port, which it prints. AT seconds after its start, it is slow for eight seconds.
package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"time"
)

func main() {
	at, _ := time.ParseDuration(os.Args[1] + "s")
	started := time.Now()
	listener, _ := net.Listen("tcp", "127.0.0.1:0")
	fmt.Println(listener.Addr())
	http.Serve(listener, http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) {
		if age := time.Since(started); age > at && age < at+8*time.Second {
			time.Sleep(400 * time.Millisecond)
		}
		fmt.Fprint(out, "1.08")
	}))
}
