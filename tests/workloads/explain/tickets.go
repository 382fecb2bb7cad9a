// tickets SCENE PEER_PORT: a web service with the fault that SCENE names.
// Prints its port. Each line of input is a number of idle threads to add.
package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

var (
	result atomic.Uint64
	seats  sync.Mutex
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

//go:noinline
func holdSeat() {
	seats.Lock()
	defer seats.Unlock()
	result.Add(1)
}

//go:noinline
func signTicket() {
	hash := result.Load()
	for i := 0; i < 30_000_000; i++ {
		hash = hash*31 + hash>>7
	}
	result.Store(hash)
}

//go:noinline
func chargeCard(port string) {
	bank := must(net.Dial("tcp", "127.0.0.1:"+port))
	defer bank.Close()
	must(bank.Write([]byte("charge\n")))
	must(bank.Read(make([]byte, 16)))
}

func publishMetrics() {
	for range time.Tick(250 * time.Millisecond) {
		result.Add(1)
	}
}

func sendMail(started *sync.WaitGroup, letters chan string) {
	runtime.LockOSThread()
	started.Done()
	for letter := range letters {
		fmt.Println(letter)
	}
}

func main() {
	request := map[string]func(){
		"healthy":   holdSeat,
		"hot":       signTicket,
		"slow_peer": func() { chargeCard(os.Args[2]) },
	}[os.Args[1]]
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go http.Serve(listener, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { request() }))
	go publishMetrics()
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)

	letters := make(chan string)
	for {
		var count int
		if _, err := fmt.Scan(&count); err != nil {
			return
		}
		var started sync.WaitGroup
		started.Add(count)
		for i := 0; i < count; i++ {
			go sendMail(&started, letters)
		}
		started.Wait()
		fmt.Println("added")
	}
}
