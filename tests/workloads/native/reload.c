/* reload ROUNDS MILLISECONDS FIRST SECOND: runs two libraries in turn, closing each before the other is
 * opened, so that both lie at one address. */
#include <dlfcn.h>

#include "capture/truth.h"

static void *last_address;
static int same_address;

INLINE long run(const char *path, long cpu_ns)
{
    void *handle = dlopen(path, RTLD_NOW);
    if (!handle)
        errx(1, "%s", dlerror());
    void *function = dlsym(handle, "plugin_spin");
    long spent_ns = ((long (*)(long))function)(cpu_ns);
    Dl_info place;
    dladdr(function, &place);
    same_address += place.dli_fbase == last_address;
    last_address = place.dli_fbase;
    dlclose(handle);
    return spent_ns;
}

FRAME static long run_first(const char *path, long cpu_ns)
{
    return run(path, cpu_ns);
}

FRAME static long run_second(const char *path, long cpu_ns)
{
    return run(path, cpu_ns);
}

int main(int argc, char **argv)
{
    if (argc != 5)
        errx(2, "usage: reload ROUNDS MILLISECONDS FIRST SECOND");
    long cpu_ns = strtol(argv[2], NULL, 10) * MS;
    for (long round = strtol(argv[1], NULL, 10); round > 0; round--) {
        run_first(argv[3], cpu_ns);
        run_second(argv[4], cpu_ns);
    }
    printf("{\"same_address\": %d, ", same_address);
    end_truth();
    return 0;
}
