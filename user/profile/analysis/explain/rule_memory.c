/* What allocating and collecting cost. */
#include <string.h>

#include "base/clock.h"
#include "profile/analysis/explain/rules.h"

/* A collector that stops nothing for long matters if it has this share of its program's CPU time. */
#define COLLECTOR_CPU_SHARE 0.25
#define ALLOCATOR_CPU_SHARE 0.4
#define HEAVY_BYTES_PER_S (256.0 * 1024 * 1024)

/* Who allocates most; or if that was not recorded, who computes most, which is likely to be the same. */
static struct party find_allocator(const struct survey *survey, const struct program *program, bool *is_known)
{
    *is_known = program->totals[ACTIVITY_BYTES_ALLOCATED] > 0;
    g_autoptr(GPtrArray) sites =
        program_sites(program, *is_known ? ACTIVITY_BIT(BYTES_ALLOCATED)
                                         : ACTIVITY_BIT(COMPUTING) | ACTIVITY_BIT(ALLOCATING));
    FOR_EACH(struct site, site, sites) {
        if (site->place.owner >= OWNER_UNNAMED)
            return party_of_sites(survey, &site, 1);
    }
    return (struct party){0};
}

static const char *say_rate(struct inquiry *inquiry, double bytes)
{
    return say(inquiry, "%s a second", say_size(inquiry, survey_load(inquiry->survey, bytes) * NS_PER_S));
}

/* The finding's place becomes the allocator's, as a collector has none in the application. */
static struct draft *add_with_allocator(struct inquiry *inquiry, const struct program *program,
                                        const struct party *cost, const char *sentence)
{
    bool is_known;
    AUTO_PARTY allocator = find_allocator(inquiry->survey, program, &is_known);
    struct party shown = *cost;
    shown.shown = allocator.words ? allocator.shown : cost->shown;
    struct draft *draft = draft_add(inquiry, FINDING_PAUSE, program, &shown);
    draft_set_evidence(draft, cost->event, NULL);
    draft_say(draft, "%s", sentence);
    double bytes = program->totals[ACTIVITY_BYTES_ALLOCATED];
    if (allocator.words && is_known)
        draft_say(draft, " It allocated %s, %s of that%s.", say_rate(inquiry, bytes),
                  say_percent(inquiry, allocator.amount / bytes),
                  say_place(inquiry, &allocator.place, false));
    else if (allocator.words)
        draft_say(draft, " Its own code ran most%s.", say_place(inquiry, &allocator.place, false));
    return draft;
}

/* A pause's frames are its kind and its cause. */
static const char *say_pause_kind(struct inquiry *inquiry, char *const *stack)
{
    bool has_cause = stack[0] && stack[1] && *stack[1] != '[';
    return !stack[0] || *stack[0] == '[' ? ""
           : has_cause                   ? say(inquiry, ", most of all for %s (%s)", stack[0], stack[1])
                                         : say(inquiry, ", most of all for %s", stack[0]);
}

static void add_pauses(struct inquiry *inquiry, const struct program *program, double least_load)
{
    g_autoptr(GPtrArray) sites = program_sites(program, ACTIVITY_BIT(PAUSE));
    AUTO_PARTY pauses = party_of_sites(inquiry->survey, (struct site **)sites->pdata, sites->len);
    pauses.share = MIN(survey_load(inquiry->survey, pauses.amount) / inquiry->survey->hosts, 1);
    if (pauses.share < least_load)
        return;
    const char *sentence = say(inquiry, "%s stopped all its threads for %s (%s of the time) in %s pause%s%s.",
                               say_program(inquiry, program), say_time(inquiry, pauses.amount),
                               say_percent(inquiry, pauses.share), say_count(inquiry, pauses.count),
                               pauses.count < 1.5 ? "" : "s", say_pause_kind(inquiry, pauses.shown.stack));
    add_with_allocator(inquiry, program, &pauses, sentence)->cost_ns += program->totals[ACTIVITY_COLLECTING];
}

void rule_collector(struct inquiry *inquiry, const struct program *program, double least_load)
{
    const struct survey *survey = inquiry->survey;
    guint drafts = inquiry->drafts->len;
    if (program->totals[ACTIVITY_PAUSE] > 0)
        add_pauses(inquiry, program, least_load);
    double time_ns = program->totals[ACTIVITY_COLLECTING];
    if (inquiry->drafts->len > drafts || !survey->has_cpu_time ||
        time_ns < COLLECTOR_CPU_SHARE * program->cpu_ns ||
        !inquiry_matters(inquiry, time_ns, 0, 3 * least_load))
        return;
    g_autoptr(GPtrArray) sites = program_sites(program, ACTIVITY_BIT(COLLECTING));
    AUTO_PARTY collectors = party_of_sites(survey, (struct site **)sites->pdata, sites->len);
    collectors.share = time_ns / program->cpu_ns;
    add_with_allocator(inquiry, program, &collectors,
                       say(inquiry, "%s spent %s (%s of its CPU time) collecting garbage.",
                           say_program(inquiry, program), say_time(inquiry, time_ns),
                           say_percent(inquiry, collectors.share)));
}

static void add_allocators_time(struct inquiry *inquiry, const struct program *program)
{
    g_autoptr(GPtrArray) sites = program_sites(program, ACTIVITY_BIT(ALLOCATING));
    AUTO_PARTY party = party_of_sites(inquiry->survey, (struct site **)sites->pdata, 1);
    double time_ns = program->totals[ACTIVITY_ALLOCATING], most_ns = party.amount;
    party.amount = time_ns;
    party.share = time_ns / program->cpu_ns;
    struct draft *draft = draft_add(inquiry, FINDING_ALLOC, program, &party);
    draft_say(draft, "%s spent %s (%s of its CPU time) in the allocator, %s of it%s.",
              say_program(inquiry, program), say_time(inquiry, time_ns), say_percent(inquiry, party.share),
              say_percent(inquiry, most_ns / time_ns), say_place(inquiry, &party.place, false));
}

void rule_allocation(struct inquiry *inquiry, const struct program *program, double least_load)
{
    const struct survey *survey = inquiry->survey;
    double time_ns = program->totals[ACTIVITY_ALLOCATING], bytes = program->totals[ACTIVITY_BYTES_ALLOCATED];
    if (survey->has_cpu_time && time_ns >= ALLOCATOR_CPU_SHARE * program->cpu_ns &&
        inquiry_matters(inquiry, time_ns, 0, least_load)) {
        add_allocators_time(inquiry, program);
        return;
    }
    double heaviness = survey_load(survey, bytes) * NS_PER_S / survey->hosts / HEAVY_BYTES_PER_S;
    bool is_known;
    AUTO_PARTY party = heaviness >= 1 ? find_allocator(survey, program, &is_known) : (struct party){0};
    if (!party.words)
        return;
    party.share = party.amount / bytes;
    struct draft *draft = draft_add(inquiry, FINDING_ALLOC, program, &party);
    draft->finding.measure = MEASURE_BYTES;
    /* Eight times the threshold is about all that one thread can allocate. */
    draft->cost_ns = MIN(heaviness * party.share / 8, 1) * survey->duration_ns * survey->hosts;
    draft_say(draft, "%s allocated %s (%s)%s. That is %s of what %s allocated.", party.words,
              say_size(inquiry, party.amount), say_rate(inquiry, party.amount),
              say_place(inquiry, &party.place, false), say_percent(inquiry, party.share),
              say_program(inquiry, program));
}
