/* The Java agent's results, which the JVM's user can write. */
#include "fuzz.h"
#include "profile/model/slow_calls.h"
#include "profile/model/timeline.h"
#include "timing/java_counters.h"
#include "timing/names.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) counters = g_bytes_new_static(data, size);
    g_autoptr(GPtrArray) names = timed_names_parse((char *[]){"Calls.outer", "Calls.iner", NULL}, NULL);
    AUTO(profile) profile = profile_create();
    AUTO(thread_ids) threads = thread_ids_create();
    if (java_counters_check(counters, names, NULL))
        java_counters_add(counters, profile, 0, threads, &(size_t){JAVA_FIGURES_BYTES});
    g_autoptr(GArray) stretches = g_array_new(FALSE, FALSE, sizeof(struct kept_stretch));
    java_counters_list_slow_stretches(counters, 1, threads, stretches);
    g_autoptr(GArray) calls = slow_calls_list(profile);
    for (guint i = 0; i < calls->len; i++) {
        const struct slow_call *call = &g_array_index(calls, struct slow_call, i);
        g_assert(call->duration_ns > 0 && call->start_unix_ns > 0);
    }
    return 0;
}
