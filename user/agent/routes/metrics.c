#include "agent/routes/metrics.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/guard.h"
#include "base/lock.h"
#include "profile/analysis/quality.h"

struct event_figures {
    char *label; /* event="cpu" */
    double samples;
    double whole_samples;
    double whole_share; /* in the last window that had samples */
    double lost[LOSS_CAUSES];
    double incomplete[STOP_REASONS];
    double thinning;
    double time_share;
    double shed; /* always 0, for the alerts that name it */
};

struct metrics {
    const struct agent_settings *settings;
    char **event_names;
    size_t event_count;
    int64_t start_unix_ns;

    GMutex lock;
    struct event_figures *events;
    int64_t windows, stored_windows, dropped_windows, write_errors;
    bool store_is_writable;
    double cost_share;
    int64_t bpf_ns;
};

static char *event_label(const char *name)
{
    g_autofree char *valid = g_utf8_make_valid(name, -1);
    GString *label = g_string_new(valid);
    g_string_replace(label, "\\", "\\\\", 0);
    g_string_replace(label, "\"", "\\\"", 0);
    g_string_replace(label, "\n", "\\n", 0);
    return g_string_free(g_string_append_c(g_string_prepend(label, "event=\""), '"'), FALSE);
}

struct metrics *metrics_create(const struct agent_settings *settings, const char *const *events)
{
    struct metrics *metrics = g_new(struct metrics, 1);
    *metrics = (struct metrics){
        .settings = settings,
        .event_names = g_strdupv((char **)events),
        .event_count = g_strv_length((char **)events),
        .start_unix_ns = clock_unix_ns(),
        .store_is_writable = true,
    };
    g_mutex_init(&metrics->lock);
    metrics->events = g_new(struct event_figures, metrics->event_count);
    for (size_t i = 0; i < metrics->event_count; i++)
        metrics->events[i] = (struct event_figures){
            .label = event_label(events[i]), .whole_share = 1, .thinning = 1, .time_share = 1};
    return metrics;
}

void metrics_destroy(struct metrics *metrics)
{
    if (!metrics)
        return;
    for (size_t i = 0; i < metrics->event_count; i++)
        g_free(metrics->events[i].label);
    g_free(metrics->events);
    g_strfreev(metrics->event_names);
    g_mutex_clear(&metrics->lock);
    g_free(metrics);
}

static void count_event(struct event_figures *figures, const struct profile *window, event_id event)
{
    struct selection selection = {*profile_event(window, event), .part_count = 1,
                                  .parts = {{.event = event}}};
    selection.event.default_measure = MEASURE_COUNT;
    double samples = (double)profile_total(window, event, MEASURE_COUNT);
    if (samples > 0) {
        figures->whole_share = quality_of(window, &selection).whole_stacks;
        figures->samples += samples;
        figures->whole_samples += round(samples * figures->whole_share);
    }
    for (enum loss_cause cause = 0; cause < LOSS_CAUSES; cause++)
        figures->lost[cause] += (double)selection.event.lost[cause];
    for (enum stop_reason reason = 0; reason < STOP_REASONS; reason++)
        figures->incomplete[reason] += (double)selection.event.incomplete[reason];
}

void metrics_note_window(struct metrics *metrics, const struct profile *window)
{
    LOCK_FOR_SCOPE(&metrics->lock);
    metrics->windows++;
    for (size_t i = 0; i < metrics->event_count; i++) {
        event_id event;
        if (profile_find_event(window, metrics->event_names[i], &event))
            count_event(&metrics->events[i], window, event);
    }
}

void metrics_note_write(struct metrics *metrics, bool stored)
{
    LOCK_FOR_SCOPE(&metrics->lock);
    metrics->store_is_writable = stored;
    metrics->stored_windows += stored;
    metrics->write_errors += !stored;
}

int64_t metrics_note_dropped_window(struct metrics *metrics)
{
    LOCK_FOR_SCOPE(&metrics->lock);
    return ++metrics->dropped_windows;
}

void metrics_note_cost(struct metrics *metrics, double share, int64_t bpf_ns)
{
    LOCK_FOR_SCOPE(&metrics->lock);
    metrics->cost_share = share;
    metrics->bpf_ns += bpf_ns;
}

void metrics_note_restraint(struct metrics *metrics, const char *const *events, unsigned thinning,
                            unsigned parts)
{
    LOCK_FOR_SCOPE(&metrics->lock);
    for (size_t i = 0; i < metrics->event_count; i++) {
        if (!g_strv_contains(events, metrics->event_names[i]))
            continue;
        metrics->events[i].thinning = thinning;
        metrics->events[i].time_share = 1.0 / parts;
    }
}

