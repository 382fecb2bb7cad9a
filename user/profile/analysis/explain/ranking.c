/* A symptom often costs more than its cause: eight threads wait while one sleeps. So a cause takes its
 * symptom's rank, and a symptom that would say nothing new is dropped. */
#include <string.h>

#include "profile/analysis/explain/rules.h"

#define KIND(name) (1U << FINDING_##name)
/* Enough to put one draft before another. */
#define AHEAD 1.001

static double amount_of(const struct draft *draft)
{
    return (double)draft->finding.amount;
}

static bool is_same_program(const struct survey *survey G_GNUC_UNUSED, const struct draft *cause,
                            const struct draft *symptom)
{
    return cause->program == symptom->program;
}

static bool is_same_function(const struct survey *survey, const struct draft *cause,
                             const struct draft *symptom)
{
    return is_same_program(survey, cause, symptom) &&
           g_strcmp0(cause->finding.place.frame, symptom->finding.place.frame) == 0;
}

/* Python's threads always wait for one that computes. That is the GIL's fault only if they are doing other
 * work. */
static bool is_gil_of_hot_function(const struct survey *survey, const struct draft *cpu,
                                   const struct draft *lock)
{
    return is_same_program(survey, cpu, lock) && lock->is_gil &&
           (lock->is_held_by_waiters || amount_of(lock) < amount_of(cpu) / 2);
}

static bool is_done_while_holding(const struct survey *survey, const struct draft *lock,
                                  const struct draft *work)
{
    if (amount_of(lock) < amount_of(work) / 5 || is_gil_of_hot_function(survey, work, lock))
        return false;
    return lock->root_work && g_ptr_array_find(work->sites, lock->root_work, NULL);
}

/* No more than one thread's worth of work is done under one lock. */
static bool may_be_done_while_holding(const struct survey *survey, const struct draft *lock,
                                      const struct draft *work)
{
    return is_same_program(survey, lock, work) && !lock->root_work && !lock->is_gil &&
           amount_of(lock) >= amount_of(work) / 4 &&
           survey_load(survey, amount_of(work)) <= 1.1 * survey->hosts;
}

static bool starves(const struct survey *survey, const struct draft *wait, const struct draft *symptom)
{
    if (!is_same_program(survey, wait, symptom))
        return false;
    if (symptom->finding.kind == FINDING_LOCK)
        return symptom->root_activity == HOLDER_WAS_RUNNABLE ||
               (symptom->is_gil && wait->finding.kind == FINDING_THROTTLED);
    return wait->cost_ns >= wait->program->cpu_ns * (wait->finding.kind == FINDING_THROTTLED ? 0.25 : 0.7);
}

static bool preempts_holder(const struct survey *survey, const struct draft *cpu, const struct draft *lock)
{
    return is_same_program(survey, cpu, lock) && lock->root_activity == HOLDER_WAS_RUNNABLE &&
           !is_done_while_holding(survey, lock, cpu);
}

/* A client that is only kept from its CPU by the server that it waits for is no victim. */
static bool is_neighbours_work(const struct survey *survey G_GNUC_UNUSED, const struct draft *wait,
                               const struct draft *cpu)
{
    return wait->neighbour == cpu->program && wait->finding.share >= 0.3;
}

static bool is_stopped_by_collector(const struct survey *survey, const struct draft *pause,
                                    const struct draft *symptom)
{
    bool is_wait = (KIND(LOCK) | KIND(NETWORK) | KIND(SLEEP)) & 1U << symptom->finding.kind;
    return is_same_program(survey, pause, symptom) && pause->finding.share >= 0.1 &&
           (!is_wait || symptom->finding.share <= 1.5 * pause->finding.share);
}

/* What survives must be copied and marked, so a leak lengthens pauses. A heap that is nearly all garbage
 * rises too. */
static bool lengthens_pauses(const struct survey *survey, const struct draft *leak, const struct draft *pause)
{
    return is_same_program(survey, leak, pause) && pause->finding.share < 0.25;
}

static bool is_mostly_allocating(const struct survey *survey, const struct draft *alloc,
                                 const struct draft *cpu)
{
    return alloc->finding.measure == MEASURE_TIME
               ? is_same_program(survey, alloc, cpu)
               : is_same_function(survey, alloc, cpu) && alloc->cost_ns >= 0.9 * amount_of(cpu);
}

