/* Slow calls on timelines that are built here. Times are in microseconds. */
#include "tests/unit/checks.h"

#include "profile/model/slow_calls.h"
#include "profile/model/timeline.h"
#include "timing/call_parts.h"

#define US 1000LL
#define TID 11

struct scene {
    struct profile *profile;
    lane_id thread, other, pauses;
    int64_t now_us; /* the end of the thread's lane */
};

static label_set_id labels_of(struct profile *profile, const char *thread, const char *tid)
{
    label_set_id labels = profile_with_label(profile, 0, LABEL_PROCESS, "shop");
    labels = profile_with_label(profile, labels, LABEL_PID, "7");
    return profile_with_label(profile, profile_with_label(profile, labels, LABEL_THREAD, thread), LABEL_TID,
                              tid);
}

static struct scene make_scene(void)
{
    struct scene scene = {.profile = profile_create(), .now_us = 1000};
    struct timeline *timeline = profile_edit_timeline(scene.profile);
    scene.thread = timeline_add_lane(timeline, labels_of(scene.profile, "worker", G_STRINGIFY(TID)));
    scene.other = timeline_add_lane(timeline, labels_of(scene.profile, "auditor", "12"));
    scene.pauses = timeline_add_lane(timeline, labels_of(scene.profile, THREAD_OF_PAUSES, NULL));
    return scene;
}

static stack_id stack_of(const struct scene *scene, const char *name)
{
    frame_id frame = profile_add_named_frame(scene->profile, name, FRAME_NATIVE);
    return profile_add_stack(scene->profile, &frame, 1);
}

static void add(struct scene *scene, int64_t duration_us, struct slice slice)
{
    slice.start_unix_ns = scene->now_us * US;
    slice.duration_ns = duration_us * US;
    timeline_add_slice(profile_edit_timeline(scene->profile), scene->thread, slice);
    scene->now_us += duration_us;
}

static void add_run(struct scene *scene, int64_t duration_us, const char *sampled)
{
    if (sampled)
        timeline_add_tick(profile_edit_timeline(scene->profile), scene->thread,
                          (struct tick){scene->now_us * US + 1, stack_of(scene, sampled), 1});
    add(scene, duration_us, (struct slice){.state = SLICE_RUNNING});
}

static void add_wait(struct scene *scene, int64_t duration_us, const char *name, lane_id waker)
{
    add(scene, duration_us,
        (struct slice){.state = SLICE_INTERRUPTIBLE, .stack = stack_of(scene, name), .waker = waker});
}

static void add_pause(struct scene *scene, int64_t start_us, int64_t duration_us)
{
    timeline_add_slice(profile_edit_timeline(scene->profile), scene->pauses,
                       (struct slice){start_us * US, duration_us * US, .state = SLICE_PAUSE,
                                      .stack = stack_of(scene, "collection")});
}

/* Compares with "STATE [FRAME] [by WAKER] MICROSECONDS, ...", and ends the scene. */
static void assert_parts(struct scene *scene, int64_t start_us, int64_t end_us, const char *expected)
{
    AUTO(profile) profile = scene->profile;
    struct slow_call call = {profile_add_named_frame(profile, "serve", FRAME_NATIVE),
                             labels_of(profile, "worker", G_STRINGIFY(TID)), .start_unix_ns = start_us * US,
                             .duration_ns = (end_us - start_us) * US};
    slow_calls_add(profile, &call);
    call_parts_add(profile);
    g_autoptr(GHashTable) index = slow_calls_index_parts(profile);
    g_autoptr(GArray) parts = slow_call_parts(index, profile, &call);
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = 0; i < parts->len; i++) {
        const struct call_part *part = &g_array_index(parts, struct call_part, i);
        g_string_append_printf(text, "%s%s ", i ? ", " : "", call_state_name(part->state));
        for (size_t at = 0; at < part->stacks.sleeper.depth; at++)
            g_string_append_printf(
                text, "%s ",
                profile_string(profile, profile_frame(profile, part->stacks.sleeper.frames[at])->name));
        if (part->stacks.kind == WAKER_IS_THREAD)
            g_string_append_printf(text, "by %s ", part->stacks.waker_thread);
        g_string_append_printf(text, "%lld", (long long)part->duration_ns / US);
    }
    assert_string_equal(text->str, expected);
}

static void slices_are_cut_at_the_ends_of_the_call(G_GNUC_UNUSED void **state)
{
    struct scene scene = make_scene();
    add_run(&scene, 500, "before");
    add_wait(&scene, 9000, "post", scene.other);
    add(&scene, 700, (struct slice){.state = SLICE_THROTTLED, .stack = stack_of(&scene, "post")});
    add(&scene, 30, (struct slice){.state = SLICE_LOST});
    add_run(&scene, 800, "compute");
    assert_parts(&scene, 1400, scene.now_us - 700,
                 "blocked post by auditor 9000, throttled post 700, running compute 200, unknown 30");
}

