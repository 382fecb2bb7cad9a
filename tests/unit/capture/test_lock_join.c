/* Each moment of a wait goes to the thread that held the lock then, or to nobody. */
#include "tests/unit/checks.h"

#include <glib.h>

#include "capture/assemble/lock_join.h"
#include "profile/model/lock_wait.h"

enum {
    LOCK = 7
};

struct scene {
    struct profile *profile;
    struct lock_join *join;
};

static int begin_scene(void **state)
{
    struct scene *scene = *state = g_new(struct scene, 1);
    scene->profile = profile_create();
    struct event event = event_describe(EVENT_NAME_LOCK);
    profile_add_event(scene->profile, &event);
    scene->join = lock_join_create(scene->profile);
    return 0;
}

static int end_scene(void **state)
{
    struct scene *scene = *state;
    lock_join_destroy(scene->join);
    profile_destroy(scene->profile);
    g_free(scene);
    return 0;
}

static stack_id stack_of(struct scene *scene, const char *name)
{
    frame_id frame = profile_add_named_frame(scene->profile, name, FRAME_NATIVE);
    return profile_add_stack(scene->profile, &frame, 1);
}

static void hold(struct scene *scene, const char *thread, struct hold_span span)
{
    span.key = LOCK;
    span.weight = span.weight ? span.weight : WEIGHT_SURE;
    lock_join_add_hold(scene->join, &span,
                       (struct lock_holder){stack_of(scene, thread), {.of[ACTIVITY_ASLEEP] = 1}}, NULL);
}

static bool wait_in(struct scene *scene, const char *function, struct waited_lock wait)
{
    wait.key = LOCK;
    struct sample sample = {.stack = stack_of(scene, function),
                            .values = {1, (int64_t)(wait.to_ns - wait.from_ns)}};
    return lock_join_add_sample(scene->join, lock_join_add_wait(scene->join, &wait), &sample);
}

static void wait_for(struct scene *scene, uint64_t from_ns, uint64_t to_ns, bool was_released,
                     const char *owner)
{
    struct waited_lock wait = {.from_ns = from_ns,
                               .to_ns = to_ns,
                               .sighting.kind = LOCK_MUTEX,
                               .was_released = was_released,
                               .owner.stack = owner ? stack_of(scene, owner) : 0};
    assert_true(wait_in(scene, "post", wait));
}

static void end_window(struct scene *scene)
{
    lock_join_end_window(scene->join);
    profile_add_window(scene->profile, (struct window){profile_window_count(scene->profile), 1});
}

/* `thread` is NULL for the time that has no holder. */
static int64_t charged_to(struct scene *scene, const char *thread, window_id window)
{
    int64_t time_ns = 0;
    size_t count;
    const struct sample *samples = profile_samples(scene->profile, &count);
    for (size_t i = 0; i < count; i++) {
        struct lock_wait wait = lock_wait_take_apart(scene->profile, &samples[i]);
        assert_string_equal(wait.lock, "[mutex]");
        if (samples[i].window == window && g_strcmp0(wait.holder_thread, thread) == 0)
            time_ns += samples[i].values[MEASURE_TIME];
    }
    return time_ns;
}

static void a_convoy_of_hundreds_goes_to_its_holder_in_few_samples(void **state)
{
    struct scene *scene = *state;
    const uint64_t waiters = 300, held_ns = 100000;
    hold(scene, "auditor", (struct hold_span){.end_ns = held_ns});
    for (uint64_t i = 0; i < waiters; i++) {
        g_autofree char *name = g_strdup_printf("poster %d", (int)i);
        wait_for(scene, 0, held_ns + i, true, NULL);
        hold(scene, name,
             (struct hold_span){
                 .previous_ns = held_ns + i, .start_ns = held_ns + i, .end_ns = held_ns + i + 1});
    }
    end_window(scene);
    size_t count;
    profile_samples(scene->profile, &count);
    assert_true(count <= waiters);
    assert_in_range(charged_to(scene, "auditor", 0), waiters * (held_ns - 1), waiters * held_ns);
    assert_int_equal(profile_total(scene->profile, 0, MEASURE_TIME),
                     waiters * held_ns + waiters * (waiters - 1) / 2);
    assert_int_equal(profile_total(scene->profile, 0, MEASURE_COUNT), waiters);
}

