// Timed functions under which stacks grow and move, goroutines change threads, and panics are recovered.
package main

import (
	"fmt"
	"sync"
	"time"
)

//go:noinline
func grow(depth int) int {
	var pad [512]byte
	pad[depth] = 1
	if depth == 0 {
		time.Sleep(2 * time.Millisecond)
		return 0
	}
	return grow(depth-1) + int(pad[depth])
}

//go:noinline
func fail(job int) {
	if job%2 == 0 {
		panic("failed")
	}
}

//go:noinline
func handle(job int) (depth int) {
	defer func() { _ = recover() }()
	depth = grow(100)
	fail(job)
	return depth
}

func main() {
	var group sync.WaitGroup
	var depths [20]int
	for job := range depths {
		group.Add(1)
		go func(job int) {
			defer group.Done()
			depths[job] = handle(job)
		}(job)
	}
	group.Wait()
	sum := 0
	for _, depth := range depths {
		sum += depth
	}
	fmt.Println("sum", sum)
}
