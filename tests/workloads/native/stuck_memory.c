/* stuck_memory stack|mmap|exec FILE: a process that depends on FILE, which is to stop answering before the
 * first line of input.
 *
 *   stack  a thread sleeps on a stack that is mapped from the file, below pages that nobody has read
 *   mmap   it holds its mmap lock: FUSE maps a file with direct I/O only once no page of it is being read
 *   exec   it holds its lock for exec, while the file is closed */
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>

#include "capture/truth.h"

#define MAPPED_BYTES (1L << 20)

static pthread_barrier_t started;

FRAME static void *sleep_deep(void *unused)
{
    char untouched[MAPPED_BYTES / 2];
    /* clang leaves out what it sees to be unused, even if that is volatile. */
    __asm__ volatile("" : : "r"(untouched) : "memory");
    pthread_barrier_wait(&started);
    for (;;)
        pause();
    return unused;
}

static void *touch(void *address)
{
    pthread_barrier_wait(&started);
    return *(volatile char *)address ? address : NULL;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: stuck_memory stack|mmap|exec FILE");
    int fd = (int)MUST(open(argv[2], O_RDONLY | O_CLOEXEC));
    void *mapped = mmap(NULL, MAPPED_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
    MUST(madvise(mapped, MAPPED_BYTES, MADV_RANDOM));
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_barrier_init(&started, NULL, 2);
    if (strcmp(argv[1], "stack") == 0) {
        pthread_attr_setstack(&attributes, mapped, MAPPED_BYTES);
        pthread_create(&thread, &attributes, sleep_deep, NULL);
        pthread_barrier_wait(&started);
        wait_for_go();
        pause();
    }
    pthread_create(&thread, &attributes, touch, mapped);
    wait_for_go();
    if (strcmp(argv[1], "exec") == 0)
        MUST(execlp("true", "true", NULL));
    pthread_barrier_wait(&started);
    for (;;) {
        munmap(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 0), PAGE);
        nap(MS);
    }
}
