#include "agent/time_slices.h"

#include "base/clock.h"
#include "base/notice.h"

/* Each slice of waits costs two scans of all threads. */
#define LONGEST_ROUND_NS (2500 * NS_PER_MS)

struct schedule {
    unsigned parts;
    bool is_on;
    bool has_had_slice; /* in the open window */
    int64_t switch_ns;  /* when it is next switched */
    int64_t round_start_ns;
    int64_t on_before_window_ns;
    double scale; /* of the window that has ended */
};

struct time_slices {
    struct switchboard *switchboard;
    int64_t window_start_ns, round_ns;
    bool has_failed;
    size_t count;
    struct schedule schedules[MAX_CIRCUITS];
};

struct time_slices *time_slices_create(struct switchboard *switchboard)
{
    struct time_slices *slices = g_new(struct time_slices, 1);
    *slices = (struct time_slices){.switchboard = switchboard,
                                   .window_start_ns = clock_monotonic_ns(),
                                   .count = switchboard_circuit_count(switchboard)};
    for (size_t i = 0; i < slices->count; i++)
        slices->schedules[i] = (struct schedule){
            .parts = 1, .is_on = true, .on_before_window_ns = switchboard_on_ns(switchboard, i)};
    return slices;
}

void time_slices_destroy(struct time_slices *slices)
{
    g_free(slices);
}

void time_slices_set_parts(struct time_slices *slices, size_t circuit, unsigned parts)
{
    slices->schedules[circuit].parts = parts;
    switchboard_note_parts(slices->switchboard, circuit, parts);
}

unsigned time_slices_parts(const struct time_slices *slices, size_t circuit)
{
    return slices->schedules[circuit].parts;
}

/* One that fails to come on is tried again in its next round, and the scale makes up for it. */
static void switch_circuit(struct time_slices *slices, size_t circuit, bool on)
{
    g_autoptr(GError) error = NULL;
    slices->schedules[circuit].is_on = on;
    if (switchboard_set_on(slices->switchboard, circuit, on, &error))
        return;
    if (!slices->has_failed)
        notice("%s", error->message);
    slices->has_failed = true;
}

static void plan_round(const struct time_slices *slices, struct schedule *schedule, int64_t start_ns)
{
    schedule->round_start_ns = start_ns;
    schedule->switch_ns =
        start_ns + slices->round_ns / schedule->parts * g_random_int_range(0, (int)schedule->parts);
}

void time_slices_begin_window(struct time_slices *slices, int64_t start_ns, int64_t end_ns)
{
    int64_t rounds = (end_ns - start_ns + LONGEST_ROUND_NS - 1) / LONGEST_ROUND_NS;
    slices->round_ns = (end_ns - start_ns + rounds - 1) / rounds;
    for (size_t i = 0; i < slices->count; i++) {
        struct schedule *schedule = &slices->schedules[i];
        switch_circuit(slices, i, schedule->parts == 1);
        /* A dear circuit's weight is fixed, so a window that ends early must not wait for more of it. */
        schedule->has_had_slice =
            schedule->parts == 1 || switchboard_circuit(slices->switchboard, i)->is_dear;
        if (schedule->parts == 1)
            schedule->switch_ns = INT64_MAX;
        else
            plan_round(slices, schedule, start_ns);
    }
}

int64_t time_slices_deadline_ns(const struct time_slices *slices)
{
    int64_t deadline_ns = INT64_MAX;
    for (size_t i = 0; i < slices->count; i++)
        deadline_ns = MIN(deadline_ns, slices->schedules[i].switch_ns);
    return deadline_ns;
}

/* A slice that begins late still has its full length. */
void time_slices_tick(struct time_slices *slices)
{
    for (size_t i = 0; i < slices->count; i++) {
        struct schedule *schedule = &slices->schedules[i];
        if (clock_monotonic_ns() < schedule->switch_ns)
            continue;
        switch_circuit(slices, i, !schedule->is_on);
        if (schedule->is_on) {
            schedule->switch_ns = clock_monotonic_ns() + slices->round_ns / schedule->parts;
        } else {
            schedule->has_had_slice = true;
            plan_round(slices, schedule, schedule->round_start_ns + slices->round_ns);
        }
    }
}

bool time_slices_let_window_end(const struct time_slices *slices)
{
    for (size_t i = 0; i < slices->count; i++) {
        if (!slices->schedules[i].has_had_slice)
            return false;
    }
    return true;
}

char **time_slices_missing_events(const struct time_slices *slices)
{
    g_autoptr(GStrvBuilder) events = g_strv_builder_new();
    for (size_t i = 0; i < slices->count; i++) {
        if (!slices->schedules[i].has_had_slice)
            g_strv_builder_addv(events, (const char **)switchboard_circuit(slices->switchboard, i)->events);
    }
    return g_strv_builder_end(events);
}

void time_slices_end_window(struct time_slices *slices)
{
    int64_t now_ns = clock_monotonic_ns();
    for (size_t i = 0; i < slices->count; i++) {
        struct schedule *schedule = &slices->schedules[i];
        if (schedule->parts > 1)
            switch_circuit(slices, i, false);
        int64_t all_on_ns = switchboard_on_ns(slices->switchboard, i);
        int64_t on_ns = all_on_ns - schedule->on_before_window_ns;
        schedule->on_before_window_ns = all_on_ns;
        schedule->scale =
            schedule->parts > 1 && on_ns > 0 ? (double)(now_ns - slices->window_start_ns) / (double)on_ns : 1;
    }
    slices->window_start_ns = now_ns;
}

void time_slices_scale(const struct time_slices *slices, struct profile *window)
{
    for (size_t i = 0; i < slices->count; i++) {
        event_id id;
        for (const char *const *name = switchboard_circuit(slices->switchboard, i)->events; *name; name++) {
            if (slices->schedules[i].parts > 1 && !event_has_trait(*name, EVENT_IS_LEVEL) &&
                profile_find_event(window, *name, &id))
                profile_extrapolate(window, id, slices->schedules[i].scale);
        }
    }
}
