/* An ELF file's unwind table and names. The seeds are tests/workloads/native/brief.c, built with -O2 -g for
 * x86-64 and for arm64, and the Go file that link_with_relocations makes in test_go_table.c. */
#include "fuzz.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "object/elf/layout.h"
#include "object/elf/search.h"
#include "object/function_flow.h"
#include "object/unwind_table.h"
#include "runtime/go/traceback.h"
#include "runtime/interpreters.h"
#include "symbolize/native.h"

#define MAX_NAMED_ROWS 64
#define MAX_FOLLOWED_ROWS 2

static void ignore_function(const char *name G_GNUC_UNUSED, const char *demangled G_GNUC_UNUSED,
                            uint64_t file_offset G_GNUC_UNUSED, uint64_t size G_GNUC_UNUSED,
                            void *data G_GNUC_UNUSED)
{
}

/* The file stands for a goroutine's stack too. */
static void read_as_go(struct object_file *object, const struct unwind_table *table, struct reader stack)
{
    struct go_process process = {0};
    if (!table || !object_file_is_go(object))
        return;
    object_go_program(object, &process.program, NULL);
    g_autofree struct go_traceback *traceback = g_new0(struct go_traceback, 1);
    traceback->process = &process;
    traceback->object = object;
    struct go_record record = {.stack_high = stack.size};
    for (size_t i = 0; i < MIN(table->row_count, MAX_NAMED_ROWS); i++) {
        object_file_address_of(object, table->rows[i].file_offset, &record.pc);
        record.link = record.start_pc = record.pc;
        go_traceback_walk(traceback, &record, stack);
        go_traceback_outline(traceback, &record);
    }
    go_program_clear(&process.program);
}

static void follow_function(struct object_file *object, uint64_t file_offset)
{
    uint64_t address;
    if (!object_file_address_of(object, file_offset, &address))
        return;
    g_autoptr(GHashTable) others = g_hash_table_new(NULL, NULL);
    g_auto(FunctionFlow) flow G_GNUC_UNUSED = function_flow_follow(object, address, 0, others);
    function_cheapest_entry(object, address, FUNCTION_MOST_ARGUMENTS);
}

/* The file stands for a debug file of a program that was recorded by offsets. */
static void name_alone(const uint8_t *data, size_t size)
{
    struct elf_image *image = elf_image_open_memory(g_bytes_new_static(data, size), NULL);
    if (!image)
        return;
    g_autoptr(GArray) layout = g_array_new(FALSE, FALSE, sizeof(struct elf_segment));
    elf_layout_add(layout, image);
    AUTO(object_file) object = object_file_open_alone(image, NULL, "/input");
    object_file_limit_dwarf(object, (size_t)1 << 20);
    AUTO(profile) profile = profile_create();
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(frame_id));
    for (guint i = 0; i < MIN(layout->len, MAX_FOLLOWED_ROWS); i++) {
        const struct elf_segment *code = &g_array_index(layout, struct elf_segment, i);
        uint64_t address;
        if (elf_layout_address_of(layout, code->offset + code->file_size / 2, &address))
            symbolize_address(profile, object, &(struct frame){0}, address, frames);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_unsetenv("DEBUGINFOD_URLS");
    name_alone(data, size);
    int fd = memfd_create("input", 0);
    if (write(fd, data, size) != (ssize_t)size)
        abort();
    /* As if the last page were mapped, which leads to an image further in if there is one. */
    uint64_t start = 0;
    elf_search_before(fd, size & ~(size_t)4095, 4096, &(struct elf_free_range){0}, &start);
    AUTO(object_file) object = object_file_open_at(fd, start, "/input", -1, NULL);
    if (!object)
        return 0;
    object_file_limit_dwarf(object, (size_t)1 << 20);
    object_file_interpreter(object);
    object_file_needed(object);
    object_file_for_each_function(object, ignore_function, NULL);

    AUTO(unwind_table) table = unwind_table_build(object, NULL);
    g_free(table ? interpreters_open(object, table, NULL) : NULL);
    read_as_go(object, table, reader_over(data, size));
    g_strfreev(object_file_run_path(object));
    AUTO(profile) profile = profile_create();
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(frame_id));
    for (size_t i = 0; table && i < table->row_count; i++) {
        const struct unwind_row *row = &table->rows[i];
        if (row->rule >= table->rule_count || (i > 0 && row->file_offset <= row[-1].file_offset))
            abort();
        if (i < MAX_FOLLOWED_ROWS)
            follow_function(object, row->file_offset);
        if (i < MAX_NAMED_ROWS)
            symbolize_native(profile, object, row->file_offset + 1, frames);
    }
    return 0;
}