static void a_pause_counts_only_for_a_wait_that_it_ends(G_GNUC_UNUSED void **state)
{
    struct scene scene = make_scene();
    add_pause(&scene, 2000, 3000);
    add_wait(&scene, 50000, "post", scene.other);
    add_pause(&scene, 52000, 3000);
    add_wait(&scene, 4100, "nap", INTERRUPT_WAKER);
    add_pause(&scene, 55200, 8000);
    add_wait(&scene, 8150, "allocate", scene.other);
    assert_parts(&scene, 1000, scene.now_us,
                 "blocked post by auditor 50000, paused collection 8000, blocked nap 4100, "
                 "blocked allocate by auditor 150");
}

/* The other thread was held too, then had to wait for a CPU, and woke this one after that much work. */
static void assert_handover(int64_t work_us, const char *expected)
{
    struct scene scene = make_scene();
    lane_id thread = scene.thread;
    lane_id vm =
        timeline_add_lane(profile_edit_timeline(scene.profile), labels_of(scene.profile, "VM Thread", "8"));
    add_pause(&scene, 1000, 40000);
    scene.thread = scene.other;
    add_wait(&scene, 45000, "held", vm);
    add(&scene, 20000 - work_us, (struct slice){.state = SLICE_RUNNABLE});
    add_run(&scene, work_us + 9000, NULL);
    scene.thread = thread;
    scene.now_us = 1000;
    add_wait(&scene, 65000, "allocate", scene.other);
    assert_parts(&scene, 1000, scene.now_us, expected);
}

static void a_pause_is_followed_through_those_who_pass_its_end_on(G_GNUC_UNUSED void **state)
{
    assert_handover(50, "paused collection 40000, blocked allocate by auditor 25000");
    assert_handover(10000, "blocked allocate by auditor 65000");
}

static void add_merged_waits(struct scene *scene, uint32_t count, int64_t each_us)
{
    add(scene, count * each_us,
        (struct slice){.state = SLICE_MERGED, .times.blocked_ns = count * each_us * US, .count = 3 * count});
}

static void merged_waits_go_to_those_of_like_length(G_GNUC_UNUSED void **state)
{
    struct scene scene = make_scene();
    add_wait(&scene, 9000, "sync", NO_WAKER);
    add_wait(&scene, 300, "query", NO_WAKER);
    add_merged_waits(&scene, 200, 200);
    add_wait(&scene, 100, "log", NO_WAKER);
    assert_parts(&scene, 1000, scene.now_us, "blocked query 30300, blocked log 10100, blocked sync 9000");

    scene = make_scene();
    add_wait(&scene, 9000, "sync", NO_WAKER);
    add_merged_waits(&scene, 200, 200);
    assert_parts(&scene, 1000, scene.now_us, "blocked " MARKER_MERGED " 40000, blocked sync 9000");
}

/* The call's slices are the shortest of all, and its ticks would merge with those around it. */
static void a_kept_call_outlasts_merging(G_GNUC_UNUSED void **state)
{
    struct scene scene = make_scene();
    int64_t start_us = 0, end_us = 0;
    for (int round = 0; round < 10000; round++) {
        bool is_within = round >= 1000 && round < 1020;
        start_us = round == 1000 ? scene.now_us : start_us;
        add_run(&scene, is_within ? 10 : 300, !is_within ? "other" : round % 4 ? "parse" : "format");
        add_wait(&scene, is_within ? 20 : 500, is_within ? "query" : "other", scene.other);
        end_us = is_within ? scene.now_us : end_us;
    }
    timeline_keep(scene.profile, &(struct kept_stretch){7, TID, {start_us * US, (end_us - start_us) * US}},
                  1);
    timeline_bound(profile_edit_timeline(scene.profile), 200, 100);
    size_t slices, ticks;
    timeline_slices(profile_timeline(scene.profile), scene.thread, &slices);
    timeline_ticks(profile_timeline(scene.profile), scene.thread, &ticks);
    assert_true(slices <= 200 && ticks <= 100);
    assert_parts(&scene, start_us, end_us,
                 "blocked query by auditor 400, running parse 150, running format 50");
}

static void a_call_with_no_lane_is_not_known(G_GNUC_UNUSED void **state)
{
    struct scene scene = make_scene();
    assert_parts(&scene, 1000, 3000, "unknown 2000");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slices_are_cut_at_the_ends_of_the_call),
        cmocka_unit_test(a_pause_counts_only_for_a_wait_that_it_ends),
        cmocka_unit_test(a_pause_is_followed_through_those_who_pass_its_end_on),
        cmocka_unit_test(merged_waits_go_to_those_of_like_length),
        cmocka_unit_test(a_kept_call_outlasts_merging),
        cmocka_unit_test(a_call_with_no_lane_is_not_known),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
