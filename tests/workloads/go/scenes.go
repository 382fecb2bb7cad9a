// Goroutines and labels whose truth is known. Usage: scenes SCENE [NUMBER]. It prints "ready", and runs until
// its input ends. For each line of input it prints the runtime's own dump of its goroutines, and "dumped";
// or it panics, for a dump that has the runtime's frames too.
package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

var never = make(chan int)
var sink uint64

func with(work func(), labels ...string) {
	pprof.Do(context.Background(), pprof.Labels(labels...), func(context.Context) { work() })
}

//go:noinline
func spin(rounds int) {
	value := uint64(1)
	for i := 0; i < rounds; i++ {
		value = value*6364136223846793005 + 1
	}
	sink = value
}

//go:noinline
func checkout(rounds int) { spin(rounds) }

//go:noinline
func search(rounds int) { spin(rounds) }

//go:noinline
func health(rounds int) { spin(rounds) }

// The labels' memory is freed and used again all the time.
func shares() {
	for round := 0; ; round++ {
		rounds := 20000 + round*7919%20000
		for _, part := range []struct {
			name   string
			work   func(int)
			tenths int
		}{{"checkout", checkout, 6}, {"search", search, 3}, {"health", health, 1}} {
			with(func() { part.work(rounds * part.tenths) }, "endpoint", "/"+part.name, "tier", "gold")
		}
		if round%200 == 0 {
			runtime.GC()
		}
	}
}

