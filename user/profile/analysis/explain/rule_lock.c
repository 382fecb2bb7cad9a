/* Waits for locks, followed through their holders to the one that waits for no other. The event `lock` names
 * the holders. Without it, and for locks that it does not know, a wait is told by its frames and the holder
 * by who woke the waiter. */
#include <string.h>

#include "profile/analysis/explain/holders.h"
#include "profile/analysis/explain/rules.h"

#define MOST_SITES 32
#define MOST_LINKS 4
/* Sites with less than this part of the threshold are not looked at. */
#define SMALLEST_PART 0.05
/* A pool of hundreds gathers much time from waits that none of its threads would notice. */
#define LEAST_SHARE 0.01
#define PLAIN_WORK (WORK_WHILE_HOLDING & ~(ACTIVITY_BIT(PARKED) | ACTIVITY_BIT(IDLE) | ACTIVITY_BIT(STOPPED)))

/* The waits that have one lock, as far as that can be told, and one holder. */
struct contention {
    GPtrArray *sites;
    const char *lock;
    bool is_inferred; /* its holder is a waker */
    double amount;
    struct holds holds;
    struct holder holder;
    enum holder_activity activity;
    struct work work;
    struct contention *next; /* the one in which the holder waited */
    bool is_told;
};

static void contention_destroy(void *data)
{
    struct contention *contention = data;
    g_ptr_array_unref(contention->sites);
    holds_clear(&contention->holds);
    party_clear(&contention->holder.party);
    g_free(contention);
}

static const struct site *first_site(const struct contention *contention)
{
    return contention->sites->pdata[0];
}

static bool is_gil(const struct contention *contention)
{
    return g_strcmp0(contention->lock, "[GIL]") == 0 || g_strcmp0(contention->lock, "[GVL]") == 0;
}

static void add_site(struct contention *contention, const struct survey *survey, struct site *site)
{
    g_ptr_array_add(contention->sites, site);
    contention->amount += site->amount;
    bool is_by_cpu = contention->is_inferred && is_gil(contention);
    if (!is_by_cpu && !site->largest->actor->is_goroutines)
        holds_add_site(&contention->holds, survey, site);
    else if (!contention->holds.all->len)
        (is_by_cpu ? holds_add_running : holds_add_go_unlocks)(&contention->holds, survey, site->program);
    party_clear(&contention->holder.party);
    contention->holder = holder_choose(&contention->holds, survey,
                                       contention->is_inferred && !is_by_cpu ? contention->sites : NULL);
}

static struct contention *contention_create(const struct survey *survey, struct site *site)
{
    struct contention *contention = g_new(struct contention, 1);
    *contention = (struct contention){g_ptr_array_new(), site->lock, site->activity != ACTIVITY_LOCK_WAIT,
                                      .holds = holds_create(), .activity = HOLDER_ACTIVITY_NOT_KNOWN};
    if (!site->lock && site->place.signs & SIGN_GIL)
        contention->lock = "[GIL]";
    add_site(contention, survey, site);
    return contention;
}

static bool is_held_by_waiters(const struct contention *contention)
{
    double own_ns = 0;
    FOR_EACH(struct site, site, contention->sites)
        own_ns += site->place.frame == contention->holder.party.place.frame ? site->amount : 0;
    return contention->holder.thread && own_ns >= contention->amount / 4;
}

/* A semaphore or a home-made lock looks like a queue of work. But it is its own users who give it back. */
static bool is_passed_among_peers(const struct contention *contention)
{
    const struct site *site = first_site(contention);
    if (!contention->holder.thread)
        return site->place.signs & SIGN_REQUEST;
    return is_same_pool(contention->holder.thread, site->largest->actor->name) &&
           contention->holder.all_holders_ns >= site->amount / 2 &&
           (contention->holder.party.place.frame == site->place.frame || site->place.signs & SIGN_REQUEST ||
            site->place.is_in_request);
}

static bool is_known_to_lock_event(const struct site *site)
{
    double known_ns = 0;
    FOR_EACH(struct site, other, site->program->sites) {
        if (other->activity == ACTIVITY_LOCK_WAIT &&
            (other->place.frame == site->place.frame || other->place.signs & site->place.signs & SIGN_GIL))
            known_ns += other->amount;
    }
    return known_ns >= site->amount / 2;
}

static bool may_be_lock(const struct site *site)
{
    if (site->activity == ACTIVITY_LOCK_WAIT)
        return true;
    bool has_signs = site->activity == ACTIVITY_LOCKING ||
                     (site->activity == ACTIVITY_PARKED &&
                      (site->place.signs & SIGN_SEMAPHORE || site->place.words & WORD_OF_LOCK));
    return has_signs && (site->place.owner >= OWNER_UNNAMED || site->place.signs & SIGN_GIL) &&
           !is_known_to_lock_event(site);
}

