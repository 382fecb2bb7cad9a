/* The columns of include/events.h that are names, which the compiler cannot check. */
#include "tests/unit/checks.h"

#include "export/palette.h"
#include "profile/model/event.h"

static void every_event_has_a_palette(void **state G_GNUC_UNUSED)
{
    size_t count;
    const struct event_kind *kinds = event_kinds(&count);
    for (size_t i = 0; i < count; i++)
        assert_non_null(palette_of_event(kinds[i].event.name));
}

static void every_part_is_a_recorded_event(void **state G_GNUC_UNUSED)
{
    size_t count;
    const struct event_kind *kinds = event_kinds(&count);
    for (size_t i = 0; i < count; i++) {
        assert_null(kinds[i].parts[G_N_ELEMENTS(kinds[i].parts) - 1]);
        for (const char *const *name = kinds[i].parts; *name; name++) {
            const struct event_kind *part = event_kind_find(*name);
            assert_true(part && part->origin == EVENT_RECORDED);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_event_has_a_palette),
        cmocka_unit_test(every_part_is_a_recorded_event),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
