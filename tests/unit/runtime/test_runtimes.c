/* The table of runtimes against a host that keeps one layout, with processes that exist only as reports. */
#include "tests/unit/checks.h"

#include <errno.h>

#include "include/stack_word.h"
#include "runtime/runtimes.h"
#include "tests/unit/notices.h"

enum {
    PID = 5000001, /* above the kernel's limit, so that /proc knows nothing of it */
    ID = 77,
};

struct host {
    struct runtime_host base;
    struct runtimes *runtimes;
    struct process *process;
    struct profile *profile;
    unsigned requests[WALKERS];
    unsigned loaded_files;
    int failure; /* of storing a layout */
    unsigned stores;
    bool has_layout;
    struct code_layout layout;
};

static struct object_file *load_file(const struct runtime_host *host, struct process *process G_GNUC_UNUSED,
                                     const struct mapping *mapping G_GNUC_UNUSED)
{
    ((struct host *)host)->loaded_files++;
    return NULL;
}

static void request_walker(const struct runtime_host *host, enum walker walker)
{
    ((struct host *)host)->requests[walker]++;
}

static int publish(const struct runtime_host *base, const char *map, const void *key, size_t key_size,
                   const void *value, size_t value_size)
{
    struct host *host = (struct host *)base;
    assert_string_equal(map, "layouts");
    assert_int_equal(key_size, sizeof(uint64_t));
    if (!value) {
        bool was_there = host->has_layout && *(const uint64_t *)key == ID;
        host->has_layout &= !was_there;
        return was_there ? 0 : ENOENT;
    }
    assert_int_equal(*(const uint64_t *)key, ID);
    assert_int_equal(value_size, sizeof(host->layout));
    host->stores++;
    if (host->failure)
        return host->failure;
    host->has_layout = true;
    host->layout = *(const struct code_layout *)value;
    return 0;
}

static const struct interpreter_layout *find_interpreter(const struct runtime_host *host G_GNUC_UNUSED,
                                                         struct process *process G_GNUC_UNUSED,
                                                         const struct mapping *mapping G_GNUC_UNUSED,
                                                         bool may_load G_GNUC_UNUSED)
{
    return NULL;
}

static int set_up(void **state)
{
    struct host *host = *state = g_new0(struct host, 1);
    host->base = (struct runtime_host){
        .processes = process_table_create(&(struct process_table_options){.watch_all = true}),
        .continuous = true,
        .load_file = load_file,
        .find_interpreter = find_interpreter,
        .request_walker = request_walker,
        .publish = publish,
    };
    host->runtimes = runtimes_create(&host->base);
    host->process = process_table_exec(host->base.processes, PID, 1);
    host->profile = profile_create();
    return 0;
}

static int tear_down(void **state)
{
    g_autofree struct host *host = *state;
    runtimes_destroy(host->runtimes);
    process_table_destroy(host->base.processes);
    profile_destroy(host->profile);
    return 0;
}

static void map(struct host *host, const char *path, uint64_t start)
{
    struct mapping_report report = {
        .start = start, .end = start + 0x1000, .time_ns = 2, .file = {1, g_str_hash(path), path}};
    process_table_map(host->base.processes, PID, &report);
    runtimes_note_mapping(host->runtimes, host->process, &report);
}

static enum generated_code meet_generated_code(struct host *host)
{
    const struct code_layout *layout = runtimes_layout(host->runtimes, host->process, ID);
    assert_int_equal(layout->walker, WALKER_NATIVE);
    return layout->generated;
}

static frame_id stand_in(struct host *host)
{
    return runtimes_stand_in(host->runtimes, host->process,
                             &(struct generated_frame){0x9000, 3, NAME_UNKNOWN}, host->profile);
}

static void unclaimed_code_is_walked_by_frame_pointer_until_its_process_is_forgotten(void **state)
{
    struct host *host = *state;
    map(host, "/no/dotnet", 0x1000);
    assert_int_equal(meet_generated_code(host), GENERATED_HAS_FRAME_POINTER);
    assert_int_equal(meet_generated_code(host), GENERATED_HAS_FRAME_POINTER);
    assert_int_equal(host->stores, 1);
    assert_int_equal(host->layout.generated, GENERATED_HAS_FRAME_POINTER);
    stand_in(host);
    map(host, "/no/addon.so", 0x3000);
    assert_true(host->has_layout);
    assert_int_equal(host->requests[WALKER_HOTSPOT] + host->loaded_files, 0);
    runtimes_forget_process(host->runtimes, host->process);
    assert_false(host->has_layout);
}

