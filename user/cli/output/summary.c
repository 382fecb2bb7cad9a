#include "cli/output/summary.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/output/blind_spots.h"
#include "export/figures.h"
#include "profile/analysis/quality.h"
#include "profile/model/timeline.h"

/* Below these shares there is advice. */
#define POOR_WHOLE_SHARE 0.95
#define POOR_NAMED_SHARE 0.9
/* Stacks that are not whole are of three kinds, so one of them has this much. */
#define CAUSE_SHARE ((1 - POOR_WHOLE_SHARE) / 3)

static void append_and_free(GString *line, char *text)
{
    g_string_append(line, text);
    g_free(text);
}

static void append_totals(GString *line, const struct profile *profile, event_id id)
{
    const struct event *event = profile_event(profile, id);
    if (event->measures == MEASURE_BIT(MEASURE_BYTES)) {
        append_and_free(line, format_size(profile_total(profile, id, MEASURE_BYTES)));
        return;
    }
    append_and_free(line, format_count(profile_total(profile, id, MEASURE_COUNT)));
    g_string_append_printf(line, " %s", event->count_unit);
    if (profile_total(profile, id, MEASURE_COUNT) == 1)
        figure_make_singular(line);
    if (event->measures & MEASURE_BIT(MEASURE_TIME))
        append_and_free(g_string_append(line, ", "),
                        format_duration(profile_total(profile, id, MEASURE_TIME)));
    if (event->measures & MEASURE_BIT(MEASURE_BYTES))
        append_and_free(g_string_append(line, ", "), format_size(profile_total(profile, id, MEASURE_BYTES)));
}

static void append_losses(GString *line, const struct event *event, int64_t lost)
{
    append_and_free(g_string_append(line, "; "), format_count(lost));
    g_string_append(line, " lost");
    const char *separator = " (";
    for (enum loss_cause cause = 0; cause < LOSS_CAUSES; cause++) {
        if (!event->lost[cause])
            continue;
        g_string_append_printf(line, "%s%s ", separator, loss_cause_name(cause));
        append_and_free(line, format_count(event->lost[cause]));
        separator = ", ";
    }
    if (lost)
        g_string_append_c(line, ')');
}

/* Rounded down, so that 100% means all. */
static double percent(double share)
{
    return floor(share * 1000 + 1e-9) / 10;
}

/* What there is to say, once, about all events together. */
struct advice {
    GPtrArray *sentences;
    GPtrArray *incomplete_in, *unnamed_in, *unread; /* paths in the profile */
};

static void add_once(GPtrArray *texts, const char *text)
{
    if (!g_ptr_array_find_with_equal_func(texts, text, g_str_equal, NULL))
        g_ptr_array_add(texts, (char *)text);
}

/* No way to build a file, and no symbols, would help with one that could not be read. */
static void blame(struct advice *advice, GPtrArray *files, const struct profile *profile,
                  const struct frame *culprit)
{
    if (!culprit->module)
        add_once(advice->sentences, "Names and callers are missing where a process's mappings are not known: "
                                    "hearth may not read it, or it had gone.");
    else
        add_once(culprit->flags & FRAME_UNREAD ? advice->unread : files,
                 profile_string(profile, culprit->module));
}

static void advise_on_losses(struct advice *advice, const struct event *event, struct quality quality)
{
    static const char too_fast[] =
        "Events came faster than their stacks could be read; lower -F, or record fewer events at once.";
    static const char *const remedies[LOSS_CAUSES] = {
        [LOSS_MAP_FULL] = too_fast,
        [LOSS_RING_FULL] = too_fast,
        [LOSS_MAP_BUSY] =
            "The kernel had no memory or scratch space free for some events; record fewer at once.",
        [LOSS_WALK_FAILED] =
            "Some threads woke, or their files were written over, before their stacks were walked.",
        [LOSS_RECURSION] = ("The kernel skipped hearth's programs while other BPF work was under way; record "
                            "faults apart from cpu, and pause other BPF tools."),
        [LOSS_THROTTLED] = "Timer ticks never came; lower -F, or raise kernel.perf_event_max_sample_rate.",
        [LOSS_NO_MEMORY] = "The agent had no room for some stacks; raise its --max-memory.",
    };
    double lost_share = 1 - quality.whole_stacks - quality.incomplete_stacks - quality.truncated_stacks;
    bool matters = quality.whole_stacks < POOR_WHOLE_SHARE && lost_share >= CAUSE_SHARE;
    for (enum loss_cause cause = 0; cause < LOSS_CAUSES; cause++) {
        if (event->lost[cause] && (matters || remedies[cause] == too_fast))
            add_once(advice->sentences, remedies[cause]);
    }
}

