/* Perf maps: the dialects of their names, and files that grow, tear and are rewritten. */
#include "tests/unit/checks.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "runtime/perf_map/names.h"
#include "runtime/perf_map/perf_map.h"
#include "tests/unit/notices.h"

static char *frames_text(const struct profile *profile, const GArray *frames)
{
    static const char *const runtimes[] = {[RUNTIME_JVM] = " java",
                                           [RUNTIME_PYTHON] = " python",
                                           [RUNTIME_V8] = " v8",
                                           [RUNTIME_DOTNET] = " dotnet",
                                           [RUNTIME_GENERATED] = ""};
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < frames->len; i++) {
        const struct frame *frame = profile_frame(profile, g_array_index(frames, frame_id, i));
        g_string_append(text, profile_string(profile, frame->name));
        if (frame->signature)
            g_string_append_printf(text, "|%s", profile_string(profile, frame->signature));
        if (frame->file)
            g_string_append_printf(text, "|%s:%u", profile_string(profile, frame->file), frame->line);
        g_string_append_printf(text, "%s%s%s", runtimes[frame->runtime],
                               frame->kind == FRAME_INTERPRETED ? " interpreted" : "",
                               frame->flags & FRAME_INLINED ? " in " : "");
    }
    return g_string_free(text, FALSE);
}

static void test_dialects(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"double Spin.f(int, java.lang.String[])", "Spin.f|(int, java.lang.String[]) java"},
        {"void Shop$$Lambda$14/0x0000000800c01000.run()", "Shop$$Lambda.run|() java"},
        {"StubRoutines (1)", "StubRoutines (1) java"},
        {"I2C/C2I adapters(0xbb)", "I2C/C2I adapters(0xbb) java"},
        {"Ljava/util/HashMap;::get", "java.util.HashMap.get java"},
        {"java.util.HashMap::get(HashMap.java:556)", "java.util.HashMap.get|HashMap.java:556 java"},
        {"LA;::a(I)V->Lp/B;::<init>->LC;::c", "C.c java in p.B.<init> java in A.a|(int) java"},
        {"LB;::inner in LA;::outer", "B.inner java in A.outer java"},
        {"java/util/Map.get(Ljava/lang/Object;)La/b_c;_very-hot_fsd",
         "java.util.Map.get|(java.lang.Object) java"},
        {"Spin.f([I)[J_warm", "Spin.f|(int[]) java"},
        {"instance bool [System.Runtime] A.B`1[T]::Has(char&,int32)[Tier1]",
         "A.B`1[T]::Has|(char&,int32) dotnet"},
        {"stub<1> AllocateTemporaryEntryPoints<PRECODE_FIXUP>",
         "stub<1> AllocateTemporaryEntryPoints<PRECODE_FIXUP> dotnet"},
        {"JS:*get size /my app/a.js:12:7", "get size|/my app/a.js:12 v8"},
        {"LazyCompile:~Domain.exit domain.js:284", "Domain.exit|domain.js:284 v8 interpreted"},
        {"JS:^ node:internal/timers:5:1", "<anonymous> timers:5|node:internal/timers:5 v8"},
        {"RegExp:a->b in c", "RegExp:a->b in c v8"},
        {"generated_1", "generated_1"},
        {"py::Cart.add:<frozen shop>", "py::Cart.add|<frozen shop>:0 python interpreted"},
    };
    AUTO(profile) profile = profile_create();
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(frame_id));
        perf_map_add_frames(profile, cases[i][0], frames);
        g_autofree char *text = frames_text(profile, frames);
        assert_string_equal(text, cases[i][1]);
    }
}

static int remove_map(void **state)
{
    g_autofree char *path = g_steal_pointer(state);
    unlink(path);
    return 0;
}

static int choose_map(void **state)
{
    *state = g_strdup_printf("/tmp/perf-%d.map", getpid());
    unlink(*state);
    return 0;
}

static void write_map(const char *path, int flags, const char *text)
{
    AUTO_FD fd = open(path, O_WRONLY | O_CREAT | flags, 0600);
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
}

static void assert_text(const char *text, const char *expected)
{
    assert_string_equal(text ? text : "", expected);
}

