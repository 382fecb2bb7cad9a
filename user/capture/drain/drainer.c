#include "capture/drain/drainer.h"

#include "base/clock.h"
#include "base/lock.h"
#include "capture/kernel/skeleton.h"

#define YOUNGEST_WALKED_WAIT_NS (20 * NS_PER_MS)
#define YOUNGEST_WALKED_LAST_WAIT_NS NS_PER_MS

void drain_destroy(struct drain *drain)
{
    if (!drain)
        return;
    sleeper_scan_destroy(drain->sleepers);
    g_array_unref(drain->tallies);
    g_free(drain);
}

void drainer_init(struct drainer *drainer, const struct programs *programs, struct count_maps *count_maps,
                  size_t sleeper_bytes)
{
    *drainer =
        (struct drainer){.programs = programs, .count_maps = count_maps, .sleeper_bytes = sleeper_bytes};
    g_mutex_init(&drainer->lock);
}

void drainer_clear(struct drainer *drainer)
{
    g_queue_clear_full(&drainer->drains, (GDestroyNotify)drain_destroy);
    g_mutex_clear(&drainer->lock);
}

bool drainer_drain(struct drainer *drainer, enum drain_kind kind, GError **error)
{
    LOCK_FOR_SCOPE(&drainer->lock);
    struct capture_bpf *skeleton = drainer->count_maps->skeleton;
    volatile struct controls *controls = &skeleton->bss->controls;
    AUTO(drain) drain = g_new(struct drain, 1);
    *drain = (struct drain){.kind = kind, .tallies = g_array_new(FALSE, FALSE, sizeof(struct tally))};
    controls->is_last_scan = kind == DRAIN_LAST_WINDOW;
    if (kind == DRAIN_LAST_WINDOW && !programs_prepare(drainer->programs, 0, controls->events, error))
        return false;
    if (kind != DRAIN_COUNTS && controls->events & WAIT_EVENTS) {
        controls->youngest_walked_ns =
            kind == DRAIN_LAST_WINDOW ? YOUNGEST_WALKED_LAST_WAIT_NS : YOUNGEST_WALKED_WAIT_NS;
        if (!(drain->sleepers =
                  sleepers_scan(skeleton, skeleton->progs.scan_sleepers, drainer->sleeper_bytes, error)))
            return false;
    }
    if (kind == DRAIN_LAST_WINDOW) {
        uint64_t events = controls->events;
        controls->events = 0;
        /* Before the drain, or what ended in between would be in neither. */
        count_maps_abandon(drainer->count_maps, events, drain->tallies);
    }
    drain->time_ns = clock_monotonic_ns();
    if ((drain->sleepers && !sleepers_copy(drain->sleepers, error)) ||
        (kind != DRAIN_SLEEPERS && !count_maps_drain(drainer->count_maps, drain->tallies, error)))
        return false;
    g_queue_push_tail(&drainer->drains, g_steal_pointer(&drain));
    return true;
}

bool drainer_try_next(struct drainer *drainer, struct drain **drain)
{
    if (!g_mutex_trylock(&drainer->lock))
        return false;
    *drain = g_queue_pop_head(&drainer->drains);
    g_mutex_unlock(&drainer->lock);
    return true;
}

bool drainer_has_drains(struct drainer *drainer)
{
    LOCK_FOR_SCOPE(&drainer->lock);
    return drainer->drains.length > 0;
}
