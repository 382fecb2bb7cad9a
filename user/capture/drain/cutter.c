#include "capture/drain/cutter.h"

#include "base/clock.h"
#include "base/lock.h"
#include "capture/load/skeleton.h"

#define YOUNGEST_WALKED_WAIT_NS (20 * NS_PER_MS)
#define YOUNGEST_WALKED_LAST_WAIT_NS NS_PER_MS

void cut_destroy(struct cut *cut)
{
    if (!cut)
        return;
    sleeper_scan_destroy(cut->sleepers);
    g_array_unref(cut->tallies);
    g_free(cut);
}

void cutter_init(struct cutter *cutter, const struct programs *programs, struct count_maps *count_maps)
{
    *cutter = (struct cutter){.programs = programs, .count_maps = count_maps};
    g_mutex_init(&cutter->lock);
}

void cutter_clear(struct cutter *cutter)
{
    g_queue_clear_full(&cutter->cuts, (GDestroyNotify)cut_destroy);
    g_mutex_clear(&cutter->lock);
}

bool cutter_cut(struct cutter *cutter, enum cut_kind kind, GError **error)
{
    LOCK_FOR_SCOPE(&cutter->lock);
    struct capture_bpf *skeleton = cutter->count_maps->skeleton;
    volatile struct controls *controls = &skeleton->bss->controls;
    AUTO(cut) cut = g_new(struct cut, 1);
    *cut = (struct cut){.kind = kind, .tallies = g_array_new(FALSE, FALSE, sizeof(struct tally))};
    controls->is_last_scan = kind == CUT_LAST_WINDOW;
    if (kind == CUT_LAST_WINDOW && !programs_prepare(cutter->programs, 0, controls->events, error))
        return false;
    if (kind != CUT_COUNTS && controls->events & WAIT_EVENTS) {
        controls->youngest_walked_ns =
            kind == CUT_LAST_WINDOW ? YOUNGEST_WALKED_LAST_WAIT_NS : YOUNGEST_WALKED_WAIT_NS;
        if (!(cut->sleepers = sleepers_scan(skeleton, error)))
            return false;
    }
    if (kind == CUT_LAST_WINDOW) {
        uint64_t events = controls->events;
        controls->events = 0;
        /* Before the drain, or what ended in between would be in neither. */
        count_maps_abandon(cutter->count_maps, events, cut->tallies);
    }
    cut->time_ns = clock_monotonic_ns();
    if ((cut->sleepers && !sleepers_copy(cut->sleepers, error)) ||
        (kind != CUT_SLEEPERS && !count_maps_drain(cutter->count_maps, cut->tallies, error)))
        return false;
    g_queue_push_tail(&cutter->cuts, g_steal_pointer(&cut));
    return true;
}

struct cut *cutter_next(struct cutter *cutter)
{
    LOCK_FOR_SCOPE(&cutter->lock);
    return g_queue_pop_head(&cutter->cuts);
}

bool cutter_has_cuts(struct cutter *cutter)
{
    LOCK_FOR_SCOPE(&cutter->lock);
    return cutter->cuts.length > 0;
}
