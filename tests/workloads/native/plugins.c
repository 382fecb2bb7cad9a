/* plugins MICROSECONDS LIBRARY...: opens the libraries, and for each line of input works that long in each.
 * After the Nth line it prints "done N". */
#include <dlfcn.h>

#include "capture/truth.h"

typedef long work_function(long cpu_ns);

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "usage: plugins MICROSECONDS LIBRARY...");
    work_function **work = calloc((size_t)argc, sizeof(*work));
    for (int i = 2; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW);
        if (!library)
            errx(1, "%s", dlerror());
        work[i] = dlsym(library, "plugin_spin");
        /* So that its pages are in memory. */
        work[i](0);
    }
    setlinebuf(stdout);
    puts("ready");
    char line[16];
    for (int round = 1; fgets(line, sizeof(line), stdin); round++) {
        for (int i = 2; i < argc; i++)
            work[i](strtol(argv[1], NULL, 10) * 1000);
        printf("done %d\n", round);
    }
    free(work);
    return 0;
}
