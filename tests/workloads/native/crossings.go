// crossings MODE MILLISECONDS: spends its time under a chain that crosses between a goroutine's stack and its
// thread's. With "sleep" it says "ready" and stays in C for that long.
package main

/*
#include <pthread.h>
#include <time.h>

#define FRAME __attribute__((noinline))

void goCallback(int);

static volatile long sink;

FRAME static void c_leaf(void)
{
	for (int i = 0; i < 1000000; i++)
		sink += i;
}

FRAME static void c_call_back(int depth)
{
	goCallback(depth);
	sink++;
}

FRAME static void c_after_callback(void)
{
	goCallback(-1);
	c_leaf();
	sink++;
}

FRAME static void *c_thread_main(void *unused)
{
	c_call_back(0);
	return unused;
}

FRAME static void c_run_thread(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, c_thread_main, NULL);
	pthread_join(thread, NULL);
}

FRAME static void c_sleep(long milliseconds)
{
	struct timespec left = {milliseconds / 1000, milliseconds % 1000 * 1000000};
	while (nanosleep(&left, &left) != 0)
		sink++;
}
*/
import "C"

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

var sink int
var milliseconds int

//go:noinline
func goLeaf() {
	for i := 0; i < 1000000; i++ {
		sink += i
	}
}

//go:noinline
func growStack(frames int) int {
	var filling [128]int
	if frames > 0 {
		filling[frames%128] = growStack(frames - 1)
	}
	return filling[sink&127]
}

//export goCallback
func goCallback(depth C.int) {
	if depth < 0 {
		sink += growStack(64)
	} else if depth == 0 {
		goLeaf()
	} else {
		C.c_call_back(depth - 1)
	}
}

// Its first instruction faults, and it has no frame.
//
//go:noinline
func follow(pointer *int) int {
	return *pointer
}

//go:noinline
func survive() {
	defer func() {
		goLeaf()
		_ = recover()
	}()
	sink += follow(nil)
}

//go:noinline
func cross(mode string) {
	switch mode {
	case "call":
		C.c_leaf()
	case "callbacks":
		C.c_call_back(1)
	case "moved":
		C.c_after_callback()
	case "thread":
		C.c_run_thread()
	case "panic":
		survive()
	case "grow":
		sink += growStack(200)
	case "clock":
		for i := 0; i < 10000; i++ {
			sink += time.Now().Nanosecond()
		}
	case "system":
		var text [4096]byte
		for i := 0; i < 100; i++ {
			sink += runtime.Stack(text[:], false)
		}
	case "sleep":
		fmt.Println("ready")
		C.c_sleep(C.long(milliseconds))
		os.Exit(0)
	}
}

// Each turn has a new goroutine, whose stack is still small.
func turn(mode string, done chan bool) {
	cross(mode)
	done <- true
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func main() {
	milliseconds, _ = strconv.Atoi(os.Args[2])
	done := make(chan bool)
	for start := cpuTime(); cpuTime()-start < time.Duration(milliseconds)*time.Millisecond; {
		go turn(os.Args[1], done)
		<-done
	}
}
