// A server whose handlers wait for a slow backend or for a mutex. Usage: shop ADDRESS.
package main

import (
	"context"
	"fmt"
	"io"
	"math/rand"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime/pprof"
	"sync"
	"time"
)

var ledger sync.Mutex
var client = http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 100}}

// The delays vary, or all requests would keep in step, and one look could find them all between two waits.
func slowBackend(http.ResponseWriter, *http.Request) {
	time.Sleep(time.Duration(100+rand.Intn(400)) * time.Millisecond)
}

//go:noinline
func askBackend(url string) {
	if answer, failure := client.Get(url); failure == nil {
		io.Copy(io.Discard, answer.Body)
		answer.Body.Close()
	}
}

// It is slow enough that the queue stays full while the client waits for a CPU.
//
//go:noinline
func updateLedger() {
	ledger.Lock()
	defer ledger.Unlock()
	time.Sleep(50 * time.Millisecond)
}

func handle(path string, work func()) {
	http.HandleFunc(path, func(_ http.ResponseWriter, request *http.Request) {
		pprof.Do(request.Context(), pprof.Labels("route", path), func(context.Context) { work() })
	})
}

func main() {
	backend := httptest.NewServer(http.HandlerFunc(slowBackend))
	handle("/price", func() { askBackend(backend.URL) })
	handle("/pay", updateLedger)
	listener, failure := net.Listen("tcp", os.Args[1])
	if failure != nil {
		panic(failure)
	}
	fmt.Println("ready")
	http.Serve(listener, nil)
}