static bool answers_requests(const struct draft *draft)
{
    FOR_EACH(struct site, site, draft->sites) {
        if (site->largest->actor->answers > 0 || site->place.signs & SIGN_REQUEST)
            return true;
    }
    return draft->finding.kind == FINDING_PAUSE && draft->program->totals[ACTIVITY_ANSWERING] > 0;
}

/* The peer is taken to be in the profile if other threads there answer requests, and are held up as long. */
static bool is_servers_delay(const struct survey *survey, const struct draft *server,
                             const struct draft *client)
{
    const struct site *wait = client->sites->pdata[0];
    bool is_load = !wait->largest->actor->answers && !(wait->place.signs & SIGN_REQUEST);
    bool may_answer = answers_requests(server) ||
                      (!client->program->totals[ACTIVITY_ASKING] && server->finding.kind != FINDING_NETWORK);
    return server != client && is_load && may_answer &&
           server->cost_ns >= MIN(amount_of(client), survey->duration_ns) / 2;
}

enum fate {
    STAYS,
    DROPPED,
};

/* In this order, so that a cause of a cause ends up first. */
static const struct precedence {
    uint32_t causes, symptoms; /* sets of kinds */
    bool (*explains)(const struct survey *survey, const struct draft *cause, const struct draft *symptom);
    enum fate fate;
} precedences[] = {
    {KIND(DISK) | KIND(FAULTS), KIND(CPU), is_same_function, STAYS},
    {KIND(ALLOC), KIND(CPU), is_mostly_allocating, DROPPED},
    {KIND(LEAK), KIND(ALLOC) | KIND(FAULTS), is_same_program, STAYS},
    {KIND(CPU), KIND(LOCK), is_gil_of_hot_function, STAYS},
    {KIND(CPU), KIND(LOCK), preempts_holder, STAYS},
    {KIND(LOCK), KIND(SLEEP), is_done_while_holding, DROPPED},
    {KIND(LOCK), KIND(CPU) | KIND(DISK) | KIND(FAULTS) | KIND(NETWORK), is_done_while_holding, STAYS},
    {KIND(LOCK), KIND(CPU) | KIND(SLEEP), may_be_done_while_holding, STAYS},
    {KIND(PAUSE),
     KIND(CPU) | KIND(ALLOC) | KIND(LEAK) | KIND(FAULTS) | KIND(LOCK) | KIND(NETWORK) | KIND(SLEEP),
     is_stopped_by_collector, STAYS},
    {KIND(LEAK), KIND(PAUSE), lengthens_pauses, STAYS},
    {KIND(THROTTLED), KIND(CPU) | KIND(RUNQ), starves, DROPPED},
    {KIND(RUNQ), KIND(CPU), starves, DROPPED},
    {KIND(THROTTLED) | KIND(RUNQ), KIND(LOCK), starves, STAYS},
    {KIND(RUNQ), KIND(CPU), is_neighbours_work, STAYS},
    {~0U, KIND(NETWORK), is_servers_delay, STAYS},
};

static void apply(const struct inquiry *inquiry, const struct precedence *row)
{
    FOR_EACH(struct draft, cause, inquiry->drafts) {
        if (cause->is_dropped || !(row->causes & 1U << cause->finding.kind))
            continue;
        double rank_ns = cause->cost_ns;
        FOR_EACH(struct draft, symptom, inquiry->drafts) {
            if (symptom->is_dropped || !(row->symptoms & 1U << symptom->finding.kind) ||
                !row->explains(inquiry->survey, cause, symptom))
                continue;
            rank_ns = MAX(rank_ns, symptom->cost_ns * AHEAD + cause->cost_ns * (AHEAD - 1));
            symptom->is_dropped = row->fate == DROPPED;
        }
        cause->cost_ns = rank_ns;
    }
}

static int compare_drafts(const void *left, const void *right)
{
    const struct draft *a = *(struct draft *const *)left, *b = *(struct draft *const *)right;
    if (a->is_dropped != b->is_dropped)
        return a->is_dropped - b->is_dropped;
    return a->cost_ns != b->cost_ns ? (a->cost_ns > b->cost_ns ? -1 : 1) : strcmp(a->text->str, b->text->str);
}

void rank_drafts(struct inquiry *inquiry)
{
    for (size_t i = 0; i < G_N_ELEMENTS(precedences); i++)
        apply(inquiry, &precedences[i]);
    g_ptr_array_sort(inquiry->drafts, compare_drafts);
}
