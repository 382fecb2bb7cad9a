// chain MILLISECONDS: spends its time under a known chain with a frameless leaf and an inlined call.
package main

import (
	"os"
	"strconv"
	"time"
)

var sink int
var kept [][]byte

//go:noinline
func leaf(n int) int {
	for i := 0; i < 20; i++ {
		n = n*31 + i
	}
	return n
}

func inlined(n int) int {
	return leaf(n) + 1
}

//go:noinline
func middle() {
	for i := 0; i < 100000; i++ {
		sink = inlined(sink)
	}
}

//go:noinline
func allocate() {
	for i := 0; i < 2000; i++ {
		kept = append(kept[:len(kept)%4096], make([]byte, 2048))
	}
}

//go:noinline
func outer(end time.Time) {
	for time.Now().Before(end) {
		middle()
		allocate()
	}
}

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[1])
	outer(time.Now().Add(time.Duration(milliseconds) * time.Millisecond))
}
