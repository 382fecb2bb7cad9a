/* Go's table of functions, sound and made to be endless. */
#include "tests/unit/object/elf_builder.h"

#include "tests/unit/find_rule.h"
#include "tests/unit/notices.h"

#define NAMES "\0main.spin"

enum {
    HEADER_BYTES = 72,
    VALUES_AT = HEADER_BYTES + sizeof(NAMES),
};

static void put(GByteArray *table, uint64_t value, size_t width)
{
    g_byte_array_append(table, (const uint8_t *)&value, width);
}

/* Go 1.20's layout. Every function is main.spin, begins at the start of .text and has `code_bytes`. Its depth
 * is 0 and 8 by turns, a byte each. */
static GByteArray *make_table(size_t functions, size_t code_bytes, uint64_t text_address)
{
    GByteArray *table = g_byte_array_new();
    const uint64_t index_at = VALUES_AT + 2 + 2 * code_bytes, entries = 2 * functions - 1;
    const uint64_t header[] = {0x08010000fffffff1, entries,   0,         text_address, HEADER_BYTES,
                               VALUES_AT,          VALUES_AT, VALUES_AT, index_at};
    g_byte_array_append(table, (const uint8_t *)header, sizeof(header));
    g_byte_array_append(table, (const uint8_t *)NAMES, sizeof(NAMES));

    put(table, 0, 1);
    for (size_t i = 0; i < code_bytes; i++) {
        put(table, i == 0 ? 2 : i % 2 ? 16 : 15, 1); /* zigzag for +1, +8 and -8 */
        put(table, 1, 1);
    }
    put(table, 0, 1);

    for (uint64_t i = 0; i <= entries; i++) {
        put(table, i % 2 * code_bytes, 4);
        put(table, 8 * (entries + 1), 4);
    }
    const uint32_t record[11] = {[1] = 1 /* name */, [4] = 1 /* depths */};
    g_byte_array_append(table, (const uint8_t *)record, sizeof(record));
    return table;
}

static struct object_file *open_go(size_t functions, size_t code_bytes)
{
    g_autoptr(GByteArray) table = make_table(functions, code_bytes, TEXT_ADDRESS);
    struct elf_builder *builder = elf_builder_create(EM_X86_64);
    elf_builder_add(builder, ".gopclntab", table->data, table->len);
    return elf_builder_open(builder);
}

/* As lld links it: the pointers of the runtime's moduledata are zero, and relocations say what they are. */
static GBytes *link_with_relocations(uint16_t machine)
{
    struct elf_builder *builder = elf_builder_create(machine);
    g_autoptr(GByteArray) table = make_table(1, 4, 0);
    uint64_t table_at = elf_builder_next_address(builder);
    elf_builder_add(builder, ".gopclntab", table->data, table->len);
    uint64_t module_at = elf_builder_next_address(builder), module[41] = {0};
    elf_builder_add(builder, ".noptrdata", module, sizeof(module));

    uint64_t relative = machine == EM_AARCH64 ? R_AARCH64_RELATIVE : R_X86_64_RELATIVE;
    const Elf64_Rela relocations[] = {{module_at, relative, (int64_t)table_at},
                                      {module_at + 8, relative, (int64_t)table_at + HEADER_BYTES},
                                      {module_at + 22 * sizeof(module[0]), relative, TEXT_ADDRESS}};
    const Elf64_Dyn entries[] = {
        {DT_RELA, {elf_builder_next_address(builder)}}, {DT_RELASZ, {sizeof(relocations)}}, {DT_NULL, {0}}};
    elf_builder_add(builder, ".rela.dyn", relocations, sizeof(relocations));
    Elf64_Phdr dynamic = {.p_type = PT_DYNAMIC, .p_filesz = sizeof(entries)};
    dynamic.p_offset = elf_builder_add(builder, ".dynamic", entries, sizeof(entries))->sh_offset;
    memcpy(builder->file->data + sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr), &dynamic, sizeof(dynamic));
    builder->header.e_phnum = 2;
    return elf_builder_finish(builder);
}

static void test_pointers_that_only_relocations_fill(void **state G_GNUC_UNUSED)
{
    static const uint16_t machines[] = {EM_X86_64, EM_AARCH64};
    for (size_t i = 0; i < G_N_ELEMENTS(machines); i++) {
        g_autoptr(GBytes) bytes = link_with_relocations(machines[i]);
        AUTO(object_file) object = open_bytes(bytes, -1);
        assert_described(object, 3, "main.spin");
        assert_described(object, 4, "");
    }
}

static void test_names_and_depths(void **state G_GNUC_UNUSED)
{
    AUTO(object_file) object = open_go(1, 4);
    assert_described(object, 3, "main.spin");
    assert_described(object, 4, "");
    AUTO(unwind_table) table = unwind_table_build(object, NULL);
    assert_int_equal(unwind_table_find(table, TEXT_OFFSET + 2)->cfa_offset, 8);
    assert_int_equal(unwind_table_find(table, TEXT_OFFSET + 3)->cfa_offset, 16);
}

static void test_functions_that_share_one_long_list_of_depths_take_bounded_work(void **state G_GNUC_UNUSED)
{
    AUTO(object_file) object = open_go(2000, 20000);
    struct notices notices = notices_catch();
    unwind_table_destroy(unwind_table_build(object, NULL));
    g_autofree char *text = notices_release(notices);
    assert_string_equal(text, "hearth: /lib/libtest.so: it has too much code for an unwind table, so stacks "
                              "through it may be incomplete\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_names_and_depths),
        cmocka_unit_test(test_pointers_that_only_relocations_fill),
        cmocka_unit_test(test_functions_that_share_one_long_list_of_depths_take_bounded_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
