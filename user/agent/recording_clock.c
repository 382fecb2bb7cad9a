#include "agent/recording_clock.h"

#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/guard.h"
#include "process/procfs.h"

struct reading {
    int64_t id; /* of a thread */
    int64_t cpu_ns;
};

struct recording_clock {
    GHashTable *readings;
    int64_t deputies_ns;
};

static GHashTable *create_readings(void)
{
    return g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
}

struct recording_clock *recording_clock_create(void)
{
    struct recording_clock *clock = g_new0(struct recording_clock, 1);
    clock->readings = create_readings();
    recording_clock_take_ns(clock);
    return clock;
}

void recording_clock_destroy(struct recording_clock *clock)
{
    if (!clock)
        return;
    g_hash_table_unref(clock->readings);
    g_free(clock);
}

/* The HTTP library's threads have no such prefix. */
static bool records(pid_t id)
{
    static const char *const others[] = {"hearth-push\n", "hearth-gzip\n", "hearth-timeouts\n",
                                         "hearth-pods\n", NULL};
    g_autofree char *name = procfs_read(id, "comm", 32, NULL, NULL);
    return id == getpid() || (name && g_str_has_prefix(name, "hearth-") && !g_strv_contains(others, name));
}

static void add_reading(GHashTable *readings, pid_t id)
{
    /* The kernel's number for a thread's CPU clock. */
    clockid_t number = (clockid_t)(~(unsigned)id << 3 | 6);
    struct timespec spent;
    if (id <= 0 || !records(id) || clock_gettime(number, &spent) != 0)
        return;
    struct reading reading = {id, spent.tv_sec * NS_PER_S + spent.tv_nsec};
    g_hash_table_add(readings, g_memdup2(&reading, sizeof(reading)));
}

static GHashTable *take_readings(void)
{
    GHashTable *readings = create_readings();
    g_autoptr(GDir) threads = g_dir_open("/proc/self/task", 0, NULL);
    for (const char *entry; threads && (entry = g_dir_read_name(threads));)
        add_reading(readings, (pid_t)g_ascii_strtoll(entry, NULL, 10));
    return readings;
}

int64_t recording_clock_take_ns(struct recording_clock *clock)
{
    g_autoptr(GHashTable) earlier = clock->readings;
    clock->readings = take_readings();
    int64_t cpu_ns = MAX(guard_cpu_ns() - clock->deputies_ns, 0);
    clock->deputies_ns += cpu_ns;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, clock->readings);
    for (void *entry; g_hash_table_iter_next(&iterator, &entry, NULL);) {
        const struct reading *now = entry, *before = g_hash_table_lookup(earlier, now);
        cpu_ns += now->cpu_ns - (before && before->cpu_ns <= now->cpu_ns ? before->cpu_ns : 0);
    }
    return cpu_ns;
}
