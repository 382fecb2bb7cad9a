/* Time on a CPU, and time spent waiting for one. */
#include <string.h>

#include "profile/analysis/explain/rules.h"

#define WORK (ACTIVITY_BIT(COMPUTING) | ACTIVITY_BIT(ALLOCATING))

/* A function is hot if it has this share of its program's work. With none, the program must be twice as busy.
 */
#define HOT_SHARE 0.25
#define LEAST_NAMED_SHARE 0.1
#define FEWEST_COUNTED_SAMPLES 20
#define MOST_HOT_FUNCTIONS 2
/* A profile with less CPU time than this did not fill a CPU itself. */
#define FULL_CPU_LOAD 0.85
/* Every thread waits a little for a CPU each time it wakes. */
#define LEAST_RUNNABLE_SHARE 0.05
/* A large pool that takes turns has a small share however starved it is. But its waits are whole slices. */
#define SLICE_NS 2e6

/* The sites of the function that has most time among those not yet taken, which it takes. */
static GPtrArray *take_hottest(const struct survey *survey, GPtrArray *sites)
{
    AUTO(ballot) frames = ballot_create();
    FOR_EACH(struct site, site, sites)
        ballot_add_text(frames, profile_string(survey->profile, site->place.frame), site->amount);
    const char *name = ballot_winner(frames, NULL, NULL);
    GPtrArray *hottest = g_ptr_array_new();
    guint kept = 0;
    FOR_EACH(struct site, site, sites) {
        if (strcmp(profile_string(survey->profile, site->place.frame), name) == 0)
            g_ptr_array_add(hottest, site);
        else
            sites->pdata[kept++] = site;
    }
    g_ptr_array_set_size(sites, (int)kept);
    return hottest;
}

static struct party party_of(const struct survey *survey, const GPtrArray *sites)
{
    return party_of_sites(survey, (struct site *const *)sites->pdata, sites->len);
}

/* With its caller, if one has most of its time: the hot function itself is often a helper. */
static const char *say_hot_place(struct inquiry *inquiry, const GPtrArray *sites, const struct party *party)
{
    const struct survey *survey = inquiry->survey;
    AUTO(ballot) callers = ballot_create();
    FOR_EACH(struct site, site, sites) {
        FOR_EACH_ENTRY(entry, site) {
            struct frame_span frames = places_frames(survey->places, entry->sample->stack);
            string_id caller = places_caller(survey->places, frames, site->place.frame);
            ballot_add(callers, &caller, sizeof(caller), entry->amount);
        }
    }
    double amount;
    const string_id *caller = ballot_winner(callers, NULL, &amount);
    struct place place = party->place;
    if (!place.helper && caller && *caller && amount > party->amount / 2)
        place = (struct place){.frame = *caller, .helper = place.frame};
    return say_place(inquiry, &place, false);
}

/* " in resize_image", for the function with most of the program's work; or nothing. */
static const char *say_main_work(struct inquiry *inquiry, const struct program *program)
{
    g_autoptr(GPtrArray) sites = program_sites(program, WORK);
    g_autoptr(GPtrArray) hottest = take_hottest(inquiry->survey, sites);
    AUTO_PARTY party = party_of(inquiry->survey, hottest);
    if (!party.place.frame || party.amount < LEAST_NAMED_SHARE * program->cpu_ns)
        return "";
    return say(inquiry, ", %s of it%s", say_percent(inquiry, party.amount / program->cpu_ns),
               say_hot_place(inquiry, hottest, &party));
}

static struct draft *add_cpu_draft(struct inquiry *inquiry, const struct program *program,
                                   const GPtrArray *sites, const struct party *party)
{
    struct draft *draft = draft_add(inquiry, FINDING_CPU, program, party);
    draft_add_sites(draft, (struct site *const *)sites->pdata, sites->len);
    draft->finding.share = MIN(party->amount / program->cpu_ns, 1);
    draft->finding.measure = inquiry->survey->has_cpu_time ? MEASURE_TIME : MEASURE_COUNT;
    return draft;
}

static void add_hot_function(struct inquiry *inquiry, const struct program *program, const GPtrArray *sites,
                             const struct party *party)
{
    struct draft *draft = add_cpu_draft(inquiry, program, sites, party);
    const char *share = say_percent(inquiry, draft->finding.share),
               *place = say_hot_place(inquiry, sites, party);
    if (!inquiry->survey->has_cpu_time) {
        draft_say(draft, "%s had %s CPU samples (%s of all)%s.", party->words,
                  say_count(inquiry, party->amount), share, place);
        return;
    }
    draft_say(draft, "%s computed for %s%s. That is %s of the CPU time of %s.", party->words,
              say_time_of(inquiry, party), place, share, say_program(inquiry, program));
    double runnable_ns = program->totals[ACTIVITY_RUNNABLE];
    if (runnable_ns >= program->cpu_ns / 2)
        draft_say(draft, " Its threads also waited %s for a CPU.", say_time(inquiry, runnable_ns));
}

