/* Looks at a JVM's counters that fall inside a pause, which no live test can aim at. */
#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include "runtime/hotspot/memory/counted_pauses.h"
#include "runtime/hotspot/memory/probed_pauses.h"

#undef fail
#include <cmocka.h>

struct transcript {
    struct profile *profile;
    GString *text;
};

static void write_down(const struct reading *reading, void *data)
{
    const struct transcript *transcript = data;
    size_t depth;
    const frame_id *frames = profile_stack(transcript->profile, reading->stack, &depth);
    for (size_t i = 0; i < depth; i++)
        g_string_append_printf(
            transcript->text, "%s;",
            profile_string(transcript->profile, profile_frame(transcript->profile, frames[i])->name));
    g_string_append_printf(transcript->text, "%d,%d ", (int)reading->values[MEASURE_COUNT],
                           (int)reading->values[MEASURE_TIME]);
}

static void assert_look(struct counted_pauses *counted, struct probed_pauses *probed,
                        const struct counters *now, const char *expected)
{
    AUTO(profile) profile = profile_create();
    g_autoptr(GString) text = g_string_new(NULL);
    struct reading_request request = {
        .profile = profile, .take = write_down, .data = &(struct transcript){profile, text}};
    if (counted)
        counted_pauses_read(counted, now, &request);
    else
        probed_pauses_check(probed, now, &request);
    assert_string_equal(text->str, expected);
}

static void a_collection_is_given_once_and_whole_wherever_looks_fall(void **state G_GNUC_UNUSED)
{
    struct counted_pauses pauses = {0};
    struct counters now = {.safepoints = 1, .collectors[0].name = "young"};
    assert_look(&pauses, NULL, &now, "");
    now.reaching_ns = 5;
    now.collectors[0].is_running = true;
    assert_look(&pauses, NULL, &now, "[time to safepoint];0,5 ");
    assert_look(&pauses, NULL, &now, "");
    now.collectors[0] = (struct collector_counts){"young", .count = 1, .time_ns = 900, .last_ns = 900};
    g_strlcpy(now.last_cause, "full eden", sizeof(now.last_cause));
    assert_look(&pauses, NULL, &now, "");
    now.stopped_ns = 1000;
    assert_look(&pauses, NULL, &now, "young;full eden;1,900 [outside collections];0,100 ");
    assert_look(&pauses, NULL, &now, "");
}

static void only_the_latest_collection_has_a_cause(void **state G_GNUC_UNUSED)
{
    struct counted_pauses pauses = {0};
    struct counters now = {
        .safepoints = 5,
        .stopped_ns = 1000,
        .collectors = {{"young", .count = 3, .time_ns = 600, .last_start_ns = 90, .last_ns = 100},
                       {"full", .count = 1, .time_ns = 300, .last_start_ns = 50, .last_ns = 300}},
        .last_cause = "full eden",
    };
    assert_look(&pauses, NULL, &now,
                "full;[cause not known];1,300 young;full eden;1,100 young;[cause not known];2,500 "
                "[outside collections];0,100 ");
    assert_look(&pauses, NULL, &now, "[outside collections];1,0 ");
}

static void a_collector_that_counts_concurrent_work_is_not_believed(void **state G_GNUC_UNUSED)
{
    struct counted_pauses pauses = {0};
    struct counters now = {
        .safepoints = 3,
        .stopped_ns = 70,
        .collectors[1] = {"Shenandoah full", COLLECTOR_MIXES, .count = 9, .time_ns = 5000}};
    assert_look(&pauses, NULL, &now, "[kind not known];2,70 ");
}

static void pauses_that_no_probe_saw_are_made_up_once(void **state G_GNUC_UNUSED)
{
    struct probed_pauses pauses = {0};
    struct counters now = {.safepoints = 4, .stopped_ns = 300};
    assert_look(NULL, &pauses, &now, "");
    assert_look(NULL, &pauses, &now, "[kind not known];3,300 ");
    assert_look(NULL, &pauses, &now, "");
}

static void ignore(const struct reading *reading G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
}

static void a_pause_whose_probe_was_held_up_over_a_look_is_not_made_up(void **state G_GNUC_UNUSED)
{
    AUTO(profile) profile = profile_create();
    for (int under_way = 0; under_way <= 1; under_way++) {
        struct probed_pauses pauses = {0};
        struct counters now = {.safepoints = 1};
        assert_look(NULL, &pauses, &now, "");
        struct jvm_pause late = {.start_ns = pauses.looked_ns + 1, .reaching_ns = 5, .stopped_ns = 70};
        probed_pauses_add(&pauses, &late, "ThreadDump", &now,
                          &(struct reading_request){.profile = profile, .take = ignore});
        now = (struct counters){.safepoints = 1 + under_way, .reaching_ns = 5, .stopped_ns = 70};
        assert_look(NULL, &pauses, &now, "");
        assert_look(NULL, &pauses, &now, "");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_collection_is_given_once_and_whole_wherever_looks_fall),
        cmocka_unit_test(only_the_latest_collection_has_a_cause),
        cmocka_unit_test(a_collector_that_counts_concurrent_work_is_not_believed),
        cmocka_unit_test(pauses_that_no_probe_saw_are_made_up_once),
        cmocka_unit_test(a_pause_whose_probe_was_held_up_over_a_look_is_not_made_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
