#include "capture/cpus.h"

#include <bpf/bpf.h>

#include "base/notice.h"
#include "capture/perf_event.h"
#include "capture/skeleton.h"

enum trigger {
    TRIGGER_TIMER,
    TRIGGER_MINOR_FAULT,
    TRIGGER_MAJOR_FAULT,
    TRIGGER_FAULT_START,
    TRIGGER_FIRST_COUNTER,
    TRIGGERS = TRIGGER_FIRST_COUNTER + EVENT_INSTRUCTIONS - EVENT_LLC_MISSES + 1,
};

struct attachment {
    struct bpf_link *link;
    int fd;        /* the link's */
    uint64_t rate; /* the period or frequency that it was opened with */
};

struct cpu {
    struct sideband *sideband; /* NULL while the CPU is offline */
    struct attachment attachments[TRIGGERS];
};

struct cpus {
    struct capture_bpf *skeleton;
    struct inbox *inbox;
    size_t sideband_bytes;
    bool eager;
    uint64_t events;
    unsigned counter_frequency_hz;
    uint64_t faults_of_closed_events;
    unsigned count;
    struct cpu cpus[];
};

static enum event_code event_of(enum trigger trigger)
{
    if (trigger >= TRIGGER_FIRST_COUNTER)
        return EVENT_LLC_MISSES + (trigger - TRIGGER_FIRST_COUNTER);
    return trigger == TRIGGER_TIMER ? EVENT_CPU : EVENT_FAULTS;
}

/* 0 for a trigger that is not wanted. */
static uint64_t wanted_rate(const struct cpus *cpus, enum trigger trigger)
{
    if (!(cpus->events & EVENT_BIT(event_of(trigger))))
        return 0;
    if (trigger >= TRIGGER_FIRST_COUNTER)
        return cpus->counter_frequency_hz;
    return trigger == TRIGGER_TIMER ? cpus->skeleton->bss->controls.cpu_period_ns : 1;
}

static uint64_t read_fault_count(const struct cpu *cpu, enum trigger trigger)
{
    const struct attachment *attachment = &cpu->attachments[trigger];
    uint64_t count = 0;
    if (!attachment->link || (trigger != TRIGGER_MINOR_FAULT && trigger != TRIGGER_MAJOR_FAULT))
        return 0;
    return read(attachment->fd, &count, sizeof(count)) == sizeof(count) ? count : 0;
}

static void detach(struct cpus *cpus, struct cpu *cpu, enum trigger trigger)
{
    cpus->faults_of_closed_events += read_fault_count(cpu, trigger);
    bpf_link__destroy(cpu->attachments[trigger].link);
    cpu->attachments[trigger] = (struct attachment){0};
}

static bool attach(struct cpus *cpus, unsigned number, enum trigger trigger, uint64_t rate)
{
    const struct {
        const struct bpf_program *program;
        enum perf_sw_ids id;
        uint64_t cookie;
    } software[TRIGGER_FIRST_COUNTER] = {
        [TRIGGER_TIMER] = {cpus->skeleton->progs.on_cpu_tick, PERF_COUNT_SW_CPU_CLOCK, 0},
        [TRIGGER_MINOR_FAULT] = {cpus->skeleton->progs.on_fault_end, PERF_COUNT_SW_PAGE_FAULTS_MIN,
                                 FAULT_MINOR},
        [TRIGGER_MAJOR_FAULT] = {cpus->skeleton->progs.on_fault_end, PERF_COUNT_SW_PAGE_FAULTS_MAJ,
                                 FAULT_MAJOR},
        [TRIGGER_FAULT_START] = {cpus->skeleton->progs.on_fault_start, PERF_COUNT_SW_PAGE_FAULTS, 0},
    };
    bool is_counter = trigger >= TRIGGER_FIRST_COUNTER;
    AUTO_FD fd = is_counter ? perf_event_open_counter(event_of(trigger), number, (unsigned)rate)
                            : perf_event_open_software(software[trigger].id, number, rate);
    LIBBPF_OPTS(bpf_perf_event_opts, options,
                .bpf_cookie = is_counter ? event_of(trigger) : software[trigger].cookie);
    const struct bpf_program *program =
        is_counter ? cpus->skeleton->progs.on_counter_overflow : software[trigger].program;
    struct bpf_link *link = fd < 0 ? NULL : bpf_program__attach_perf_event_opts(program, fd, &options);
    if (link)
        cpus->cpus[number].attachments[trigger] = (struct attachment){link, fd_steal(&fd), rate};
    return link != NULL;
}

