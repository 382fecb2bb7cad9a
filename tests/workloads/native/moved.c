/* moved MOVER PLUGIN HOW EXTENT MILLISECONDS STEP...: runs its own code and a library's while that is moved
 * about.
 *
 * The steps are "move" (see mover.c), "wait" for a line of input, "work", "fork" to work in a child, "sleep"
 * to start a thread that never wakes, and "jit" to put generated code in the place of the library's, and run
 * that. */
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "capture/truth.h"

/* A function with a frame pointer that counts its argument down. */
#ifdef __aarch64__
static const uint32_t generated[] = {0xa9bf7bfd, 0x910003fd, 0xf1000400, 0x54ffffe1, 0xa8c17bfd, 0xd65f03c0};
#else
static const uint8_t generated[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};
#endif

static void (*plugin_call)(void (*callback)(void));
static long cpu_ns;

/* On a page of its own, so that a part of the code can be moved. */
FRAME __attribute__((aligned(PAGE))) static void burn(void)
{
    work_sampled(cpu_ns);
}

FRAME static void work(void)
{
    plugin_call(burn);
}

FRAME static void doze(void)
{
    pause();
}

FRAME static void *sleeper(void *unused)
{
    plugin_call(doze);
    return unused;
}

FRAME static void run_generated(int with_mremap)
{
    char *function = (char *)plugin_call, *page = function - (long)function % PAGE;
    char *fresh = (char *)MUST(mmap(with_mremap ? NULL : page, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
                                    MAP_PRIVATE | MAP_ANONYMOUS | (with_mremap ? 0 : MAP_FIXED), -1, 0));
    memcpy(fresh + (function - page), generated, sizeof(generated));
    if (with_mremap)
        MUST(mremap(fresh, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, page));
    MUST(mprotect(page, PAGE, PROT_READ | PROT_EXEC | (with_mremap ? PROT_WRITE : 0)));
    __builtin___clear_cache(page, page + PAGE);
    for (long end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + cpu_ns;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns;)
        ((void (*)(long))function)(1000000);
}

static void *find(const char *path, const char *name)
{
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        errx(1, "%s", dlerror());
    return dlsym(library, name);
}

int main(int argc, char **argv)
{
    if (argc < 7)
        errx(2, "usage: moved MOVER PLUGIN HOW EXTENT MILLISECONDS STEP...");
    void (*move_code)(void *, const char *, const char *) = find(argv[1], "move_code");
    plugin_call = find(argv[2], "plugin_call");
    cpu_ns = strtol(argv[5], NULL, 10) * MS;
    for (char **step = argv + 6; *step; step++) {
        if (strcmp(*step, "move") == 0) {
            move_code(burn, argv[3], argv[4]);
            move_code(plugin_call, argv[3], argv[4]);
        } else if (strcmp(*step, "wait") == 0) {
            wait_for_go();
        } else if (strcmp(*step, "sleep") == 0) {
            pthread_create(&(pthread_t){0}, NULL, sleeper, NULL);
            nap(50 * MS);
        } else if (strcmp(*step, "jit") == 0) {
            run_generated(strcmp(argv[3], "mremap") == 0);
        } else if (strcmp(*step, "work") == 0 || MUST(fork()) == 0) {
            work();
            if (strcmp(*step, "fork") == 0)
                _exit(0);
        } else {
            wait(NULL);
        }
    }
    /* The library's destructors may be gone. */
    _exit(0);
}