static void append_header(GString *out, const char *name, const char *help)
{
    const char *type = g_str_has_suffix(name, "_total") ? "counter" : "gauge";
    g_string_append_printf(out, "# HELP %s %s.\n# TYPE %s %s\n", name, help, name, type);
}

static void append_plain(GString *out, const char *name, const char *help, double value)
{
    append_header(out, name, help);
    g_string_append_printf(out, "%s %.15g\n", name, value);
}

static void append_by_event(const struct metrics *metrics, GString *out, const char *name, const char *help,
                            size_t field_offset)
{
    append_header(out, name, help);
    for (size_t i = 0; i < metrics->event_count; i++)
        g_string_append_printf(out, "%s{%s} %.15g\n", name, metrics->events[i].label,
                               G_STRUCT_MEMBER(double, &metrics->events[i], field_offset));
}

static void append_samples(const struct metrics *metrics, GString *out)
{
    append_by_event(metrics, out, "hearth_samples_total", "Samples or occurrences recorded",
                    offsetof(struct event_figures, samples));
    append_by_event(metrics, out, "hearth_whole_stack_samples_total",
                    "Those whose stack reaches the thread's first frame",
                    offsetof(struct event_figures, whole_samples));
    append_by_event(metrics, out, "hearth_whole_stack_ratio",
                    "The share of whole stacks in the last window with samples",
                    offsetof(struct event_figures, whole_share));
    append_header(out, "hearth_lost_samples_total", "Samples that were counted without their stack");
    for (size_t i = 0; i < metrics->event_count; i++) {
        for (enum loss_cause cause = 0; cause < LOSS_CAUSES; cause++)
            g_string_append_printf(out, "hearth_lost_samples_total{%s,cause=\"%s\"} %.15g\n",
                                   metrics->events[i].label, loss_cause_name(cause),
                                   metrics->events[i].lost[cause]);
    }
    append_header(out, "hearth_incomplete_stacks_total", "Samples whose walk stopped before the first frame");
    for (size_t i = 0; i < metrics->event_count; i++) {
        for (enum stop_reason reason = 0; reason < STOP_REASONS; reason++)
            g_string_append_printf(out, "hearth_incomplete_stacks_total{%s,reason=\"%s\"} %.15g\n",
                                   metrics->events[i].label, stop_reason_name(reason),
                                   metrics->events[i].incomplete[reason]);
    }
}

static double seconds(int64_t ns)
{
    return (double)ns / NS_PER_S;
}

static void append_cost(const struct metrics *metrics, const struct metrics_readings *readings, GString *out)
{
    append_plain(out, "hearth_cpu_ratio",
                 "The share of the machine that recording costs, BPF programs included", metrics->cost_share);
    append_plain(out, "hearth_cpu_limit_ratio", "The ceiling on that share",
                 metrics->settings->max_cpu_share);
    double thinning = 1;
    for (size_t i = 0; i < metrics->event_count; i++)
        thinning = MAX(thinning, metrics->events[i].thinning);
    append_plain(out, "hearth_thinning_factor", "The highest of the events' thinning factors", thinning);
    append_by_event(metrics, out, "hearth_event_thinning_factor",
                    "How many times fewer stacks are taken to keep under the ceiling",
                    offsetof(struct event_figures, thinning));
    append_by_event(metrics, out, "hearth_event_time_ratio",
                    "The share of the time for which the event is recorded",
                    offsetof(struct event_figures, time_share));
    append_by_event(metrics, out, "hearth_event_shed", "Always 0: no event is switched off",
                    offsetof(struct event_figures, shed));
    append_plain(out, "hearth_bpf_cpu_seconds_total",
                 "The BPF programs' run time, estimated from timed stretches", seconds(metrics->bpf_ns));
    append_plain(out, "hearth_request_cpu_seconds_total",
                 "The part of the process's CPU time that answered queries",
                 seconds(readings->request_cpu_ns));
}

static void append_store(const struct metrics *metrics, const struct metrics_readings *readings, GString *out)
{
    append_plain(out, "hearth_windows_total", "Windows recorded", (double)metrics->windows);
    append_plain(out, "hearth_store_windows_total", "Windows stored", (double)metrics->stored_windows);
    append_plain(out, "hearth_store_dropped_windows_total",
                 "Windows given up while the store could not be written", (double)metrics->dropped_windows);
    append_plain(out, "hearth_store_write_errors_total", "Failed attempts to store a window",
                 (double)metrics->write_errors);
    append_plain(out, "hearth_store_writable", "0 while the store cannot be written, as on a full disk",
                 metrics->store_is_writable);
    append_plain(out, "hearth_store_size_bytes", "The size of the store's files",
                 (double)readings->store_bytes);
    append_plain(out, "hearth_store_limit_bytes", "The limit on that size; 0 for none",
                 (double)metrics->settings->limits.max_bytes);
    append_plain(out, "hearth_store_merged_labels_total",
                 "Rows stored with a label of [other], for want of room",
                 (double)readings->store_merges.labels);
    append_plain(out, "hearth_store_merged_stacks_total", "Rows stored with the stack [other], likewise",
                 (double)readings->store_merges.stacks);
}