static void a_later_release_names_the_holder_in_earlier_windows(void **state)
{
    struct scene *scene = *state;
    hold(scene, "reviewer", (struct hold_span){.end_ns = 256});
    wait_for(scene, 0, 1024, false, "owner");
    end_window(scene);
    end_window(scene);
    hold(scene, "auditor", (struct hold_span){.previous_ns = 256, .start_ns = 256, .end_ns = 3000});
    end_window(scene);
    lock_join_finish(scene->join);
    assert_int_equal(charged_to(scene, "reviewer", 0), 256);
    assert_int_equal(charged_to(scene, "auditor", 0), 768);
}

static void a_wait_that_timed_out_is_not_put_on_a_later_holder(void **state)
{
    struct scene *scene = *state;
    wait_for(scene, 0, 100, false, NULL);
    wait_for(scene, 100, 300, false, "owner");
    hold(scene, "auditor", (struct hold_span){.start_ns = 500, .end_ns = 600});
    wait_for(scene, 700, 750, false, NULL);
    end_window(scene);
    lock_join_finish(scene->join);
    assert_int_equal(charged_to(scene, "auditor", 0), 0);
    assert_int_equal(charged_to(scene, "owner", 0), 200);
    assert_int_equal(charged_to(scene, NULL, 0), 150);
}

static void holds_that_were_passed_over_go_by_the_sampled_ones_and_never_to_a_sure_one(void **state)
{
    struct scene *scene = *state;
    hold(scene, "sure", (struct hold_span){.end_ns = 1000000});
    hold(scene, "one", (struct hold_span){0, 2000000, 2000000, 2000010, 30ULL * WEIGHT_OF_ONE});
    hold(scene, "three", (struct hold_span){0, 3000000, 3000000, 3000030, 30ULL * WEIGHT_OF_ONE});
    for (uint64_t i = 0; i < 4000; i++)
        wait_for(scene, 1000000 + 1000 * i, 1001000 + 1000 * i, true, NULL);
    end_window(scene);
    assert_int_equal(charged_to(scene, "one", 0) + charged_to(scene, "three", 0), 4000000);
    assert_in_range(charged_to(scene, "three", 0), 2850000, 3150000);
}

static void a_late_waiter_gets_what_the_holder_did_after_it_came(void **state)
{
    struct scene *scene = *state;
    struct activity_history history = {.since_ns = 5000000, .activity = ACTIVITY_RUNNING};
    lock_join_add_hold(scene->join, &(struct hold_span){LOCK, .end_ns = 9000000, .weight = WEIGHT_SURE},
                       (struct lock_holder){stack_of(scene, "auditor"), {.of[ACTIVITY_ASLEEP] = 1}},
                       &history);
    wait_in(
        scene, "post",
        (struct waited_lock){
            .from_ns = 6000000, .to_ns = 9000000, .first_asleep_ns = 6000000, .sighting.kind = LOCK_MUTEX});
    end_window(scene);
    size_t count;
    const struct sample *samples = profile_samples(scene->profile, &count);
    assert_int_equal(count, 1);
    assert_int_equal(lock_wait_take_apart(scene->profile, samples).activity, HOLDER_RAN);
}

static void a_doubtful_futex_is_judged_by_its_frames(void **state)
{
    struct waited_lock wait = {.to_ns = 1, .sighting.kind = LOCK_POSSIBLE};
    assert_true(wait_in(*state, "pthread_rwlock_rdlock", wait));
    assert_true(wait_in(*state, "<std::sys::sync::mutex::futex::Mutex>::lock_contended", wait));
    assert_false(wait_in(*state, "pthread_barrier_wait", wait));
    assert_false(wait_in(*state, "[libc.so.6]", wait));
}

