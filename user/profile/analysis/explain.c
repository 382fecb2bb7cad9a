#include "profile/analysis/explain.h"

#include <string.h>

#include "base/text.h"
#include "profile/analysis/explain/rules.h"

#define MOST_FINDINGS 5

/* The threshold is in threads: 0.1 is one thread for a tenth of the time, or ten for a hundredth each. */
static const struct rule {
    rule_function *apply;
    double least_load;
} rules[] = {
    {rule_hot_function, 0.4}, {rule_cpu_limit, 0.05}, {rule_busy_neighbour, 0.2}, {rule_lock, 0.1},
    {rule_collector, 0.05},   {rule_allocation, 0.2}, {rule_disk, 0.1},           {rule_faults, 0.1},
    {rule_slow_peer, 0.25},   {rule_sleep, 0.25},     {rule_leak, 0.5}, /* its rank, as bytes are no time */
    {rule_handoff, 0.25}, /* last, since it adds to the others' findings */
};

const char *finding_kind_name(enum finding_kind kind)
{
    static const char *const names[FINDING_KINDS] = {
        "cpu", "lock", "throttled", "runq", "pause", "disk", "network", "sleep", "faults", "alloc", "leak"};
    return names[kind];
}

void command_line_append(GString *command, const char *word)
{
    static const char plain[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+=/.,:@%";
    g_string_append_c(command, ' ');
    g_autofree char *printable = text_printable(word), *quoted = g_shell_quote(word);
    if (strcmp(printable, word) == 0) {
        g_string_append(command, *word && !word[strspn(word, plain)] ? word : quoted);
        return;
    }
    /* What could steer a terminal is not printed, and every shell has printf. */
    g_string_append(command, "\"$(printf '");
    for (const char *at = word; *at; at++)
        g_string_append_printf(command, g_ascii_isalnum(*at) || strchr("_=/.", *at) ? "%c" : "\\%03o",
                               (unsigned char)*at);
    g_string_append(command, "')\"");
}

static void append_frame_filter(GString *command, const char *frame)
{
    g_autofree char *escaped = g_regex_escape_string(frame, -1);
    g_autofree char *pattern = g_strconcat("^", escaped, "$", NULL);
    command_line_append(g_string_append(command, " --include"), pattern);
}

static char *write_command(const char *source, const struct finding *finding)
{
    const struct finding_evidence *evidence = &finding->evidence;
    GString *command = g_string_new(source);
    command_line_append(g_string_append(command, " -e"), evidence->event);
    if (evidence->measure)
        command_line_append(g_string_append(command, " --measure"), evidence->measure);
    for (char **condition = evidence->where; *condition; condition++)
        command_line_append(g_string_append(command, " --where"), *condition);
    if (evidence->frame)
        append_frame_filter(command, evidence->frame);
    /* The stacks of these events have the first holder in them, and others have the rest. */
    bool has_holder = strcmp(evidence->event, EVENT_NAME_LOCK) == 0 || strcmp(evidence->event, "wakeup") == 0;
    for (size_t i = has_holder; evidence->frame && i < finding->holder_count; i++) {
        if (finding->holders[i].frame)
            append_frame_filter(command, finding->holders[i].frame);
    }
    g_string_append(command, " --threads --format top");
    return g_string_free(command, FALSE);
}

static bool has_runtime(const struct profile *profile, enum frame_runtime runtime)
{
    for (frame_id id = 0; id < profile_frame_count(profile); id++) {
        if (profile_frame(profile, id)->runtime == runtime)
            return true;
    }
    return false;
}

static const struct need {
    const char *event;
    const char *what;           /* that it would have shown */
    enum frame_runtime runtime; /* if it matters only there */
} needs[] = {
    {"cpu", "hot functions", RUNTIME_NONE},       {"offcpu", "waits", RUNTIME_NONE},
    {"runq", "waits for a CPU", RUNTIME_NONE},    {"lock", "who held a lock", RUNTIME_NONE},
    {"wakeup", "who ended a wait", RUNTIME_NONE}, {EVENT_NAME_TASKS, "goroutines' waits", RUNTIME_GO},
    {"pause", "a JVM's pauses", RUNTIME_JVM},     {"alloc", "who allocates", RUNTIME_JVM},
    {"inuse", "who keeps memory", RUNTIME_NONE},
};

static void tell_of_lacking(struct explanation *explanation, const struct survey *survey)
{
    g_autoptr(GStrvBuilder) lacking = g_strv_builder_new();
    g_autoptr(GString) caveat = g_string_new(NULL);
    for (const struct need *need = needs; need < needs + G_N_ELEMENTS(needs); need++) {
        if (survey_has_event(survey, need->event) ||
            (need->runtime && !has_runtime(survey->profile, need->runtime)))
            continue;
        g_strv_builder_add(lacking, need->event);
        g_string_append_printf(caveat, "%s%s (%s)", caveat->len ? ", " : "Not recorded: ", need->event,
                               need->what);
    }
    explanation->lacking = g_strv_builder_end(lacking);
    g_string_append(caveat, caveat->len ? "." : "");
    const char *children = profile_label(survey->profile, profile_facts(survey->profile), FACT_LEFT_OUT);
    if (children) {
        text_append_printable(g_string_append(caveat, caveat->len ? " Left out: " : "Left out: "), children,
                              -1);
        g_string_append(caveat, " (--children).");
    }
    explanation->caveat = caveat->len ? g_strdup(caveat->str) : NULL;
}

static char *say_all_clear(struct inquiry *inquiry)
{
    const struct survey *survey = inquiry->survey;
    size_t samples;
    profile_samples(survey->profile, &samples);
    if (!samples)
        return g_strdup("Nothing stands out: there are no samples.");
    if (!survey->is_readable)
        return g_strdup(
            "Nothing can be said: no rule reads the events of this input. 'hearth report' shows them.");
    if (!survey->has_cpu_time || survey->duration_ns <= 0 || !survey_has_event(survey, "cpu"))
        return g_strdup("Nothing stands out.");
    double cpu_ns = 0;
    FOR_EACH(struct program, program, survey->programs)
        cpu_ns += program->cpu_ns;
    return g_strdup_printf("Nothing stands out in %s, with %.2f CPUs in use.",
                           say_time(inquiry, survey->duration_ns), survey_load(survey, cpu_ns));
}

struct explanation *explain(const struct profile *profile, const char *source)
{
    AUTO(survey) survey = survey_create(profile);
    __attribute__((cleanup(inquiry_clear))) struct inquiry inquiry = inquiry_start(survey);
    for (const struct rule *rule = rules; rule < rules + G_N_ELEMENTS(rules); rule++) {
        FOR_EACH(struct program, program, survey->programs)
            rule->apply(&inquiry, program, rule->least_load);
    }
    rank_drafts(&inquiry);

    struct explanation *explanation = g_new0(struct explanation, 1);
    explanation->findings = g_new(struct finding, MOST_FINDINGS);
    FOR_EACH(struct draft, draft, inquiry.drafts) {
        if (draft->is_dropped || explanation->count == MOST_FINDINGS)
            break;
        draft->finding.text = g_strdup(draft->text->str);
        draft->finding.command = source ? write_command(source, &draft->finding) : NULL;
        explanation->findings[explanation->count++] = draft->finding;
        draft->finding = (struct finding){0};
    }
    explanation->all_clear = explanation->count ? NULL : say_all_clear(&inquiry);
    tell_of_lacking(explanation, survey);
    return explanation;
}

void explanation_destroy(struct explanation *explanation)
{
    if (!explanation)
        return;
    for (size_t i = 0; i < explanation->count; i++)
        finding_clear(&explanation->findings[i]);
    g_free(explanation->findings);
    g_free(explanation->all_clear);
    g_strfreev(explanation->lacking);
    g_free(explanation->caveat);
    g_free(explanation);
}