static void append_mishaps(const struct store_mishaps *mishaps, GString *out)
{
    append_plain(out, "hearth_store_removals_total", "Times that the store was found removed or replaced",
                 (double)mishaps->removed);
    append_plain(out, "hearth_store_damages_total", "Times that it was found damaged, and a new one started",
                 (double)mishaps->damaged);
    append_plain(out, "hearth_store_set_aside", "Damaged stores that are kept in its directory",
                 (double)mishaps->set_aside.stores);
    append_plain(out, "hearth_store_set_aside_bytes", "Their size", (double)mishaps->set_aside.bytes);
}

static double resident_bytes(void)
{
    g_autofree char *pages = NULL;
    const char *second =
        g_file_get_contents("/proc/self/statm", &pages, NULL, NULL) ? strchr(pages, ' ') : NULL;
    return second ? g_ascii_strtod(second, NULL) * (double)sysconf(_SC_PAGESIZE) : 0;
}

static void append_part(GString *out, const char *name, enum memory_part part, uint64_t value)
{
    g_string_append_printf(out, "%s{part=\"%s\"} %" G_GUINT64_FORMAT "\n", name, memory_part_name(part),
                           value);
}

static void append_memory(const struct memory_budget *memory, GString *out)
{
    double user_bytes = resident_bytes(), kernel_bytes = (double)(memory->map_bytes + memory->node_bytes);
    append_plain(out, "process_resident_memory_bytes", "The agent's resident memory", user_bytes);
    append_plain(out, "hearth_bpf_memory_bytes", "Kernel memory in BPF maps and perf buffers", kernel_bytes);
    append_plain(out, "hearth_memory_bytes", "Those two together", user_bytes + kernel_bytes);
    append_plain(out, "hearth_memory_limit_bytes", "The bound on that", (double)memory->bound_bytes);
    append_header(out, "hearth_memory_part_bytes", "What each part that can grow has taken");
    for (enum memory_part part = 0; part < MEMORY_PARTS; part++)
        append_part(out, "hearth_memory_part_bytes", part, memory->pools[part].used_bytes);
    append_header(out, "hearth_memory_part_limit_bytes", "Its share of the bound");
    for (enum memory_part part = 0; part < MEMORY_PARTS; part++)
        append_part(out, "hearth_memory_part_limit_bytes", part, memory->pools[part].limit_bytes);
    append_header(out, "hearth_memory_shortages_total", "Things that it refused or dropped for lack of room");
    for (enum memory_part part = 0; part < MEMORY_PARTS; part++) {
        /* That one only makes the kernel's rings wait. */
        if (part != MEMORY_INBOX)
            append_part(out, "hearth_memory_shortages_total", part, memory->pools[part].shortages);
    }
}

static double open_descriptors(void)
{
    g_autoptr(GDir) listing = g_dir_open("/proc/self/fd", 0, NULL);
    int count = 0;
    while (listing && g_dir_read_name(listing))
        count++;
    return MAX(count - 1, 0);
}

static void append_process(const struct metrics *metrics, GString *out)
{
    append_plain(out, "process_cpu_seconds_total", "The agent's user and system CPU time",
                 seconds(clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) + guard_cpu_ns()));
    append_plain(out, "process_open_fds", "The agent's open descriptors", open_descriptors());
    append_plain(out, "process_start_time_seconds", "When the agent started, in Unix time",
                 seconds(metrics->start_unix_ns));
    append_header(out, "hearth_build_info", "The agent's version");
    g_string_append(out, "hearth_build_info{version=\"" HEARTH_VERSION "\"} 1\n");
}

void metrics_append(struct metrics *metrics, const struct metrics_readings *readings, GString *out)
{
    append_process(metrics, out);
    append_memory(readings->memory, out);
    LOCK_FOR_SCOPE(&metrics->lock);
    append_samples(metrics, out);
    append_cost(metrics, readings, out);
    append_store(metrics, readings, out);
    append_mishaps(&readings->store_mishaps, out);
}
