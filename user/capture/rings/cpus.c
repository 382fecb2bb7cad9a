#include "capture/rings/cpus.h"

#include "base/lock.h"
#include "base/notice.h"
#include "capture/kernel/perf_event.h"
#include "capture/kernel/skeleton.h"

struct attachment {
    struct bpf_link *link;
    int fd;        /* the link's */
    uint64_t rate; /* the period or frequency that it was opened with */
};

struct cpu {
    struct sideband *sideband;      /* NULL while the CPU is offline */
    struct attachment *attachments; /* by trigger */
};

struct cpus {
    const struct programs *programs;
    struct inbox *inbox;
    size_t sideband_bytes;
    bool eager;
    GArray *triggers; /* struct perf_trigger, of all sources */
    GMutex lock;      /* of all below */
    uint64_t events;
    unsigned counter_frequency_hz;
    uint64_t fired_when_closed[EVENT_CODES];
    unsigned count;
    struct cpu cpus[];
};

static const struct perf_trigger *trigger_at(const struct cpus *cpus, guint index)
{
    return &g_array_index(cpus->triggers, struct perf_trigger, index);
}

/* 0 for a trigger that is not wanted. */
static uint64_t wanted_rate(const struct cpus *cpus, const struct perf_trigger *trigger)
{
    if (!(cpus->events & EVENT_BIT(trigger->event)))
        return 0;
    if (trigger->rate == TRIGGER_AT_TIMER_PERIOD)
        return programs_skeleton(cpus->programs)->bss->controls.cpu_period_ns;
    return trigger->rate == TRIGGER_AT_FREQUENCY ? cpus->counter_frequency_hz : 1;
}

static uint64_t read_occurrences(const struct attachment *attachment, const struct perf_trigger *trigger)
{
    uint64_t count = 0;
    if (!attachment->link || !trigger->is_occurrence)
        return 0;
    return read(attachment->fd, &count, sizeof(count)) == sizeof(count) ? count : 0;
}

static void detach(struct cpus *cpus, struct attachment *attachment, const struct perf_trigger *trigger)
{
    cpus->fired_when_closed[trigger->event] += read_occurrences(attachment, trigger);
    bpf_link__destroy(attachment->link);
    *attachment = (struct attachment){0};
}

/* It has no link on failure, with errno. */
static struct attachment attach(const struct cpus *cpus, unsigned number, const struct perf_trigger *trigger,
                                uint64_t rate)
{
    AUTO_FD fd = trigger->type == PERF_TYPE_HARDWARE
                     ? perf_event_open_counter(trigger->config, number, (unsigned)rate, trigger->cookie)
                     : perf_event_open_software(trigger->config, number, rate, trigger->cookie);
    LIBBPF_OPTS(bpf_perf_event_opts, options,
                .bpf_cookie = programs_use(cpus->programs, FEATURE_COOKIES) ? trigger->cookie : 0);
    const struct bpf_program *program = programs_find(cpus->programs, trigger->program);
    struct bpf_link *link = fd < 0 ? NULL : bpf_program__attach_perf_event_opts(program, fd, &options);
    return link ? (struct attachment){link, fd_steal(&fd), rate} : (struct attachment){0};
}

static bool update_cpu(struct cpus *cpus, unsigned number, GError **error)
{
    struct cpu *cpu = &cpus->cpus[number];
    for (guint i = 0; cpu->sideband && i < cpus->triggers->len; i++) {
        const struct perf_trigger *trigger = trigger_at(cpus, i);
        uint64_t rate = wanted_rate(cpus, trigger);
        if (rate == cpu->attachments[i].rate)
            continue;
        detach(cpus, &cpu->attachments[i], trigger);
        if (!rate)
            continue;
        cpu->attachments[i] = attach(cpus, number, trigger, rate);
        /* ENODEV is a CPU that has just gone offline. */
        if (!cpu->attachments[i].link && errno != ENODEV)
            return fail_errno(error, "cannot open a perf event on CPU %u%s", number,
                              trigger->type == PERF_TYPE_HARDWARE
                                  ? " for a hardware counter (is -F above kernel.perf_event_max_sample_rate?)"
                                  : "");
    }
    return true;
}