static void assert_name(struct perf_map *map, uint64_t address, const char *expected)
{
    perf_map_want(map, address, clock_monotonic_ns());
    perf_map_refresh(map);
    perf_map_end_round(map);
    assert_text(perf_map_first_name(map, address), expected);
}

static void test_an_address_has_the_name_of_its_time(void **state)
{
    AUTO(perf_map) map = perf_map_create(getpid(), false, NULL);
    int64_t long_ago_ns = clock_monotonic_ns() - NS_PER_S;
    perf_map_want(map, 0x1000, long_ago_ns);
    assert_false(perf_map_look(map));
    write_map(*state, O_APPEND, "1000 10 never_sampled\n1000 10 first\n");
    assert_false(perf_map_look(map));
    write_map(*state, O_APPEND, "1000 10 first\n");
    int64_t first_ns = clock_monotonic_ns();
    assert_false(perf_map_look(map));

    /* One is told of only after the next line, and one runs just before its own. */
    perf_map_want(map, 0x1001, long_ago_ns);
    perf_map_want(map, 0x1002, clock_monotonic_ns());
    write_map(*state, O_APPEND, "1000 10 second\n");
    assert_true(perf_map_look(map));
    assert_text(perf_map_first_name(map, 0x1001), "first");
    assert_text(perf_map_first_name(map, 0x1002), "second");
    assert_null(perf_map_later_name(map, 0x1000, first_ns));
    int64_t second_ns = clock_monotonic_ns();
    assert_text(perf_map_later_name(map, 0x1000, second_ns), "second");

    assert_false(perf_map_look(map));
    write_map(*state, O_TRUNC, "1000 10 third\n");
    assert_true(perf_map_look(map));
    assert_text(perf_map_first_name(map, 0x1000), "first");
    assert_text(perf_map_later_name(map, 0x1000, second_ns), "second");
    assert_text(perf_map_later_name(map, 0x1000, clock_monotonic_ns()), "third");
    perf_map_end_round(map);
    assert_text(perf_map_first_name(map, 0x1000), "third");
}

static void test_code_is_named_by_the_nearest_dump(void **state)
{
    write_map(*state, O_TRUNC, "1000 10 old\n");
    AUTO(perf_map) map = perf_map_create(getpid(), true, NULL);
    int64_t start_ns = clock_monotonic_ns();
    perf_map_want(map, 0x1000, start_ns - NS_PER_S);
    perf_map_look(map);
    g_usleep(300000);
    perf_map_want(map, 0x1001, clock_monotonic_ns() - 50 * NS_PER_MS);
    perf_map_look(map);
    write_map(*state, O_TRUNC, "1000 10 new\n");
    assert_true(perf_map_look(map));
    assert_text(perf_map_first_name(map, 0x1000), "old");
    assert_text(perf_map_first_name(map, 0x1001), "new");
}

static void test_a_map_that_appears_grows_and_is_rewritten(void **state)
{
    AUTO(perf_map) map = perf_map_create(getpid(), false, NULL);
    assert_name(map, 0x1000, "");
    assert_false(perf_map_found(map));

    write_map(*state, O_APPEND,
              "0x1000 0x100 first\r\n20AG 10 bad\nFFFFFFFFFFFFFFFE 100 wraps\n stray\n2000 10 to");
    assert_name(map, 0x1000, "first");
    assert_name(map, 0x10ff, "first");
    assert_name(map, 0x1100, "");
    assert_name(map, 0x2000, "");
    assert_name(map, UINT64_MAX, "");
    assert_true(perf_map_found(map));

    write_map(*state, O_APPEND, "rn\n10F0 20 later\n");
    assert_name(map, 0x2000, "torn");
    assert_name(map, 0x10ff, "later");
    assert_name(map, 0x10f1, "later");
    assert_name(map, 0x1001, "first");

    g_autofree char *filler = g_strnfill(300000, '7');
    g_autofree char *rewritten = g_strdup_printf("1000 10 again\n%s 1000 10 tail\n3000 10 last\n", filler);
    write_map(*state, O_TRUNC, rewritten);
    assert_name(map, 0x1000, "again");
    assert_name(map, 0x3000, "last");
    assert_name(map, 0x2000, "torn");
}