static void add_even_load(struct inquiry *inquiry, const struct program *program)
{
    g_autoptr(GPtrArray) sites = program_sites(program, WORK);
    AUTO_PARTY all = party_of(inquiry->survey, sites);
    g_autoptr(GPtrArray) rest = program_sites(program, WORK);
    g_autoptr(GPtrArray) hottest = take_hottest(inquiry->survey, rest);
    AUTO_PARTY most = party_of(inquiry->survey, hottest);
    most.amount = all.amount;
    struct draft *draft = add_cpu_draft(inquiry, program, sites, &most);
    draft_set_evidence(draft, most.event, NULL);
    draft_say(draft, "%s computed for %s, with no one hot function. %s used %.2f CPUs%s.", all.words,
              say_time_of(inquiry, &all), say_program(inquiry, program),
              survey_load(inquiry->survey, program->cpu_ns), say_main_work(inquiry, program));
}

void rule_hot_function(struct inquiry *inquiry, const struct program *program, double least_load)
{
    const struct survey *survey = inquiry->survey;
    double work = program_total(program, WORK);
    /* A busy thread is no less so for having to share its CPU. */
    double stretch = 1 + MIN(program->totals[ACTIVITY_RUNNABLE] / MAX(program->cpu_ns, 1), 0.5);
    if (survey->has_cpu_time ? survey_load(survey, work * stretch) < least_load
                             : work < FEWEST_COUNTED_SAMPLES)
        return;
    g_autoptr(GPtrArray) sites = program_sites(program, WORK);
    for (int rank = 0; rank < MOST_HOT_FUNCTIONS && sites->len; rank++) {
        g_autoptr(GPtrArray) hottest = take_hottest(survey, sites);
        AUTO_PARTY party = party_of(survey, hottest);
        if (party.amount >= HOT_SHARE * work && party.place.frame &&
            (!survey->has_cpu_time ||
             inquiry_matters(inquiry, party.amount * stretch, party.share, least_load * 0.6))) {
            add_hot_function(inquiry, program, hottest, &party);
            continue;
        }
        if (!rank && survey->has_cpu_time &&
            inquiry_matters(inquiry, work * stretch, party.share, 2 * least_load))
            add_even_load(inquiry, program);
        return;
    }
}

static const struct program *busiest_program(const struct survey *survey)
{
    const struct program *busiest = NULL;
    FOR_EACH(struct program, program, survey->programs)
        busiest = busiest && busiest->cpu_ns >= program->cpu_ns ? busiest : program;
    return busiest;
}

/* A thread is stopped wherever it happens to be, so the place that is named is where it computes. */
static struct draft *add_cpu_wait(struct inquiry *inquiry, enum finding_kind kind,
                                  const struct program *program, const GPtrArray *sites,
                                  const struct party *waiters)
{
    g_autoptr(GPtrArray) work = program_sites(program, WORK);
    g_autoptr(GPtrArray) hottest = take_hottest(inquiry->survey, work);
    AUTO_PARTY hot = party_of(inquiry->survey, hottest);
    struct party shown = *waiters;
    if (hot.place.frame && hot.place.owner >= waiters->place.owner) {
        shown.shown.frame = hot.shown.frame;
        shown.shown.stack = hot.shown.stack;
    }
    struct draft *draft = draft_add(inquiry, kind, program, &shown);
    draft_add_sites(draft, (struct site *const *)sites->pdata, sites->len);
    draft_set_evidence(draft, waiters->event, kind == FINDING_THROTTLED ? MARKER_THROTTLED : NULL);
    return draft;
}

static void say_cpu_use(struct inquiry *inquiry, struct draft *draft, const struct party *waiters)
{
    if (inquiry->survey->has_cpu_time && draft->program->cpu_ns > 0)
        draft_say(draft, ". %s got %.2f CPUs%s.", say_program(inquiry, draft->program),
                  survey_load(inquiry->survey, draft->program->cpu_ns),
                  say_main_work(inquiry, draft->program));
    else
        draft_say(draft, "%s%s.", waiters->place.frame ? ", most of all" : "",
                  say_place(inquiry, &waiters->place, false));
}

/* Without runq there is only the cgroup's own count, which goes to the program that used most CPU time. */
static void add_counted_throttling(struct inquiry *inquiry, const struct program *program, double least_load)
{
    const struct survey *survey = inquiry->survey;
    double load = survey_fact(survey, FACT_THROTTLED_PERCENT) / 100;
    if (load < least_load || program->cpu_ns <= 0 || !survey->has_cpu_time ||
        busiest_program(survey) != program)
        return;
    g_autoptr(GPtrArray) work = program_sites(program, ACTIVITIES_OF_TIME);
    AUTO_PARTY party = party_of(survey, work);
    party.amount = load * survey->duration_ns;
    party.share = party.amount / (party.amount + program->cpu_ns);
    struct draft *draft = add_cpu_wait(inquiry, FINDING_THROTTLED, program, work, &party);
    draft_set_evidence(draft, "cpu", NULL);
    draft_say(
        draft, "The cgroup of %s was throttled by its CPU limit for %s (%s of the time that it wanted a CPU)",
        say_program(inquiry, program), say_time(inquiry, party.amount), say_percent(inquiry, party.share));
    say_cpu_use(inquiry, draft, &party);
    draft_say(draft, " CPU samples leave that wait out; -e wall records it.");
}

