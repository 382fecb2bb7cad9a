#include "profile/analysis/explain/holders.h"

#include <string.h>

/* Less work than this under a frame does not show that it held anything for long. */
#define LEAST_HOLDING_LOAD 0.05
#define NEGLIGIBLE_LOAD 0.002
#define PASSED_ON_WEIGHT 0.01

struct holds holds_create(void)
{
    return (struct holds){g_array_new(FALSE, FALSE, sizeof(struct hold)), g_string_chunk_new(256)};
}

void holds_clear(struct holds *holds)
{
    g_array_unref(holds->all);
    g_string_chunk_free(holds->names);
}

static void add_hold(struct holds *holds, const struct survey *survey, struct hold hold)
{
    hold.thread = g_string_chunk_insert_const(holds->names, hold.thread);
    hold.frame = place_of_frames(survey->places, hold.frames).frame;
    g_array_append_val(holds->all, hold);
}

static void add_wakers(struct holds *holds, const struct survey *survey, const struct site *woken,
                       uint32_t signs)
{
    FOR_EACH_ENTRY(entry, woken) {
        struct wakeup wakeup = wakeup_take_apart(survey->profile, entry->sample->stack);
        if (wakeup.kind == WAKER_IS_THREAD &&
            (!signs || place_of_frames(survey->places, wakeup.waker).signs & signs))
            add_hold(holds, survey,
                     (struct hold){wakeup.waker_thread, survey_program(survey, wakeup.waker_process),
                                   wakeup.waker, .activity = HOLDER_ACTIVITY_NOT_KNOWN,
                                   .amount = entry->amount});
    }
}

void holds_add_site(struct holds *holds, const struct survey *survey, const struct site *site)
{
    if (site->activity != ACTIVITY_LOCK_WAIT) {
        const struct site *woken = survey_site(survey, site->program, ACTIVITY_WOKEN, &site->place);
        if (woken)
            add_wakers(holds, survey, woken, 0);
        return;
    }
    /* Only a file's lock may be held by any program. */
    const struct program *program =
        site->lock && g_str_has_prefix(site->lock, "[file lock") ? NULL : site->program;
    FOR_EACH_ENTRY(entry, site) {
        struct lock_wait wait = lock_wait_take_apart(survey->profile, entry->sample);
        /* A thread lets go of the GIL before it waits for anything. */
        bool had_let_go = site->place.signs & SIGN_GIL && wait.activity == HOLDER_WAITED_FOR_LOCK;
        if (wait.holder_thread && !had_let_go)
            add_hold(holds, survey,
                     (struct hold){wait.holder_thread, program, wait.holder, .activity = wait.activity,
                                   .amount = entry->amount});
    }
}

void holds_add_go_unlocks(struct holds *holds, const struct survey *survey, const struct program *program)
{
    FOR_EACH(struct site, site, program->sites) {
        if (site->activity == ACTIVITY_WOKEN)
            add_wakers(holds, survey, site, SIGN_GO_UNLOCK);
    }
}

void holds_add_running(struct holds *holds, const struct survey *survey, const struct program *program)
{
    FOR_EACH(struct site, site, program->sites) {
        for (const struct entry *entry = site->entries; entry && ACTIVITIES_ON_CPU & 1U << site->activity;
             entry = entry->next)
            add_hold(holds, survey,
                     (struct hold){entry->actor->name, program,
                                   places_frames(survey->places, entry->sample->stack),
                                   .activity = HOLDER_ACTIVITY_NOT_KNOWN, .amount = entry->amount});
    }
}

static const struct hold *holds_end(const struct holds *holds)
{
    return holds->all->len ? &g_array_index(holds->all, struct hold, holds->all->len) : NULL;
}

#define FOR_EACH_HOLD(hold, holds)                                                                           \
    for (const struct hold *hold = (holds)->all->len ? (struct hold *)(holds)->all->data : NULL;             \
         hold != holds_end(holds); hold++)

/* A large profile has thousands of such sites, and they are not searched for each lock. */
static bool is_negligible(const struct survey *survey, const struct site *site)
{
    return survey_load(survey, site->amount) < NEGLIGIBLE_LOAD;
}

