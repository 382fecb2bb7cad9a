// Allocates on command, and answers each with the bytes that the runtime says it took.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"time"
)

type link struct {
	next    *link
	payload [1016]byte
}

var (
	sink []byte
	kept *link
)

func inlinedMake(size int) []byte {
	return make([]byte, size)
}

func inlinedTwice(size int) []byte {
	return inlinedMake(size)
}

//go:noinline
func small() {
	for i := 0; i < 192; i++ {
		sink = inlinedTwice(4096)
	}
}

//go:noinline
func large() {
	sink = make([]byte, 256<<10)
}

//go:noinline
func leak() {
	for i := 0; i < 1024; i++ {
		kept = &link{next: kept}
	}
}

//go:noinline
func churn() {
	sink = make([]byte, 1<<20)
}

//go:noinline
func recurse(depth int) {
	if depth == 0 {
		churn()
	} else {
		recurse(depth - 1)
	}
}

type maker struct{ size, other int }

//go:noinline
func (m maker) run() {
	sink = inlinedMake(m.size)
}

// A call through this passes a wrapper, which the runtime leaves out of its stacks.
var wrapped interface{ run() } = &maker{size: 1 << 20}

var steps = map[string]func(){
	"small": small, "large": large, "leak": leak, "churn": churn,
	"deep":    func() { recurse(200) },
	"wrapped": func() { wrapped.run() },
	"nap":     func() { time.Sleep(time.Millisecond) },
	"gc":      runtime.GC,
	"drop":    func() { kept = nil },
	"profile": func() { pprof.Lookup("heap").WriteTo(os.Stderr, 1) },
}

func allocated() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.TotalAlloc
}

// A line is a number of rounds and the steps of each.
func main() {
	if len(os.Args) > 1 {
		runtime.MemProfileRate, _ = strconv.Atoi(os.Args[1])
	}
	fmt.Println("ready")
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		words := strings.Fields(lines.Text())
		rounds, _ := strconv.Atoi(words[0])
		before := allocated()
		for i := 0; i < rounds; i++ {
			for _, word := range words[1:] {
				steps[word]()
			}
		}
		fmt.Println("took", allocated()-before)
	}
}
