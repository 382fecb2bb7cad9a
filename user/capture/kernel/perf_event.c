#include "capture/kernel/perf_event.h"

#include <sys/syscall.h>

#include "capture/kernel/machine.h"

#define PMU_DIRECTORY "/sys/bus/event_source/devices"
#define UPROBE_AT_RETURN 1
#define WITH_COOKIE(cookie) .wakeup_events = (uint32_t)(cookie), .bp_type = (uint32_t)((cookie) >> 32)

int perf_event_open_cpu(struct perf_event_attr *attributes, unsigned cpu)
{
    attributes->size = sizeof(*attributes);
    return (int)syscall(SYS_perf_event_open, attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static char *read_pmu_file(const char *pmu, const char *name)
{
    g_autofree char *path = g_build_filename(PMU_DIRECTORY, pmu, name, NULL);
    char *text = NULL;
    g_file_get_contents(path, &text, NULL, NULL);
    return text;
}

/* With two kinds of core, each kind has a PMU of its own that lists its CPUs. 0 if there is none. */
static uint64_t pmu_type_of_cpu(unsigned cpu)
{
    g_autoptr(GDir) pmus = g_dir_open(PMU_DIRECTORY, 0, NULL);
    for (const char *pmu; pmus && (pmu = g_dir_read_name(pmus));) {
        g_autofree char *cpus = read_pmu_file(pmu, "cpus");
        g_autofree char *type = cpus && cpu_list_holds(cpus, cpu) ? read_pmu_file(pmu, "type") : NULL;
        if (type)
            return g_ascii_strtoull(type, NULL, 10);
    }
    return 0;
}

int perf_event_open_counter(enum perf_hw_id id, unsigned cpu, unsigned frequency_hz, uint64_t cookie)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_HARDWARE,
        .config = id,
        .sample_freq = frequency_hz,
        .freq = 1,
        .sample_type = PERF_SAMPLE_PERIOD,
        .disabled = 1,
        .exclude_guest = 1,
        WITH_COOKIE(cookie),
    };
    int fd = perf_event_open_cpu(&attributes, cpu);
    if (fd >= 0)
        return fd;
    int cause = errno;
    uint64_t pmu_type = pmu_type_of_cpu(cpu);
    errno = cause;
    if (!pmu_type)
        return -1;
    attributes.config |= pmu_type << PERF_PMU_TYPE_SHIFT;
    return perf_event_open_cpu(&attributes, cpu);
}

int perf_event_open_software(enum perf_sw_ids id, unsigned cpu, uint64_t period, uint64_t cookie)
{
    struct perf_event_attr attributes = {.type = PERF_TYPE_SOFTWARE,
                                         .config = id,
                                         .sample_period = period,
                                         .disabled = 1,
                                         WITH_COOKIE(cookie)};
    return perf_event_open_cpu(&attributes, cpu);
}

int perf_event_open_uprobe(const char *path, uint64_t file_offset, bool at_return, pid_t pid, uint64_t cookie)
{
    g_autofree char *type = read_pmu_file("uprobe", "type");
    if (!type) {
        errno = ENOENT;
        return -1;
    }
    struct perf_event_attr attributes = {
        .size = sizeof(attributes),
        .type = (uint32_t)g_ascii_strtoull(type, NULL, 10),
        .config = at_return ? UPROBE_AT_RETURN : 0,
        .uprobe_path = (uintptr_t)path,
        .probe_offset = file_offset,
        .disabled = 1,
        WITH_COOKIE(cookie),
    };
    return (int)syscall(SYS_perf_event_open, &attributes, pid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}