static bool is_same_contention(const struct contention *a, const struct contention *b)
{
    if (is_gil(a) && is_gil(b))
        return true;
    if (g_strcmp0(a->lock, b->lock) != 0 || a->is_inferred != b->is_inferred ||
        !a->holder.thread != !b->holder.thread)
        return false;
    if (!a->holder.thread)
        return a->lock || first_site(a)->place.frame == first_site(b)->place.frame;
    string_id frame = a->holder.party.place.frame, other = b->holder.party.place.frame;
    /* Requests that wake each other stand in one queue, as do a row's waiters at its several locks. */
    return frame == other ||
           (a->is_inferred && first_site(a)->place.signs & first_site(b)->place.signs & SIGN_REQUEST &&
            is_same_pool(first_site(a)->largest->actor->name, b->holder.thread) &&
            is_same_pool(first_site(b)->largest->actor->name, a->holder.thread) &&
            first_site(a)->place.helper && first_site(b)->place.helper);
}

static GPtrArray *find_contentions(const struct survey *survey, const struct program *program,
                                   double least_load)
{
    GPtrArray *contentions = g_ptr_array_new_with_free_func(contention_destroy);
    int looked_at = 0;
    FOR_EACH(struct site, site, program->sites) {
        if (survey_load(survey, site->amount) < SMALLEST_PART * least_load || !may_be_lock(site))
            continue;
        if (looked_at++ == MOST_SITES)
            break;
        struct contention *contention = contention_create(survey, site), *same = NULL;
        bool is_lock = site->activity != ACTIVITY_PARKED || is_passed_among_peers(contention);
        FOR_EACH(struct contention, other, contentions)
            same = !same && is_same_contention(other, contention) ? other : same;
        if (is_lock && same)
            add_site(same, survey, site);
        if (is_lock && !same)
            g_ptr_array_add(contentions, contention);
        else
            contention_destroy(contention);
    }
    return contentions;
}

static struct work find_work(const struct survey *survey, const struct contention *contention)
{
    static const uint32_t activities[] = {
        [HOLDER_RAN] = ACTIVITIES_ON_CPU,
        [HOLDER_WAS_RUNNABLE] = ACTIVITIES_ON_CPU,
        [HOLDER_SLEPT] = WORK_WHILE_HOLDING & ~ACTIVITIES_ON_CPU,
        [HOLDER_WAITED_FOR_DISK] = ACTIVITY_BIT(DISK) | ACTIVITY_BIT(FAULTING),
        [HOLDER_WAITED_FOR_LOCK] = 0,
        [HOLDER_ACTIVITY_NOT_KNOWN] = WORK_WHILE_HOLDING,
    };
    const struct holder *holder = &contention->holder;
    /* One thread at a time holds a lock, however many wait. */
    double least_ns = MIN(contention->amount, survey->duration_ns) / 10;
    uint32_t wanted = activities[contention->activity] & (is_gil(contention) ? ACTIVITIES_ON_CPU : ~0U);
    struct work work = holder_work(survey, holder, holder->party.place.frame, wanted);
    /* Where one function takes a semaphore and uses it, the wait for it is no part of holding it. */
    if (work.site == first_site(contention)) {
        struct work held = holder_work(survey, holder, holder->party.place.frame, wanted & PLAIN_WORK);
        work = held.amount >= least_ns ? held : work;
    }
    if (work.amount >= least_ns)
        return work;
    /* A transaction's locks are released far from where it spent its time. */
    work = holder_work(survey, holder, 0, wanted & PLAIN_WORK);
    bool is_holders = work.site && (work.site->place.signs & SIGN_REQUEST ||
                                    strcmp(holder->thread, work.site->program->name) != 0);
    return is_holders && work.amount >= least_ns ? work : (struct work){0};
}

static void follow_holder(const struct survey *survey, const GPtrArray *contentions,
                          struct contention *contention)
{
    const struct holder *holder = &contention->holder;
    if (!holder->thread)
        return;

