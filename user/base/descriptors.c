#include "base/descriptors.h"

#include <glib.h>
#include <unistd.h>

enum {
    /* Maps, programs and links, the store, and connections. */
    OWN_DESCRIPTORS = 192,
    PERF_EVENTS_PER_CPU = 8,
    FEWEST_TO_SPARE = 32,
};

unsigned descriptors_to_spare(void)
{
    long own = OWN_DESCRIPTORS + PERF_EVENTS_PER_CPU * sysconf(_SC_NPROCESSORS_ONLN);
    return (unsigned)CLAMP(sysconf(_SC_OPEN_MAX) - own, FEWEST_TO_SPARE, G_MAXINT);
}
