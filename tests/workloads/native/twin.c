/* twin MILLISECONDS [PLUGIN]: after a line of input, works under the function that -DWORK=NAME names, whose
 * frame has -DFRAME_BYTES=N; or in the library. It ends after another line. */
#include <dlfcn.h>

#include "capture/truth.h"

#ifndef WORK
#define WORK twin_work
#define FRAME_BYTES 16
#endif

/* So that a static build needs no dynamic linker. */
#pragma weak dlopen
#pragma weak dlsym

FRAME static long burn(long cpu_ns)
{
    return work_sampled(cpu_ns);
}

FRAME static long WORK(long cpu_ns)
{
    volatile char bytes[FRAME_BYTES];
    bytes[0] = 0;
    return burn(cpu_ns) + bytes[0];
}

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(2, "usage: twin MILLISECONDS [PLUGIN]");
    long (*work)(long) = argc > 2 ? dlsym(dlopen(argv[2], RTLD_NOW), "plugin_spin") : WORK;
    wait_for_go();
    work(strtol(argv[1], NULL, 10) * MS);
    wait_for_go();
    return 0;
}