static void advise_on_incomplete(struct advice *advice, const struct profile *profile, event_id id)
{
    /* For the others, the file that they end in can be built otherwise. */
    static const char *const remedies[STOP_REASONS] = {
        [STOP_UNREADABLE] =
            "Most stacks that are not whole reach memory that was paged out, or was too far to copy.",
        [STOP_NO_TABLE] =
            ("Most stacks that are not whole were taken before their files' tables were loaded; "
             "record for longer, or lower -F."),
        [STOP_GENERATED_CODE] =
            ("Most stacks that are not whole end in generated code that keeps no frame pointer; "
             "'hearth doctor -p PID' names any flag that would help."),
        [STOP_RUNTIME_FRAME] =
            ("Most stacks that are not whole end in a frame of their runtime's that hearth cannot "
             "leave; no flag helps with that."),
        [STOP_UNKNOWN_CODE] =
            ("Most stacks that are not whole were taken before hearth could read their runtime; "
             "record for longer."),
        [STOP_32_BIT] = "hearth does not walk the stacks of 32-bit programs.",
        [STOP_NO_MEMORY] = ("Most stacks that are not whole end in a file whose table found no room; "
                            "record fewer processes at once."),
    };
    const int64_t *counts = profile_event(profile, id)->incomplete;
    enum stop_reason commonest = 0;
    for (enum stop_reason reason = 0; reason < STOP_REASONS; reason++)
        commonest = counts[reason] > counts[commonest] ? reason : commonest;
    const struct frame *culprit = quality_culprit(profile, id, false);
    if (culprit && (culprit->flags & FRAME_UNREAD || !remedies[commonest]))
        blame(advice, advice->incomplete_in, profile, culprit);
    else if (remedies[commonest])
        add_once(advice->sentences, remedies[commonest]);
}

/* Whether the event's stacks that end in Go are there, and whether others are. */
static void find_sources(const struct profile *profile, event_id id, bool *has_go, bool *has_other)
{
    size_t count, depth;
    const struct sample *samples = profile_samples(profile, &count);
    for (size_t i = 0; i < count; i++) {
        const frame_id *frames = profile_stack(profile, samples[i].stack, &depth);
        if (samples[i].event == id && depth)
            *(profile_frame(profile, frames[depth - 1])->runtime == RUNTIME_GO ? has_go : has_other) = true;
    }
}

static void advise(struct advice *advice, const struct profile *profile, event_id id, struct quality quality)
{
    const struct event *event = profile_event(profile, id);
    bool is_empty = profile_total(profile, id, MEASURE_COUNT) == 0;
    if (is_empty && profile_label(profile, profile_facts(profile), FACT_LEFT_OUT))
        add_once(advice->sentences, "The target's children, which may be doing its work, were left out; "
                                    "--children records them too.");
    else if (is_empty && profile_event_count(profile) == 1 && strcmp(event->name, "cpu") == 0)
        add_once(advice->sentences, "The target used too little CPU for a sample; -e wall shows where it "
                                    "waits, and a higher -F suits a short command.");
    else if (profile_event_count(profile) == 1 && strcmp(event->name, "alloc") == 0 &&
             !profile_total(profile, id, MEASURE_BYTES))
        add_once(advice->sentences,
                 "alloc is recorded only in HotSpot JVMs and Go programs; for others, record malloc.");
    if (strcmp(event->name, "faults") == 0 && !is_empty &&
        !profile_find_event(profile, "inuse", &(event_id){0}))
        add_once(advice->sentences,
                 "Faults show who first touched a page. For who allocates, record malloc or "
                 "alloc; for who keeps the memory, inuse.");
    bool has_go = false, has_other = false;
    if (strcmp(event->name, "alloc") == 0 || strcmp(event->name, "inuse") == 0)
        find_sources(profile, id, &has_go, &has_other);
    if (has_go)
        add_once(advice->sentences, "A Go heap's figures are estimates from the runtime's own samples.");
    if (has_go && strcmp(event->name, "inuse") == 0)
        add_once(advice->sentences, "Go's inuse is as of a recent collection, and lacks what came after.");
    bool is_shared_out = event->weighted && (has_other || !has_go);
    if (is_shared_out && strcmp(event->name, "alloc") == 0)
        add_once(advice->sentences, "alloc sees only the objects that overflow their threads' buffers, and "
                                    "shares the total out among "
                                    "those. A loop that repeats exactly the same sizes can skew that.");
    else if (is_shared_out)
        add_once(advice->sentences, "Busy threads had their stacks sampled, and their totals shared out "
                                    "among those; --exact takes every one.");
    advise_on_losses(advice, event, quality);
    if (quality.whole_stacks < POOR_WHOLE_SHARE && quality.truncated_stacks >= CAUSE_SHARE)
        add_once(advice->sentences,
                 has_go ? "Stacks that begin with [truncated] are deeper than Go's runtime saves for its "
                          "heap, and lack their outermost frames."
                        : "Stacks that begin with [truncated] are deeper than hearth walks, and "
                          "lack their outermost frames.");
    if (quality.whole_stacks < POOR_WHOLE_SHARE && quality.incomplete_stacks >= CAUSE_SHARE)
        advise_on_incomplete(advice, profile, id);
    if (quality.named_frames < POOR_NAMED_SHARE) {
        const struct frame *culprit = quality_culprit(profile, id, true);
        if (culprit)
            blame(advice, advice->unnamed_in, profile, culprit);
        else
            add_once(advice->sentences,
                     "Most frames with no name are in generated code, which needs a perf map.");
    }
}

