/* A JVM's memory may hold anything. These read this process's own as if it were a JVM's. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/hotspot/code/scopes.h"
#include "runtime/hotspot/fields.h"
#include "runtime/hotspot/layout.h"
#include "runtime/hotspot/method.h"
#include "runtime/hotspot/threads.h"

#undef fail
#include <cmocka.h>

static void reads_stop_at_an_unmapped_page(void **state G_GNUC_UNUSED)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), text[8];
    AUTO(process_memory) memory = process_memory_open(getpid(), NULL);
    munmap(pages + page, page);
    uint64_t last = (uint64_t)(pages + page - 4);

    memset(pages, 'x', page);
    assert_int_equal(process_memory_read_some(memory, last, text, sizeof text), 4);
    assert_false(process_memory_read(memory, last, text, sizeof text));
    assert_false(process_memory_read_string(memory, last, text, sizeof text));
    assert_false(process_memory_read(memory, VM_ABSENT + last, text, 1));
    pages[page - 1] = '\0';
    assert_true(process_memory_read_string(memory, last, text, sizeof text));
    assert_string_equal(text, "xxx");
    munmap(pages, page);
}

static void a_view_reads_a_page_once_and_stops_where_the_memory_does(void **state G_GNUC_UNUSED)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), text[8];
    AUTO(process_memory) memory = process_memory_open(getpid(), NULL);
    struct process_memory *view = process_memory_view(memory);
    munmap(pages + page, page);
    uint64_t start = (uint64_t)pages;
    assert_int_equal(process_memory_read_some(view, start + page - 4, text, sizeof text), 4);
    assert_false(process_memory_read(view, start + page, text, 1));

    memset(pages, 'a', page);
    assert_true(process_memory_read(view, start, text, 1));
    memset(pages, 'b', page);
    assert_true(process_memory_read(view, start + 99, text + 1, 1));
    process_memory_destroy(view);
    assert_true(process_memory_read(memory, start + 99, text + 2, 1));
    assert_memory_equal(text, "aab", 3);
    munmap(pages, page);
}

static uint32_t decode(const char *bytes, size_t size, unsigned version, bool *failed)
{
    struct reader stream = reader_over(bytes, size);
    uint32_t value = vm_stream_integer(&stream, version);
    *failed = stream.failed;
    return value;
}

static void streams_exclude_zero_from_jdk_20(void **state G_GNUC_UNUSED)
{
    bool failed;
    assert_int_equal(decode("\xbf", 1, 17, &failed), 191);
    assert_int_equal(decode("\xbf", 1, 21, &failed), 190);
    assert_int_equal(decode("\xc1\x02", 2, 17, &failed), 193 + 2 * 64);
    assert_int_equal(decode("\xc1\x02", 2, 21, &failed), 192 + 64);
    assert_false(failed);
    decode("\xc1", 1, 17, &failed);
    assert_true(failed);
    decode("", 1, 21, &failed);
    assert_true(failed);
}

enum {
    ARENA_WORDS = 512,
    ROUNDS = 60
};

/* Small numbers and pointers back into the arena, so that chains go on, and often in circles. */
static void fill_arena(GRand *random, uint64_t *arena)
{
    for (size_t i = 0; i < ARENA_WORDS; i++) {
        uint64_t pointer = (uint64_t)&arena[g_rand_int_range(random, 0, ARENA_WORDS / 2)];
        arena[i] = g_rand_int_range(random, 0, 4) ? pointer : (uint64_t)g_rand_int_range(random, 0, 200);
    }
}

static void fill_schema(GRand *random, struct vm_schema *schema, const uint64_t *arena)
{
    uint64_t *members = (uint64_t *)schema;
    for (size_t i = 0; i < sizeof *schema / sizeof *members; i++)
        members[i] = 8 * (uint64_t)g_rand_int_range(random, 0, 8);
    schema->method.body_size = 64;
    schema->klass.thread = schema->klass.string = schema->thread.list = (uint64_t)arena;
}

static void read_scopes_of_garbage(GRand *random, const struct vm *vm, uint64_t start)
{
    enum {
        RECORDS = 200,
        CODE_BYTES = 8 * ARENA_WORDS
    };
    g_autofree struct nmethod *nmethod = g_malloc(sizeof *nmethod + RECORDS * sizeof(struct pc_record));
    *nmethod =
        (struct nmethod){.code = start, .code_bytes = CODE_BYTES, .scopes = start, .record_count = RECORDS};
    for (int i = 0; i < RECORDS; i++)
        nmethod->records[i] = (struct pc_record){i * CODE_BYTES / RECORDS + g_rand_int_range(random, -30, 30),
                                                 g_rand_int_range(random, 0, CODE_BYTES)};
    for (uint64_t pc = start - 1; pc < start + CODE_BYTES + 500; pc += 499) {
        struct scopes scopes;
        if (scopes_running(vm, nmethod, pc, &scopes))
            assert_in_range(scopes.count, 0, MAX_SCOPES);
        if (scopes_calling(vm, nmethod, pc, &scopes))
            assert_in_range(scopes.count, 0, MAX_SCOPES);
    }
}

static void garbage_is_survived(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(4);
    g_autofree uint64_t *arena = g_new(uint64_t, ARENA_WORDS);
    AUTO(process_memory) memory = process_memory_open(getpid(), NULL);
    unsigned methods_read = 0;
    for (int round = 0; round < ROUNDS; round++) {
        struct vm vm = {.memory = memory, .version = round % 2 ? 17 : 25};
        struct jvm_layout layout = {0};
        uint64_t start = (uint64_t)arena;
        fill_arena(random, arena);
        fill_schema(random, &vm.schema, arena);

        uint32_t fingerprint = 0;
        method_fingerprint(&vm, &layout, start, &fingerprint);
        AUTO(method) method = method_read(&vm, &layout, start, fingerprint);
        methods_read += method != NULL;
        assert_null(method_read(&vm, &layout, start, fingerprint + 1));

        read_scopes_of_garbage(random, &vm, start);
        assert_int_equal(field_offset(&vm, start, "name"), 0);
        struct threads *threads = threads_create(&vm, &layout);
        assert_false(threads_read_name(threads, 1, &(struct name_reading){0}));
        threads_destroy(threads);
        assert_false(layout_build(&vm, &layout, NULL));
    }
    assert_true(methods_read > 0);
}

static void tables_that_cannot_be_read_name_what_is_missing(void **state G_GNUC_UNUSED)
{
    AUTO(process_memory) memory = process_memory_open(getpid(), NULL);
    AUTO(vm_tables) tables = vm_tables_read(memory, &(struct vm_table_symbols){0});
    g_autoptr(GError) error = NULL;
    assert_false(vm_bind(&(struct vm){.memory = memory}, tables, &error));
    assert_string_equal(error->message, "its tables do not describe Abstract_VM_Version::_s_vm_release");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_stop_at_an_unmapped_page),
        cmocka_unit_test(a_view_reads_a_page_once_and_stops_where_the_memory_does),
        cmocka_unit_test(streams_exclude_zero_from_jdk_20),
        cmocka_unit_test(garbage_is_survived),
        cmocka_unit_test(tables_that_cannot_be_read_name_what_is_missing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
