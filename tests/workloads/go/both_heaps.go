// For each line of input, keeps 64 MiB of Go's heap and 32 MiB of C's. Nothing here uses runtime/pprof, so
// the runtime takes samples only if there is an argument.
package main

/*
#include <stdlib.h>

void *volatile held;

__attribute__((noinline)) static void keep_in_c(void)
{
	for (int i = 0; i < 512; i++)
		held = malloc(64 << 10);
}
*/
import "C"

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
)

var kept [][]byte

//go:noinline
func keepInGo() {
	for i := 0; i < 8; i++ {
		kept = append(kept, make([]byte, 8<<20))
	}
}

func main() {
	if len(os.Args) > 1 {
		runtime.MemProfileRate = 512 * 1024
	}
	fmt.Println("ready")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		keepInGo()
		C.keep_in_c()
		runtime.GC()
		fmt.Println("kept")
	}
}