static void test_lines_of_an_earlier_process_are_never_used(void **state)
{
    write_map(*state, O_APPEND, "1000 10 earlier\n");
    assert_int_equal(utimensat(AT_FDCWD, *state, (struct timespec[2]){{.tv_sec = 1}, {.tv_sec = 1}}, 0), 0);
    AUTO(perf_map) map = perf_map_create(getpid(), false, NULL);
    struct notices notices = notices_catch();
    assert_name(map, 0x1000, "");
    assert_name(map, 0x1001, "");
    g_autofree char *text = notices_release(notices);
    g_autofree char *expected =
        g_strdup_printf("hearth: %s of process %d is not read, because it is older than the process\n",
                        (char *)*state, getpid());
    assert_string_equal(text, expected);

    write_map(*state, O_APPEND, "2000 10 own\n");
    assert_name(map, 0x2000, "own");
    assert_name(map, 0x1002, "");
}

/* Lines overlap at random over many blocks, and addresses are wanted both before and after their lines. */
static void test_the_last_line_that_covers_an_address_wins(void **state)
{
    enum {
        SPAN = 200000,
        ROUNDS = 8,
        LINES = 6000,
        WANTED = 5000
    };
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    g_autofree int *owner = g_new0(int, SPAN + 100);
    AUTO(perf_map) map = perf_map_create(getpid(), false, NULL);
    for (int round = 0, line = 1; round < ROUNDS; round++) {
        g_autoptr(GString) text = g_string_new(NULL);
        for (int i = 0; i < LINES; i++, line++) {
            int start = (line * 9 + g_rand_int_range(random, 0, 3000)) % SPAN;
            int size = g_rand_int_range(random, 1, 20);
            g_string_append_printf(text, "%x %x f%d\n", start, size, line);
            while (size-- > 0)
                owner[start + size] = line;
        }
        write_map(*state, O_APPEND, text->str);
        int wanted[WANTED];
        for (int i = 0; i < WANTED; i++)
            perf_map_want(map, wanted[i] = g_rand_int_range(random, 0, SPAN),
                          i % 2 ? 0 : clock_monotonic_ns());
        perf_map_refresh(map);
        perf_map_end_round(map);
        for (int i = 0; i < WANTED; i++) {
            const char *found = perf_map_first_name(map, wanted[i]);
            assert_int_equal(found ? g_ascii_strtoll(found + 1, NULL, 10) : 0, owner[wanted[i]]);
        }
    }
}

static void test_a_name_that_finds_no_room_leaves_no_older_one(void **state)
{
    struct memory_pool pool = {.limit_bytes = 2000};
    struct perf_map *map = perf_map_create(getpid(), false, &pool);
    write_map(*state, O_APPEND, "1000 10 short\n");
    perf_map_want(map, 0x1000, clock_monotonic_ns());
    perf_map_refresh(map);
    assert_text(perf_map_first_name(map, 0x1000), "short");
    g_autofree char *name = g_strnfill(3000, 'x'), *line = g_strdup_printf("1000 10 %s\n", name);
    write_map(*state, O_APPEND, line);
    perf_map_refresh(map);
    assert_null(perf_map_first_name(map, 0x1000));
    assert_true(pool.shortages > 0 && pool.used_bytes <= pool.limit_bytes);

    perf_map_end_round(map);
    pool.limit_bytes = 8000;
    perf_map_want(map, 0x1000, clock_monotonic_ns());
    perf_map_refresh(map);
    assert_text(perf_map_first_name(map, 0x1000), name);
    perf_map_destroy(map);
    assert_int_equal(pool.used_bytes, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_dialects),
        cmocka_unit_test_setup_teardown(test_an_address_has_the_name_of_its_time, choose_map, remove_map),
        cmocka_unit_test_setup_teardown(test_code_is_named_by_the_nearest_dump, choose_map, remove_map),
        cmocka_unit_test_setup_teardown(test_a_map_that_appears_grows_and_is_rewritten, choose_map,
                                        remove_map),
        cmocka_unit_test_setup_teardown(test_lines_of_an_earlier_process_are_never_used, choose_map,
                                        remove_map),
        cmocka_unit_test_setup_teardown(test_the_last_line_that_covers_an_address_wins, choose_map,
                                        remove_map),
        cmocka_unit_test_setup_teardown(test_a_name_that_finds_no_room_leaves_no_older_one, choose_map,
                                        remove_map),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
