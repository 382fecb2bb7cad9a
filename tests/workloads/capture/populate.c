/* Has the kernel map pages with no fault, in each way, between real faults and naps. */
#include "truth.h"

#include <sys/mman.h>

int main(void)
{
    const long size = 256 * PAGE;
    for (int i = 0; i < 300; i++) {
        int access = i % 2 ? PROT_READ : PROT_READ | PROT_WRITE;
        munmap(mmap(NULL, size, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0), size);
        nap(MS);
        volatile char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        *page = 1;
    }
}
