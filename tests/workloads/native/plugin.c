/* A library to open at run time. -DWORK=NAME names its busy function, and -DFRAME_BYTES=N sizes that frame,
 * so that two builds differ in both names and unwind rows. */
#include "capture/truth.h"

#ifndef WORK
#define WORK plugin_work
#endif
#ifndef FRAME_BYTES
#define FRAME_BYTES 16
#endif

void plugin_call(void (*callback)(void));
long plugin_spin(long cpu_ns);

FRAME static long WORK(long cpu_ns)
{
    volatile char bytes[FRAME_BYTES];
    bytes[0] = 0;
    return work_sampled(cpu_ns) + bytes[0];
}

FRAME void plugin_call(void (*callback)(void))
{
    callback();
}

FRAME long plugin_spin(long cpu_ns)
{
    return WORK(cpu_ns);
}