void rule_cpu_limit(struct inquiry *inquiry, const struct program *program, double least_load)
{
    if (!survey_has_event(inquiry->survey, "runq"))
        add_counted_throttling(inquiry, program, least_load);
    if (survey_load(inquiry->survey, program->totals[ACTIVITY_THROTTLED]) < least_load)
        return;
    g_autoptr(GPtrArray) sites = program_sites(program, ACTIVITY_BIT(THROTTLED));
    AUTO_PARTY party = party_of(inquiry->survey, sites);
    if (!inquiry_matters(inquiry, party.amount, party.share, least_load))
        return;
    struct draft *draft = add_cpu_wait(inquiry, FINDING_THROTTLED, program, sites, &party);
    draft_say(draft, "%s %s throttled for %s by the CPU limit of %s cgroup", party.words,
              party.is_plural ? "were" : "was", say_time_of(inquiry, &party),
              party.is_plural ? "their" : "its");
    say_cpu_use(inquiry, draft, &party);
}

/* Who had the CPUs that a program waited for. The shares are of its wait. */
struct rivals {
    double outside,
        inside; /* processes that the profile lacks; and those in it that used more than this one */
};

static struct rivals find_rivals(const struct survey *survey, const struct program *program)
{
    struct rivals rivals = {0};
    double all_ns = 0, busier_ns = 0, percent = survey_fact(survey, FACT_NEIGHBOURS_PERCENT);
    FOR_EACH(struct program, other, survey->programs) {
        all_ns += other->cpu_ns;
        busier_ns += other->cpu_ns > program->cpu_ns ? other->cpu_ns : 0;
    }
    rivals.outside =
        percent >= 0 ? MIN(percent / 100, 1) : survey_load(survey, all_ns) < FULL_CPU_LOAD * survey->hosts;
    rivals.inside = (1 - rivals.outside) * busier_ns / MAX(all_ns, 1);
    return rivals;
}

static void name_neighbour(struct inquiry *inquiry, struct draft *draft, const struct program *neighbour)
{
    g_autoptr(GPtrArray) work = program_sites(neighbour, ACTIVITIES_ON_CPU);
    AUTO_PARTY party = party_of(inquiry->survey, work);
    draft->neighbour = neighbour;
    draft_add_holder(draft, &party);
    draft_say(draft, " Its neighbour %s used %.2f CPUs%s.", say_program(inquiry, neighbour),
              survey_load(inquiry->survey, neighbour->cpu_ns), say_main_work(inquiry, neighbour));
}

void rule_busy_neighbour(struct inquiry *inquiry, const struct program *program, double least_load)
{
    const struct survey *survey = inquiry->survey;
    if (survey_load(survey, program->totals[ACTIVITY_RUNNABLE]) < least_load)
        return;
    g_autoptr(GPtrArray) sites = program_sites(program, ACTIVITY_BIT(RUNNABLE));
    AUTO_PARTY party = party_of(survey, sites);
    struct rivals rivals = find_rivals(survey, program);
    double share = rivals.outside + rivals.inside;
    /* Threads that take turns with one neighbour lose all of their wait to it, though it has half of the CPU.
     */
    double lost_ns =
        MIN(party.amount,
            program->cpu_ns > 0 && share < 1 ? program->cpu_ns * share / (1 - share) : party.amount);
    bool is_starved = party.amount >= SLICE_NS * party.count &&
                      survey_load(survey, lost_ns) >= 2 * least_load * survey->hosts;
    if ((party.share < LEAST_RUNNABLE_SHARE && !is_starved) ||
        !inquiry_matters(inquiry, lost_ns, party.share, least_load) || lost_ns < program->cpu_ns / 2)
        return;
    struct draft *draft = add_cpu_wait(inquiry, FINDING_RUNQ, program, sites, &party);
    draft->cost_ns = MAX(lost_ns, party.amount * share);
    draft_say(draft, "%s waited %s for a CPU%s", party.words, say_time_of(inquiry, &party),
              survey_has_event(survey, "cpu") ? " that other processes were using" : "");
    say_cpu_use(inquiry, draft, &party);
    if (rivals.inside > rivals.outside)
        name_neighbour(inquiry, draft, busiest_program(survey));
    else if (survey_has_event(survey, "cpu"))
        draft_say(draft, " The others are not in this profile; 'hearth top' on that machine shows them.");
}
