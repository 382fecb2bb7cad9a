#include "profile/analysis/explain.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"

const char *finding_kind_name(enum finding_kind kind)
{
    static const char *const names[FINDING_KINDS] = {
        "cpu", "lock", "throttled", "runq", "pause", "disk", "network", "sleep", "faults", "alloc", "leak"};
    return names[kind];
}

void command_line_append(GString *command, const char *word)
{
    g_autofree char *quoted = g_shell_quote(word);
    g_string_append(g_string_append_c(command, ' '), quoted);
}

/* The stack with the most CPU time, if it kept a thread busy for half of the time. */
static bool find_hot_stack(const struct profile *profile, const char *source, struct finding *finding)
{
    event_id cpu;
    if (!profile_find_event(profile, "cpu", &cpu))
        return false;
    g_autofree int64_t *times_ns = g_new0(int64_t, profile_stack_count(profile));
    size_t count, depth;
    stack_id best = 0;
    const struct sample *samples = profile_samples(profile, &count);
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        if (sample->event != cpu || !sample->stack)
            continue;
        times_ns[sample->stack] = add_saturating(times_ns[sample->stack], sample->values[MEASURE_TIME]);
        best = times_ns[sample->stack] > times_ns[best] ? sample->stack : best;
    }
    if (!best || times_ns[best] < profile_time_range(profile).duration_ns / 2)
        return false;
    const frame_id *frames = profile_stack(profile, best, &depth);
    char **stack = g_new0(char *, depth + 1);
    for (size_t i = 0; i < depth; i++)
        stack[i] = text_printable(profile_string(profile, profile_frame(profile, frames[i])->name));
    g_autofree char *time = format_duration(times_ns[best]);
    *finding = (struct finding){
        .kind = FINDING_CPU,
        .text = g_strdup_printf("%s used %s of CPU time.", stack[depth - 1], time),
        .share = (double)times_ns[best] / (double)profile_total(profile, cpu, MEASURE_TIME),
        .amount = times_ns[best],
        .place = {.frame = g_strdup(stack[depth - 1]), .stack = stack},
        .evidence = {g_strdup("cpu"), NULL, g_new0(char *, 1), g_strdup(stack[depth - 1])},
        .command = g_strconcat(source, " -e cpu --format top", NULL),
    };
    return true;
}

struct explanation *explain(const struct profile *profile, const char *source)
{
    struct explanation *explanation = g_new0(struct explanation, 1);
    explanation->findings = g_new0(struct finding, 1);
    explanation->count = find_hot_stack(profile, source, explanation->findings);
    explanation->all_clear = explanation->count ? NULL : g_strdup("Nothing stands out.");
    explanation->lacking = g_new0(char *, 1);
    return explanation;
}

void explanation_destroy(struct explanation *explanation)
{
    if (!explanation)
        return;
    for (size_t i = 0; i < explanation->count; i++) {
        struct finding *finding = &explanation->findings[i];
        g_free(finding->text);
        g_free(finding->place.frame);
        g_strfreev(finding->place.stack);
        g_free(finding->evidence.event);
        g_strfreev(finding->evidence.where);
        g_free(finding->evidence.frame);
        g_free(finding->command);
    }
    g_free(explanation->findings);
    g_free(explanation->all_clear);
    g_strfreev(explanation->lacking);
    g_free(explanation);
}