//go:noinline
func touchPages() {
	pages, _ := syscall.Mmap(-1, 0, 1<<16, syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	for i := 0; i < len(pages); i += 4096 {
		pages[i] = 1
	}
	syscall.Munmap(pages)
}

//go:noinline
func nap() { syscall.Nanosleep(&syscall.Timespec{Nsec: 2e6}, nil) }

//go:noinline
func blockInKernel() {
	var ends [2]int
	syscall.Pipe(ends[:])
	syscall.Read(ends[0], make([]byte, 1))
}

func events() {
	go with(blockInKernel, "step", "blocked")
	for {
		with(touchPages, "step", "touch")
		with(nap, "step", "nap")
	}
}

// Each set is on a goroutine that is parked, one that is in a system call, and one that faults.
// The last also faults with no labels.
func oddLabels() {
	many := []string{"case", "many"}
	for i := 0; i < 40; i++ {
		many = append(many, fmt.Sprint("key", i), fmt.Sprint("value", i))
	}
	sets := [][]string{
		many,
		append([]string{"case", "full"}, many[2:32]...),
		{"case", "long", strings.Repeat("k", 100), strings.Repeat("€", 1000)},
		{"case", "posing", "pid", "1", "container", "other", "state", "odd", "service.name", "bank",
			"go_pid", "2", "", "blank", "bytes", "a\x00\xff", "labels_lost", "none", "hearth.event", "cpu"},
	}
	for _, set := range sets {
		go with(func() { <-never }, set...)
		go with(blockInKernel, set...)
		time.Sleep(10 * time.Millisecond)
	}
	go func() {
		for {
			for _, set := range sets {
				with(touchPages, set...)
			}
			touchPages()
			nap()
		}
	}()
}

// Like a constant, the label's value lies in a page of the program's file that nothing has read.
func untouched() {
	program, _ := os.Open("/proc/self/exe")
	page, _ := syscall.Mmap(int(program.Fd()), 0, 4096, syscall.PROT_READ, syscall.MAP_PRIVATE)
	magic := page[1:4]
	with(func() { checkout(1 << 62) }, "format", *(*string)(unsafe.Pointer(&magic)))
}

func requests() {
	for id := 0; ; id++ {
		with(touchPages, "request", strconv.Itoa(id), "tenant", "shop")
		nap()
	}
}

// No key has too many values, but together they make 4,000 sets.
func combinations() {
	for id := 0; id < 4000; id++ {
		with(touchPages, "user", strconv.Itoa(id%200), "route", strconv.Itoa(id/200), "tenant", "shop")
		if id%20 == 0 {
			nap()
		}
	}
}

func inlinedReceive() { <-never }

//go:noinline
func recurse(depth int) {
	if depth == 0 {
		inlinedReceive()
		return
	}
	recurse(depth - 1)
}

//go:noinline
func afterFault(pointer *int) int {
	defer func() { <-never }()
	return *pointer
}

func parked() {
	var mutex sync.Mutex
	var group sync.WaitGroup
	mutex.Lock()
	group.Add(1)
	reader, writer, _ := os.Pipe()
	for _, wait := range []func(){
		func() { recurse(20) },
		func() { make(chan int) <- 1 },
		func() { time.Sleep(time.Hour) },
		func() { mutex.Lock() },
		func() { group.Wait() },
		func() { reader.Read(make([]byte, 1)); writer.Close() },
		func() { afterFault(nil) },
		func() { with(inlinedReceive, "job", "report") },
		func() { select {} },
		blockInKernel,
	} {
		go wait()
	}
}

//go:noinline
func waitOften() { <-never }

//go:noinline
func waitSometimes() { <-never }

//go:noinline
func waitSeldom() { <-never }

//go:noinline
func waitAlone() { <-never }

// A quarter as many have ended, and are still in the runtime's list.
func crowd(count int) {
	var ended sync.WaitGroup
	end := make(chan int)
	for i := 0; i < count; i++ {
		go []func(){waitOften, waitOften, waitSometimes, waitOften, waitSeldom,
			waitOften, waitSometimes, waitOften, waitSometimes, waitOften}[i%10]()
		if i%4 == 0 {
			ended.Add(1)
			go func() { <-end; ended.Done() }()
		}
	}
	go waitAlone()
	close(end)
	ended.Wait()
}

// In the restless scene leftOuter calls only leftInner, and rightOuter only rightInner. Their frames are of
// one size, so that a stack that is read while it changes can pass for whole.

//go:noinline
func leftInner(pause func()) { pause() }

//go:noinline
func rightInner(pause func()) { deeper(pause) }

//go:noinline
func deeper(pause func()) { pause() }

//go:noinline
func leftOuter(pause func()) { leftInner(pause) }

//go:noinline
func rightOuter(pause func()) { rightInner(pause) }

func alternate(pause func()) {
	for {
		leftOuter(pause)
		rightOuter(pause)
	}
}

//go:noinline
func grow(depth int) int {
	var room [100]int
	if depth > 0 {
		room[depth%100] = grow(depth - 1)
	}
	runtime.Gosched()
	return room[7]
}

func restless() {
	for i := 0; i < 8; i++ {
		ball := make(chan int)
		go alternate(func() { ball <- 1 })
		go alternate(func() { <-ball })
		go alternate(func() { syscall.Syscall(syscall.SYS_GETPPID, 0, 0, 0) })
	}
	for {
		go grow(100)
		runtime.GC()
	}
}

// A goroutine that starts its successor and ends.
func relay() {
	time.Sleep(time.Millisecond)
	go relay()
}

func main() {
	number := 0
	if len(os.Args) > 2 {
		number, _ = strconv.Atoi(os.Args[2])
	}
	switch os.Args[1] {
	case "shares":
		go shares()
	case "events":
		go events()
	case "odd":
		oddLabels()
	case "untouched":
		go untouched()
	case "requests":
		go requests()
	case "combinations":
		combinations()
		return
	case "parked":
		parked()
	case "deep":
		go with(func() { recurse(number) }, "job", "deep")
	case "crowd":
		crowd(number)
	case "restless":
		go restless()
	case "relays":
		for i := 0; i < number; i++ {
			go relay()
		}
	case "spinners":
		for i := 0; i < number; i++ {
			go with(func() { checkout(1 << 62) }, "job", "spin")
		}
	}
	fmt.Println("ready")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		if input.Text() == "panic" {
			panic("asked to")
		}
		dump := make([]byte, 1<<20)
		fmt.Printf("%s\ndumped\n", dump[:runtime.Stack(dump, true)])
	}
}