static void activity_is_cut_at_the_start_of_the_hold(void **state G_GNUC_UNUSED)
{
    /* It idled for 9,000 ticks, ran for 500, waited for a disk for 200, and has run for 100. */
    const uint64_t tick_ns = 1 << ACTIVITY_TICK_SHIFT;
    struct activity_history history = {
        .since_ns = 9700 * tick_ns,
        .activity = ACTIVITY_RUNNING,
        .ticks = {[ACTIVITY_RUNNING] = 500, [ACTIVITY_ASLEEP] = 9000, [ACTIVITY_DISK] = 200},
        .checkpoints =
            {
                [9] = {{[ACTIVITY_ASLEEP] = 9000}, 9000 << ACTIVITY_BITS | ACTIVITY_ASLEEP},
                [5] = {{[ACTIVITY_RUNNING] = 500, [ACTIVITY_ASLEEP] = 9000},
                       500 << ACTIVITY_BITS | ACTIVITY_RUNNING},
            },
    };
    struct activity_shares shares = activity_between(&history, 9400 * tick_ns, 9800 * tick_ns, true);
    assert_true(shares.of[ACTIVITY_RUNNING] == 0.5F && shares.of[ACTIVITY_DISK] == 0.5F);
    shares = activity_between(&history, 8200 * tick_ns, 9800 * tick_ns, false);
    assert_true(shares.of[ACTIVITY_ASLEEP] == 0.5F && shares.of[ACTIVITY_DISK] == 0.125F);
    shares = activity_between(&history, 8200 * tick_ns, 9800 * tick_ns, true);
    assert_true(shares.asleep_before == 0.5F && shares.of[ACTIVITY_ASLEEP] == 0);
}

static void a_thread_has_not_held_a_lock_while_it_waited_for_it(void **state G_GNUC_UNUSED)
{
    const uint64_t tick_ns = 1 << ACTIVITY_TICK_SHIFT;
    struct activity_history history = {
        .since_ns = 750 * tick_ns,
        .ticks[ACTIVITY_LOCK] = 750,
        .checkpoints[0] = {{[ACTIVITY_LOCK] = 750}, 750 << ACTIVITY_BITS | ACTIVITY_LOCK},
    };
    assert_true(activity_between(&history, 0, 1000 * tick_ns, false).of[ACTIVITY_LOCK] == 0.75F);
    history.last_waited_for_it = true;
    struct activity_shares shares = activity_between(&history, 0, 1000 * tick_ns, false);
    assert_true(shares.asleep_before == 0.75F && shares.of[ACTIVITY_LOCK] == 0);
}

static void nor_while_it_slept_before_that_wait(void **state G_GNUC_UNUSED)
{
    const uint64_t tick_ns = 1 << ACTIVITY_TICK_SHIFT;
    struct activity_history history = {
        .since_ns = 1750 * tick_ns,
        .last_waited_for_it = true,
        .ticks = {[ACTIVITY_ASLEEP] = 1250, [ACTIVITY_LOCK] = 500},
        .checkpoints[9] = {{[ACTIVITY_ASLEEP] = 1250}, 1250 << ACTIVITY_BITS | ACTIVITY_ASLEEP},
    };
    struct activity_shares shares = activity_between(&history, 1000 * tick_ns, 2000 * tick_ns, false);
    assert_true(shares.asleep_before == 0.75F && shares.of[ACTIVITY_ASLEEP] == 0);
}

#define SCENE(test) cmocka_unit_test_setup_teardown(test, begin_scene, end_scene)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE(a_convoy_of_hundreds_goes_to_its_holder_in_few_samples),
        SCENE(a_later_release_names_the_holder_in_earlier_windows),
        SCENE(a_wait_that_timed_out_is_not_put_on_a_later_holder),
        SCENE(holds_that_were_passed_over_go_by_the_sampled_ones_and_never_to_a_sure_one),
        SCENE(a_late_waiter_gets_what_the_holder_did_after_it_came),
        SCENE(a_doubtful_futex_is_judged_by_its_frames),
        cmocka_unit_test(a_thread_has_not_held_a_lock_while_it_waited_for_it),
        cmocka_unit_test(nor_while_it_slept_before_that_wait),
        cmocka_unit_test(activity_is_cut_at_the_start_of_the_hold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
