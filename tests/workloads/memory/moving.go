// Calls C's allocator from goroutines whose stacks keep growing, and so moving.
package main

// #include <stdlib.h>
// static void *volatile last;
// __attribute__((noinline)) void leak_from_go(void) { last = calloc(1, 1000); }
import "C"

func descend(depth int) byte {
	var room [512]byte
	room[depth] = 1
	C.leak_from_go()
	if depth == 0 {
		return 0
	}
	return descend(depth-1) + room[depth/2]
}

func main() {
	done := make(chan byte)
	for i := 0; i < 4; i++ {
		go func() { done <- descend(99) }()
	}
	for i := 0; i < 4; i++ {
		<-done
	}
}
