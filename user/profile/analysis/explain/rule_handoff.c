/* A request that waits for another thread's work, at a future, a queue or a pipe. The wait is followed
 * through its wakers, and its cost goes to what the last of them was doing. */
#include "profile/analysis/explain/holders.h"
#include "profile/analysis/explain/rules.h"

#define MOST_SITES 8
#define MOST_STEPS 4
#define NEVER_THE_CAUSE                                                                                      \
    (ACTIVITY_BIT(IDLE) | ACTIVITY_BIT(RUNNABLE) | ACTIVITY_BIT(THROTTLED) | ACTIVITY_BIT(STOPPED) |         \
     ACTIVITY_BIT(PARKED))

/* Whether the frames show a request, as opposed to a worker that waits for one. */
static bool is_surely_held_up(const struct site *site)
{
    return site->place.signs & (SIGN_REQUEST | SIGN_RESULT);
}

/* Threads often share a name, and are then told apart by the outermost of their own functions; or 0. */
static string_id first_function(const struct survey *survey, const struct holds *holds,
                                const struct holder *holder)
{
    struct hold longest = {0};
    for (guint i = 0; i < holds->all->len; i++) {
        const struct hold *hold = &g_array_index(holds->all, struct hold, i);
        if (hold->frame == holder->party.place.frame && hold->amount > longest.amount)
            longest = *hold;
    }
    size_t depth = longest.frames.depth;
    g_autofree frame_id *own = g_new(frame_id, depth + 1);
    size_t count = own_frames(survey->profile, longest.frames.frames, depth, own, depth);
    const struct frame *first = count ? profile_frame(survey->profile, own[count - 1]) : NULL;
    return first && code_owner_of(survey->profile, first) != OWNER_KERNEL ? first->name : 0;
}

/* What the thread that ends the site's waits spends most time on. `waker` is cleared and set. */
static struct work find_wakers_work(const struct survey *survey, const struct site *site, struct party *waker)
{
    __attribute__((cleanup(holds_clear))) struct holds holds = holds_create();
    holds_add_site(&holds, survey, site);
    struct holder holder = holder_choose(&holds, survey, NULL);
    party_clear(waker);
    *waker = holder.party;
    if (!holder.program || waker->amount < site->amount / 2)
        return (struct work){0};
    string_id function = first_function(survey, &holds, &holder);
    struct work work = holder_work(survey, &holder, function, ACTIVITIES_OF_TIME & ~NEVER_THE_CAUSE);
    struct work wait = holder_work(survey, &holder, function, ACTIVITY_BIT(PARKED));
    return wait.amount > work.amount && wait.site != site && is_surely_held_up(wait.site) ? wait : work;
}

static struct site *find_root(const struct survey *survey, const struct site *site, struct party *waker)
{
    double least_ns = MIN(site->amount, survey->duration_ns) / 2;
    for (int step = 0; step < MOST_STEPS; step++) {
        struct work work = find_wakers_work(survey, site, waker);
        if (!work.site || work.amount < least_ns)
            return NULL;
        if (work.site->activity != ACTIVITY_PARKED)
            return work.site;
        site = work.site;
    }
    return NULL;
}

/* By itself the root's sleep or read could be idle. That a request waits for it shows that it is not. */
static struct draft *add_root(struct inquiry *inquiry, struct site *root)
{
    if (root->activity != ACTIVITY_SLEEPING && root->activity != ACTIVITY_SOCKET)
        return NULL;
    AUTO_PARTY party = party_of_sites(inquiry->survey, &root, 1);
    struct draft *draft =
        draft_add(inquiry, root->activity == ACTIVITY_SLEEPING ? FINDING_SLEEP : FINDING_NETWORK,
                  root->program, &party);
    draft_add_sites(draft, &root, 1);
    draft_say(draft, "%s spent %s %s%s.", party.words, say_time_of(inquiry, &party),
              say_activity(root->activity), say_place(inquiry, &root->place, false));
    return draft;
}

static bool may_be_held_up(const struct site *site)
{
    const struct place *place = &site->place;
    return place->owner == OWNER_APPLICATION &&
           (place->is_in_request || place->words & (WORD_OF_ASKING | WORD_OF_HANDING_OVER));
}

/* A long poll or a stream waits within its request too, but only once; or in Go, at a select. */
static bool is_held_up_often(const struct survey *survey, const struct site *site)
{
    if (!site->largest->actor->is_goroutines)
        return is_surely_held_up(site) && site_is_repeated(site);
    const char *reason = profile_label(survey->profile, site->largest->sample->labels, "wait_reason");
    return site->place.signs & SIGN_REQUEST && reason && !g_str_has_prefix(reason, "select");
}

/* With no root this is only a symptom, and goes after all causes. But it is no all-clear. */
static void add_rootless(struct inquiry *inquiry, struct site *site, const struct party *party)
{
    struct draft *draft = draft_add(inquiry, FINDING_SLEEP, site->program, party);
    draft_add_sites(draft, &site, 1);
    draft->cost_ns = party->share;
    draft_say(draft, "%s waited %s for another thread or process%s.", party->words,
              say_time_of(inquiry, party), say_place(inquiry, &site->place, false));
}

void rule_handoff(struct inquiry *inquiry, const struct program *program, double least_load)
{
    g_autoptr(GPtrArray) sites = program_sites(program, ACTIVITY_BIT(PARKED));
    g_autoptr(GHashTable) extended = g_hash_table_new(NULL, NULL);
    int looked_at = 0;
    FOR_EACH(struct site, site, sites) {
        if (looked_at == MOST_SITES || survey_load(inquiry->survey, site->amount) < least_load)
            return;
        if ((!is_surely_held_up(site) && !may_be_held_up(site)) || site->place.signs & SIGN_FRAMES_MISSING ||
            inquiry_draft_of(inquiry, site))
            continue;
        looked_at++;
        AUTO_PARTY waker = {0};
        struct site *root = find_root(inquiry->survey, site, &waker);
        struct draft *draft = root ? inquiry_draft_of(inquiry, root) : NULL;
        if (root && !draft && (is_surely_held_up(site) || site->place.words & WORD_OF_HANDING_OVER))
            draft = add_root(inquiry, root);
        AUTO_PARTY party = party_of_sites(inquiry->survey, &site, 1);
        if (!draft) {
            if (party.share >= least_load && is_held_up_often(inquiry->survey, site))
                add_rootless(inquiry, site, &party);
            continue;
        }
        draft->cost_ns += party.amount;
        if (g_hash_table_add(extended, draft))
            draft_say(draft, " %s waited %s for that%s.", party.words, say_time_of(inquiry, &party),
                      say_place(inquiry, &site->place, false));
    }
}
