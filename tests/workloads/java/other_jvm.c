/* Stands in for a JVM other than HotSpot: loads the library that it is given, and spins in generated code
 * whose frame pointer leads on to main. With a second argument it names that code in a perf map. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __aarch64__
static const unsigned spin[] = {0xa9bf7bfd, 0x910003fd, 0x14000000};
#else
static const unsigned char spin[] = {0x55, 0x48, 0x89, 0xe5, 0xeb, 0xfe};
#endif

int main(int argc, char **argv)
{
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (argc < 2 || !dlopen(argv[1], RTLD_NOW) || code == MAP_FAILED)
        return 1;
    memcpy(code, spin, sizeof spin);
    __builtin___clear_cache(code, code + sizeof spin);
    if (argc > 2) {
        char path[64];
        snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
        FILE *map = fopen(path, "w");
        if (!map)
            return 1;
        fprintf(map, "%lX %zX com/example/Shop.total(I)J_hot\n", (unsigned long)code, sizeof spin);
        fclose(map);
    }
    puts("warm");
    fflush(stdout);
    ((void (*)(void))code)();
    return 0;
}