/* Each stack counts for the innermost of the holds' frames that it has. */
static string_id busiest_frame(const struct holds *holds, const struct survey *survey,
                               const struct program *program)
{
    g_autoptr(GHashTable) frames = g_hash_table_new(NULL, NULL);
    FOR_EACH_HOLD(hold, holds)
        g_hash_table_add(frames, GUINT_TO_POINTER(hold->frame));
    AUTO(ballot) work = ballot_create();
    FOR_EACH(struct site, site, program->sites) {
        if (is_negligible(survey, site))
            break;
        for (const struct entry *entry = site->entries; entry && WORK_WHILE_HOLDING & 1U << site->activity;
             entry = entry->next) {
            struct frame_span span = places_frames(survey->places, entry->sample->stack);
            while (span.depth--) {
                string_id name = profile_frame(survey->profile, span.frames[span.depth])->name;
                if (name && g_hash_table_contains(frames, GUINT_TO_POINTER(name))) {
                    ballot_add(work, &name, sizeof(name), entry->amount);
                    break;
                }
            }
        }
    }
    double time_ns;
    const string_id *frame = ballot_winner(work, NULL, &time_ns);
    return frame && survey_load(survey, time_ns) >= LEAST_HOLDING_LOAD ? *frame : 0;
}

static bool is_waiters_frame(const GPtrArray *waiters, string_id frame)
{
    FOR_EACH(struct site, site, waiters) {
        if (site->place.frame == frame)
            return true;
    }
    return false;
}

static string_id choose_frame(const struct holds *holds, const struct survey *survey,
                              const GPtrArray *waiters)
{
    string_id frame = waiters ? busiest_frame(holds, survey, ((struct site *)waiters->pdata[0])->program) : 0;
    if (frame)
        return frame;
    AUTO(ballot) frames = ballot_create();
    FOR_EACH_HOLD(hold, holds)
        ballot_add_text(frames, profile_string(survey->profile, hold->frame),
                        hold->amount *
                            (waiters && is_waiters_frame(waiters, hold->frame) ? PASSED_ON_WEIGHT : 1));
    profile_find_string(survey->profile, ballot_winner(frames, NULL, NULL), &frame);
    return frame;
}

struct holder holder_choose(const struct holds *holds, const struct survey *survey, const GPtrArray *waiters)
{
    struct holder holder = {0};
    if (!holds->all->len)
        return holder;
    string_id frame = choose_frame(holds, survey, waiters);
    AUTO(ballot) threads = ballot_create();
    FOR_EACH_HOLD(hold, holds) {
        holder.all_holders_ns += hold->amount;
        if (hold->frame == frame)
            ballot_add(threads, hold->thread, strlen(hold->thread), hold->amount);
    }
    holder.thread = g_string_chunk_insert_const(holds->names, ballot_winner(threads, NULL, NULL));
    FOR_EACH_HOLD(hold, holds)
        holder.program =
            hold->frame == frame && hold->thread == holder.thread ? hold->program : holder.program;
    AUTO(crowd) crowd = crowd_create(survey, holder.program);
    FOR_EACH_HOLD(hold, holds) {
        if (hold->frame != frame)
            continue;
        crowd_add_named(crowd, hold->thread, hold->frames, hold->amount);
        holder.activities[hold->activity] += hold->amount;
    }
    holder.party = crowd_party(crowd);
    return holder;
}

double holder_time_at(const struct survey *survey, const struct holder *holder, const struct site *site,
                      string_id frame)
{
    double time_ns = 0;
    FOR_EACH_ENTRY(entry, site) {
        /* A goroutine is known only by its frames, as is a waker whose thread an earlier release did not
         * name. */
        bool is_nameless = entry->actor->is_goroutines ||
                           (holder->program && strcmp(holder->thread, holder->program->name) == 0);
        bool is_of_pool = (is_nameless && frame) || is_same_pool(entry->actor->name, holder->thread);
        if (is_of_pool && (!frame || places_stack_has(survey->places, entry->sample->stack, frame)))
            time_ns += entry->amount;
    }
    return time_ns;
}

struct work holder_work(const struct survey *survey, const struct holder *holder, string_id frame,
                        uint32_t activities)
{
    struct work work = {0};
    FOR_EACH(struct program, program, survey->programs) {
        /* Threads of many programs share a name, so there it takes a frame to tell them apart. */
        if (holder->program ? program != holder->program : !frame)
            continue;
        FOR_EACH(struct site, site, program->sites) {
            if (site->amount <= work.amount || is_negligible(survey, site))
                break;
            double time_ns =
                activities & 1U << site->activity ? holder_time_at(survey, holder, site, frame) : 0;
            work = time_ns > work.amount ? (struct work){site, time_ns} : work;
        }
    }
    return work;
}
