/* The Java agent's results, which the JVM's user can write. */
#include "fuzz.h"
#include "timing/java_counters.h"
#include "timing/names.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) counters = g_bytes_new_static(data, size);
    g_autoptr(GPtrArray) names = timed_names_parse((char *[]){"Calls.outer", "Calls.iner", NULL}, NULL);
    AUTO(profile) profile = profile_create();
    if (java_counters_check(counters, names, NULL))
        java_counters_add(counters, profile, 0, &(size_t){JAVA_FIGURES_BYTES});
    return 0;
}