    for (enum holder_activity activity = 0; activity < HOLDER_ACTIVITY_NOT_KNOWN; activity++) {
        if (holder->activities[activity] > holder->activities[contention->activity])
            contention->activity = activity;
    }
    contention->work = find_work(survey, contention);
    if (is_gil(contention) ||
        (contention->activity != HOLDER_WAITED_FOR_LOCK && contention->activity != HOLDER_ACTIVITY_NOT_KNOWN))
        return;
    double most_ns = contention->work.amount;
    FOR_EACH(struct contention, other, contentions) {
        double time_ns = 0;
        FOR_EACH(struct site, site, other->sites)
            time_ns += holder_time_at(survey, holder, site, holder->party.place.frame);
        if (other != contention && time_ns > most_ns) {
            contention->next = other;
            most_ns = time_ns;
        }
    }
    /* Two locks of one name, taken in one function: its holders did nothing but wait. */
    if (!contention->next && holder->activities[HOLDER_WAITED_FOR_LOCK] >= 0.99 * holder->all_holders_ns &&
        is_held_by_waiters(contention))
        contention->next = contention;
}

/* The JDK's queues wait in parkNanos, but a program that calls it itself is only sleeping. */
static bool parks_to_sleep(const struct survey *survey, const struct site *site)
{
    struct frame_span stack = places_frames(survey->places, site->largest->sample->stack);
    for (size_t i = 1; i < stack.depth; i++) {
        const struct frame *frame = profile_frame(survey->profile, stack.frames[i]);
        if (g_str_has_suffix(profile_string(survey->profile, frame->name), "LockSupport.parkNanos"))
            return code_owner_of(survey->profile, profile_frame(survey->profile, stack.frames[i - 1])) >
                   OWNER_RUNTIME;
    }
    return false;
}

/* Workers may queue for the right to wait for work, as at a lock around accept. */
static bool is_queue_for_work(const struct survey *survey, const struct contention *contention)
{
    const struct site *work = contention->work.site;
    if (contention->next)
        return false;
    /* An event loop may keep its helpers waiting at a lock until it has work for them. */
    if (!work && contention->activity == HOLDER_SLEPT)
        return holder_work(survey, &contention->holder, 0, ACTIVITY_BIT(IDLE)).amount >=
                   survey->duration_ns / 2 &&
               !holder_work(survey, &contention->holder, 0, PLAIN_WORK & ~ACTIVITIES_ON_CPU).site;
    if (!work)
        return false;
    if (work->activity == ACTIVITY_IDLE)
        return true;
    return (work->activity == ACTIVITY_PARKED || work->activity == ACTIVITY_SOCKET) &&
           is_held_by_waiters(contention) && !(work->place.signs & (SIGN_REQUEST | SIGN_RESULT)) &&
           !site_awaits_peer(survey, work) && !parks_to_sleep(survey, work);
}

static const char *say_lock(struct inquiry *inquiry, const char *lock)
{
    if (!lock)
        return "a lock";
    const char *name = say_text(inquiry, lock);
    return *name == '[' && g_str_has_suffix(name, "]")
               ? say(inquiry, "the %.*s", (int)strlen(name) - 2, name + 1)
               : say(inquiry, "a lock of the class %s", name);
}

static const char *say_holders_activity(const struct contention *contention)
{
    static const enum activity activities[] = {
        [HOLDER_RAN] = ACTIVITY_COMPUTING,           [HOLDER_WAS_RUNNABLE] = ACTIVITY_RUNNABLE,
        [HOLDER_SLEPT] = ACTIVITY_SLEEPING,          [HOLDER_WAITED_FOR_DISK] = ACTIVITY_DISK,
        [HOLDER_WAITED_FOR_LOCK] = ACTIVITY_LOCKING,
    };
    const struct site *work = contention->work.site;
    bool is_network = work && contention->activity == HOLDER_SLEPT && work->activity == ACTIVITY_SOCKET;
    return say_activity(is_network ? ACTIVITY_SOCKET : activities[contention->activity]);
}

static void say_holder(struct inquiry *inquiry, struct draft *draft, const struct contention *contention)
{
    const struct holder *holder = &contention->holder;
    const struct party *party = &holder->party;
    const struct site *work = contention->next ? NULL : contention->work.site;
    /* Where it spent the time says more than where it let go. */
    AUTO_PARTY at_work =
        work && places_stack_has(inquiry->survey->places, work->largest->sample->stack, party->place.frame)
            ? party_of_sites(inquiry->survey, &contention->work.site, 1)
            : (struct party){0};
    struct party shown = *party;
    shown.shown.stack = at_work.words ? at_work.shown.stack : party->shown.stack;
    draft_add_holder(draft, &shown);
    bool is_nameless = strcmp(holder->thread, draft->program->name) == 0 && !party->is_plural;
    draft_say(draft, " %s%s %s%s%s", is_nameless ? "Another thread of " : "", party->words,
              !contention->is_inferred ? "held it"
              : is_gil(contention)     ? "ran most"
                                       : "released it",
              party->is_plural ? " in turn" : "",
              say_place(inquiry, &(struct place){.frame = party->place.frame}, false));
    if (!contention->is_inferred && party->amount < 0.9 * contention->amount)
        draft_say(draft, " during %s of that", say_percent(inquiry, party->amount / contention->amount));
    if (contention->activity != HOLDER_ACTIVITY_NOT_KNOWN) {
        draft_say(draft, ", %s for %s of that", say_holders_activity(contention),
                  say_percent(inquiry, holder->activities[contention->activity] / party->amount));
        if (work && work->place.frame != party->place.frame)
            draft_say(draft, ",%s", say_place(inquiry, &work->place, false));
    } else if (work) {
        draft_say(draft, ", and spent %s %s%s", say_time(inquiry, contention->work.amount),
                  say_activity(work->activity),
                  work->place.frame == party->place.frame ? " there"
                                                          : say_place(inquiry, &work->place, false));
    }
    draft_say(draft, ".");
}

