/* What Java's types and the events are called. */
#include "tests/unit/checks.h"

#include <string.h>

#include "profile/model/java_name.h"
#include "profile/views/selection.h"

static void java_types_read_as_in_source(void **state G_GNUC_UNUSED)
{
    static const char *const classes[][2] = {
        {"java/util/Map$Entry", "java.util.Map$Entry"},
        {"[[I", "int[][]"},
        {"[La/B\xed\xa0\xbd\xed\xb8\x80;", "a.B\xf0\x9f\x98\x80[]"},
        {"a/B$$Lambda/0x7f", "a.B$$Lambda/0x7f"},
        {"[L", "[]"},
        {"", ""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(classes); i++) {
        g_autoptr(GString) name = g_string_new(NULL);
        java_append_class(name, classes[i][0], strlen(classes[i][0]));
        assert_string_equal(name->str, classes[i][1]);
    }
    g_autofree char *two = java_parameters("(I[Ljava/lang/String;)V"), *none = java_parameters("");
    assert_string_equal(two, "(int, java.lang.String[])");
    assert_string_equal(none, "");
}

static void events_have_titles_or_else_their_names(void **state G_GNUC_UNUSED)
{
    static const char *const titles[][2] = {
        {"offcpu", "Off-CPU time"},   {"inuse", "Memory in use"}, {"socket-read", "Socket reads"},
        {"uprobe:a:b", "uprobe:a:b"}, {"goroutine", "goroutine"},
    };
    AUTO(profile) profile = profile_create();
    for (size_t i = 0; i < G_N_ELEMENTS(titles); i++) {
        struct event event = event_describe(titles[i][0]);
        profile_add_event(profile, &event);
        struct selection selection;
        assert_true(selection_find(profile, event.name, &selection, NULL));
        assert_string_equal(selection.title, titles[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(java_types_read_as_in_source),
        cmocka_unit_test(events_have_titles_or_else_their_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
