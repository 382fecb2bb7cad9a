// chain MILLISECONDS: spends its time under a known chain with a frameless leaf and an inlined call.
package main

import (
	"os"
	"strconv"
	"syscall"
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

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

//go:noinline
func outer(budget time.Duration) {
	for cpuTime() < budget {
		middle()
		allocate()
	}
}

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[1])
	outer(time.Duration(milliseconds) * time.Millisecond)
}