static void print_line(FILE *out, const char *text)
{
    g_autofree char *printable = text_printable(text);
    fprintf(out, "%s\n", printable);
}

static void print_stop_reasons(FILE *out, const struct event *event)
{
    g_autoptr(GString) line = g_string_new(NULL);
    for (enum stop_reason reason = 0; reason < STOP_REASONS; reason++) {
        if (!event->incomplete[reason])
            continue;
        g_string_append_printf(line, "%s%s ",
                               line->len ? ", " : "  stopped early: ", stop_reason_name(reason));
        append_and_free(line, format_count(event->incomplete[reason]));
    }
    if (line->len)
        print_line(out, line->str);
}

static void print_files(FILE *out, const char *before, const GPtrArray *files, const char *after)
{
    g_autoptr(GString) line = g_string_new(before);
    for (guint i = 0; i < files->len; i++)
        g_string_append(g_string_append(line, i ? ", " : ""), files->pdata[i]);
    if (files->len)
        print_line(out, g_string_append(line, after)->str);
}

static void print_advice(FILE *out, const struct advice *advice)
{
    for (guint i = 0; i < advice->sentences->len; i++)
        print_line(out, advice->sentences->pdata[i]);
    print_files(out, "Most stacks that are not whole end in ", advice->incomplete_in,
                "; build with -fasynchronous-unwind-tables or -fno-omit-frame-pointer.");
    print_files(out, "Most frames with no name are in ", advice->unnamed_in,
                "; install debug symbols, set DEBUGINFOD_URLS, or report with --symbols DIR.");
    print_files(out, "Names and callers are missing because the code of ", advice->unread,
                " could not be read.");
}

static void print_timeline_loss(FILE *out, int64_t count, const char *what)
{
    g_autofree char *number = format_count(count);
    g_autofree char *line = g_strconcat("The timeline lacks ", number, what, NULL);
    if (count)
        print_line(out, line);
}

static void print_timeline_losses(FILE *out, const struct timeline *timeline)
{
    struct timeline_losses losses = timeline ? timeline_losses(timeline) : (struct timeline_losses){0};
    print_timeline_loss(out, losses.threads, " threads, which came after it was full.");
    print_timeline_loss(out, losses.long_waits, " long slices, which came faster than they could be read.");
    print_timeline_loss(out, losses.ticks, " CPU samples, which came faster than they could be read.");
}

void summary_print(const struct profile *profile, FILE *out)
{
    g_autoptr(GPtrArray) sentences = g_ptr_array_new(), incomplete_in = g_ptr_array_new(),
                         unnamed_in = g_ptr_array_new(), unread = g_ptr_array_new();
    struct advice advice = {sentences, incomplete_in, unnamed_in, unread};
    for (event_id id = 0; id < profile_event_count(profile); id++) {
        const struct event *event = profile_event(profile, id);
        struct selection selection;
        if (strcmp(event->name, EVENT_LONGEST_WAITS) == 0 ||
            !selection_find(profile, event->name, &selection, NULL))
            continue;
        struct quality quality = quality_of(profile, &selection);
        g_autoptr(GString) line = g_string_new(NULL);
        g_string_printf(line, "%s: ", event->name);
        append_totals(line, profile, id);
        append_losses(line, event, quality.lost);
        if (profile_total(profile, id, event->default_measure))
            g_string_append_printf(line, "; %.1f%% of stacks whole, %.1f%% of frames named%s",
                                   percent(quality.whole_stacks), percent(quality.named_frames),
                                   event->weighted ? "; sampled" : "");
        print_line(out, line->str);
        print_stop_reasons(out, event);
        advise(&advice, profile, id, quality);
    }
    print_timeline_losses(out, profile_timeline(profile));
    const char *probe_cost = profile_label(profile, profile_facts(profile), FACT_PROBE_COST);
    g_autofree char *cost_line =
        probe_cost ? g_strconcat("The probes slowed the target: ", probe_cost, ".", NULL) : NULL;
    if (cost_line)
        print_line(out, cost_line);
    print_advice(out, &advice);
    g_autoptr(GPtrArray) unseen = blind_spots_list(profile);
    for (guint i = 0; i < unseen->len; i++)
        print_line(out, unseen->pdata[i]);
}