static void a_runtime_that_is_loaded_later_claims_the_code(void **state)
{
    struct host *host = *state;
    assert_int_equal(meet_generated_code(host), GENERATED_HAS_FRAME_POINTER);
    stand_in(host);
    map(host, "/no/libjvm.so", 0x1000);
    assert_false(host->has_layout);
    assert_int_equal(host->requests[WALKER_HOTSPOT], 1);
    assert_int_equal(host->loaded_files, 1);
    /* This JVM cannot be read. */
    assert_int_equal(meet_generated_code(host), GENERATED_ENDS_WALK);
    assert_true(host->has_layout);
    assert_int_equal(host->layout.generated, GENERATED_ENDS_WALK);
    assert_true(runtimes_next_look_ns(host->runtimes) < INT64_MAX);
}

static void a_layout_that_finds_no_room_is_tried_again_and_reported_once(void **state)
{
    struct host *host = *state;
    host->failure = E2BIG;
    struct notices notices = notices_catch();
    meet_generated_code(host);
    meet_generated_code(host);
    g_autofree char *said = notices_release(notices);
    assert_non_null(strstr(said, "too many processes"));
    assert_ptr_equal(strchr(said, '\n'), strrchr(said, '\n'));
    host->failure = 0;
    meet_generated_code(host);
    assert_true(host->has_layout);
    assert_int_equal(host->stores, 3);
}

static void words_that_cannot_be_named_each_leave_a_frame(void **state)
{
    struct host *host = *state;
    const __u64 words[] = {word_make(WORD_HOTSPOT_FIRST, 1), word_make(WORD_KINDS, 1)};
    const enum frame_runtime owners[] = {RUNTIME_JVM, RUNTIME_NATIVE};
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(frame_id));
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(
            runtimes_name_words(host->runtimes, host->process, words + i, 2 - i, host->profile, frames), 1);
        assert_int_equal(frames->len, i + 1);
        const struct frame *frame = profile_frame(host->profile, g_array_index(frames, frame_id, i));
        assert_string_equal(profile_string(host->profile, frame->name), NAME_UNKNOWN);
        assert_int_equal(frame->runtime, owners[i]);
    }
}

static void a_stand_in_outlives_its_process_and_ends_as_a_plain_frame(void **state)
{
    struct host *host = *state;
    const struct frame *frame = profile_frame(host->profile, stand_in(host));
    assert_true(frame->perf_map && !frame->line);
    runtimes_forget_process(host->runtimes, host->process);
    assert_true(runtimes_has_stand_ins(host->runtimes));
    assert_true(runtimes_next_look_ns(host->runtimes) == INT64_MAX);
    host->profile = runtimes_name_profile(host->runtimes, host->profile);
    assert_int_equal(profile_frame_count(host->profile), 1);
    frame = profile_frame(host->profile, 0);
    assert_int_equal(frame->perf_map, 0);
    assert_int_equal(frame->address, 0x9000);
    assert_false(runtimes_has_stand_ins(host->runtimes));
}

static void every_row_has_the_functions_that_go_together(void **state G_GNUC_UNUSED)
{
    for (enum runtime_row row = 0; row < RUNTIME_ROWS; row++) {
        const struct runtime *runtime = runtime_table[row];
        assert_int_equal(runtime->late_naming != NULL, row == RUNTIME_ROWS - 1);
        /* The interpreters come first, and then the rows with walkers, in the walkers' order. */
        int walker = (int)row - HEAP_INTERPRETERS + 1;
        bool is_engines = walker >= (int)ENGINE_WALKER(HEAP_INTERPRETERS) && walker < WALKERS;
        assert_int_equal(runtime->interpreter != NULL, walker < 1 || is_engines);
        assert_int_equal(runtime->walker, walker >= 1 && walker < WALKERS ? walker : WALKER_NATIVE);
        if (runtime->interpreter)
            assert_true(runtime->interpreter->open && runtime->interpreter->name_frame);
        if (runtime->walker != WALKER_NATIVE)
            assert_true(runtime->recognise && runtime->read_layout && (is_engines || runtime->name_words));
        if (runtime->recognise || runtime->late_naming)
            assert_true(runtime->create && runtime->destroy && runtime->attach && runtime->detach);
    }
}

#define WITH_HOST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_HOST(unclaimed_code_is_walked_by_frame_pointer_until_its_process_is_forgotten),
        WITH_HOST(a_runtime_that_is_loaded_later_claims_the_code),
        WITH_HOST(a_layout_that_finds_no_room_is_tried_again_and_reported_once),
        WITH_HOST(words_that_cannot_be_named_each_leave_a_frame),
        WITH_HOST(a_stand_in_outlives_its_process_and_ends_as_a_plain_frame),
        cmocka_unit_test(every_row_has_the_functions_that_go_together),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