/* Tells of each holder in turn, and takes over the cost of the waits that it passes. */
static void say_chain(struct inquiry *inquiry, struct draft *draft, struct contention *first)
{
    const struct contention *links[MOST_LINKS];
    size_t count = 0;
    for (struct contention *link = first; link && link->holder.thread; link = link->next) {
        say_holder(inquiry, draft, link);
        draft->root_activity = link->activity;
        draft->root_work = link->work.site;
        links[count++] = link;
        if (!link->next || count == MOST_LINKS)
            return;
        for (size_t i = 0; i < count; i++) {
            if (links[i] == link->next) {
                draft_say(draft, " It waited there for %s, which closes a cycle: this may be a deadlock.",
                          say_lock(inquiry, link->next->lock));
                return;
            }
        }
        draft_say(draft, " It waited there for %s.",
                  link->next->lock ? say_lock(inquiry, link->next->lock) : "another lock");
        if (!link->next->is_told && link->next->amount < 1.5 * first->amount) {
            link->next->is_told = true;
            draft->cost_ns += link->next->amount;
        }
    }
}

static void add_contention(struct inquiry *inquiry, struct contention *contention, double least_load)
{
    struct site *const *sites = (struct site **)contention->sites->pdata;
    /* The largest, unless its frames are missing. */
    struct site *site = sites[!sites[0]->place.frame && contention->sites->len > 1];
    AUTO_PARTY all = party_of_sites(inquiry->survey, sites, contention->sites->len);
    if ((all.share > 0 && all.share < LEAST_SHARE) ||
        !inquiry_matters(inquiry, all.amount, all.share, least_load))
        return;
    AUTO_PARTY largest = party_of_sites(inquiry->survey, &site, 1);
    struct party shown = all;
    shown.shown.frame = largest.shown.frame;
    shown.shown.stack = largest.shown.stack;
    struct draft *draft = draft_add(inquiry, FINDING_LOCK, site->program, &shown);
    draft_add_sites(draft, sites, contention->sites->len);
    draft->is_gil = is_gil(contention);
    draft->is_held_by_waiters = is_held_by_waiters(contention);
    draft_say(draft, "%s waited %s for %s%s%s.", all.words, say_time_of(inquiry, &all),
              say_lock(inquiry, contention->lock),
              site->amount < 0.9 * all.amount && site->place.frame
                  ? say(inquiry, ", %s of it", say_percent(inquiry, site->amount / all.amount))
                  : "",
              say_place(inquiry, &site->place, false));
    contention->is_told = true;
    say_chain(inquiry, draft, contention);
    if (!contention->is_inferred && contention->lock && *contention->lock == '[')
        draft_set_evidence(draft, all.event, say_text(inquiry, contention->lock));
    else if (contention->holder.thread && !site->largest->actor->is_goroutines && contention->is_inferred &&
             !draft->is_gil)
        draft_set_evidence(draft, "wakeup", largest.shown.frame);
}

static bool is_awaited(const GPtrArray *contentions, const struct contention *contention)
{
    FOR_EACH(struct contention, other, contentions) {
        if (other != contention && other->next == contention)
            return true;
    }
    return false;
}

void rule_lock(struct inquiry *inquiry, const struct program *program, double least_load)
{
    const struct survey *survey = inquiry->survey;
    g_autoptr(GPtrArray) contentions = find_contentions(survey, program, least_load);
    FOR_EACH(struct contention, contention, contentions)
        follow_holder(survey, contentions, contention);
    /* The heads of chains go first, so that each tells of its whole chain. */
    for (int heads_only = 1; heads_only >= 0; heads_only--) {
        FOR_EACH(struct contention, contention, contentions) {
            if (!contention->is_told && !(heads_only && is_awaited(contentions, contention)) &&
                !is_queue_for_work(survey, contention))
                add_contention(inquiry, contention, least_load);
        }
    }
}