static void close_cpu(struct cpus *cpus, struct cpu *cpu)
{
    for (guint i = 0; i < cpus->triggers->len; i++)
        detach(cpus, &cpu->attachments[i], trigger_at(cpus, i));
    if (cpu->sideband)
        inbox_remove_sideband(cpus->inbox, cpu->sideband);
    g_clear_pointer(&cpu->sideband, sideband_destroy);
}

static bool open_cpu(struct cpus *cpus, unsigned number, GError **error)
{
    struct cpu *cpu = &cpus->cpus[number];
    cpu->sideband = sideband_open(number, cpus->sideband_bytes, cpus->eager);
    if (!cpu->sideband && errno == EPERM)
        return fail(error,
                    "cannot lock a perf buffer of %zu KiB for each CPU; raise 'ulimit -l' or "
                    "kernel.perf_event_mlock_kb, or grant hearth CAP_IPC_LOCK",
                    cpus->sideband_bytes / 1024);
    if (!cpu->sideband)
        return errno == ENODEV || fail_errno(error, "cannot open a perf event on CPU %u", number);
    inbox_add_sideband(cpus->inbox, cpu->sideband);
    return update_cpu(cpus, number, error);
}

static GArray *list_triggers(void)
{
    GArray *triggers = g_array_new(FALSE, FALSE, sizeof(struct perf_trigger));
    struct source_list list = event_sources_of(ALL_EVENTS);
    for (const struct event_source *const *source = list.sources; *source; source++) {
        for (const struct perf_trigger *trigger = (*source)->triggers; trigger && trigger->program; trigger++)
            g_array_append_val(triggers, *trigger);
    }
    return triggers;
}

struct cpus *cpus_create(const struct programs *programs, struct inbox *inbox, const struct limits *limits,
                         bool eager, GError **error)
{
    unsigned count = (unsigned)MAX(libbpf_num_possible_cpus(), 1);
    struct cpus *cpus = g_malloc0(sizeof(*cpus) + count * sizeof(struct cpu));
    *cpus = (struct cpus){.programs = programs,
                          .inbox = inbox,
                          .sideband_bytes = limits->sideband_bytes,
                          .eager = eager,
                          .triggers = list_triggers(),
                          .count = count};
    g_mutex_init(&cpus->lock);
    for (unsigned number = 0; number < count; number++)
        cpus->cpus[number].attachments = g_new0(struct attachment, cpus->triggers->len);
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
    if (!cpus)
        return;
    for (unsigned number = 0; number < cpus->count; number++) {
        close_cpu(cpus, &cpus->cpus[number]);
        g_free(cpus->cpus[number].attachments);
    }
    g_array_unref(cpus->triggers);
    g_mutex_clear(&cpus->lock);
    g_free(cpus);
}

bool cpus_attach(struct cpus *cpus, uint64_t events, unsigned counter_frequency_hz, GError **error)
{
    LOCK_FOR_SCOPE(&cpus->lock);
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
    LOCK_FOR_SCOPE(&cpus->lock);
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

uint64_t cpus_count_occurrences(struct cpus *cpus, enum event_code event)
{
    LOCK_FOR_SCOPE(&cpus->lock);
    uint64_t count = cpus->fired_when_closed[event];
    for (guint i = 0; i < cpus->triggers->len; i++) {
        for (unsigned number = 0; trigger_at(cpus, i)->event == event && number < cpus->count; number++)
            count += read_occurrences(&cpus->cpus[number].attachments[i], trigger_at(cpus, i));
    }
    return count;
}

int64_t cpus_buffer_bytes(const struct cpus *cpus)
{
    return (int64_t)(cpus->count * cpus->sideband_bytes);
}