static bool update_cpu(struct cpus *cpus, unsigned number, GError **error)
{
    struct cpu *cpu = &cpus->cpus[number];
    for (enum trigger trigger = 0; cpu->sideband && trigger < TRIGGERS; trigger++) {
        uint64_t rate = wanted_rate(cpus, trigger);
        if (rate == cpu->attachments[trigger].rate)
            continue;
        detach(cpus, cpu, trigger);
        /* ENODEV is a CPU that has just gone offline. */
        if (rate && !attach(cpus, number, trigger, rate) && errno != ENODEV)
            return fail_errno(error, "cannot open a perf event on CPU %u%s", number,
                              trigger >= TRIGGER_FIRST_COUNTER
                                  ? " for a hardware counter (is -F above kernel.perf_event_max_sample_rate?)"
                                  : "");
    }
    return true;
}

static void close_cpu(struct cpus *cpus, struct cpu *cpu)
{
    for (enum trigger trigger = 0; trigger < TRIGGERS; trigger++)
        detach(cpus, cpu, trigger);
    if (cpu->sideband)
        inbox_remove_sideband(cpus->inbox, cpu->sideband);
    g_clear_pointer(&cpu->sideband, sideband_destroy);
}

static bool open_cpu(struct cpus *cpus, unsigned number, GError **error)
{
    struct cpu *cpu = &cpus->cpus[number];
    cpu->sideband = sideband_open(number, cpus->sideband_bytes, cpus->eager);
    if (!cpu->sideband)
        return errno == ENODEV || fail_errno(error, "cannot open a perf event on CPU %u", number);
    inbox_add_sideband(cpus->inbox, cpu->sideband);
    return update_cpu(cpus, number, error);
}

struct cpus *cpus_create(struct capture_bpf *skeleton, struct inbox *inbox, const struct limits *limits,
                         bool eager, GError **error)
{
    unsigned count = (unsigned)MAX(libbpf_num_possible_cpus(), 1);
    struct cpus *cpus = g_malloc0(sizeof(*cpus) + count * sizeof(struct cpu));
    *cpus = (struct cpus){.skeleton = skeleton,
                          .inbox = inbox,
                          .sideband_bytes = limits->sideband_bytes,
                          .eager = eager,
                          .count = count};
    for (unsigned number = 0; number < count; number++) {
        if (!open_cpu(cpus, number, error)) {
            cpus_destroy(cpus);
            return NULL;
        }
    }
    return cpus;
}

void cpus_destroy(struct cpus *cpus)
{
    for (unsigned number = 0; cpus && number < cpus->count; number++)
        close_cpu(cpus, &cpus->cpus[number]);
    g_free(cpus);
}

bool cpus_attach(struct cpus *cpus, uint64_t events, unsigned counter_frequency_hz, GError **error)
{
    cpus->events = events;
    cpus->counter_frequency_hz = counter_frequency_hz;
    for (unsigned number = 0; number < cpus->count; number++) {
        if (!update_cpu(cpus, number, error))
            return false;
    }
    return true;
}

bool cpus_refresh(struct cpus *cpus)
{
    g_autofree char *online = NULL;
    g_file_get_contents("/sys/devices/system/cpu/online", &online, NULL, NULL);
    bool opened = false;
    for (unsigned number = 0; number < cpus->count; number++) {
        struct cpu *cpu = &cpus->cpus[number];
        if (cpu->sideband && sideband_is_alive(cpu->sideband))
            continue;
        close_cpu(cpus, cpu);
        g_autoptr(GError) error = NULL;
        if ((!online || cpu_list_holds(online, number)) && !open_cpu(cpus, number, &error))
            notice("%s, so it goes unprofiled", error->message);
        opened |= cpu->sideband != NULL;
    }
    return opened;
}

uint64_t cpus_skipped_faults(const struct cpus *cpus)
{
    const uint32_t zero = 0;
    g_autofree struct fault_cpu *counts = g_new0(struct fault_cpu, cpus->count);
    if (bpf_map_lookup_elem(bpf_map__fd(cpus->skeleton->maps.fault_cpus), &zero, counts) != 0)
        return UINT64_MAX;
    uint64_t happened = cpus->faults_of_closed_events, seen = 0;
    for (unsigned number = 0; number < cpus->count; number++) {
        seen += counts[number].finished;
        for (enum trigger trigger = 0; trigger < TRIGGERS; trigger++)
            happened += read_fault_count(&cpus->cpus[number], trigger);
    }
    return happened > seen ? happened - seen : 0;
}

int64_t cpus_buffer_bytes(const struct cpus *cpus)
{
    return (int64_t)(cpus->count * cpus->sideband_bytes);
}
