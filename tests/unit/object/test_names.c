/* Names from symbol tables and debug files, in files that are sound, damaged and changing. */
#include "tests/unit/object/elf_builder.h"

#include <fcntl.h>
#include <lzma.h>
#include <sys/stat.h>

#include "object/unwind_table.h"
#include "symbolize/native.h"
#include "tests/unit/notices.h"

static const struct test_symbol exported[] = {
    {"__read", 0x100, 0x40, STB_GLOBAL, STT_FUNC},
    {"read", 0x100, 0x40, STB_WEAK, STT_FUNC},
    {"unsized", 0x200, 0, STB_GLOBAL, STT_FUNC},
    {"table", 0x800, 8, STB_GLOBAL, STT_OBJECT},
    {0},
};

static const struct test_symbol all[] = {
    {"__GI___libc_read", 0x100, 0x40, STB_LOCAL, STT_FUNC},
    {"rd", 0x100, 0x40, STB_LOCAL, STT_FUNC},
    {"read@@GLIBC_2.2.5", 0x100, 0x40, STB_WEAK, STT_FUNC},
    {"label_inside", 0x120, 0, STB_GLOBAL, STT_NOTYPE},
    {"unsized", 0x200, 0, STB_GLOBAL, STT_FUNC},
    {"$x", 0x210, 0, STB_LOCAL, STT_NOTYPE},
    {"helper.constprop.0", 0x300, 0x10, STB_LOCAL, STT_FUNC},
    {"outer", 0x400, 0x100, STB_GLOBAL, STT_FUNC},
    {"nested", 0x410, 0x10, STB_LOCAL, STT_FUNC},
    {"_ZN4shop6Basket3addEi", 0x600, 0x10, STB_GLOBAL, STT_FUNC},
    {0},
};

static struct elf_builder *library(uint32_t type, const struct test_symbol *symbols, const char *build_id)
{
    struct elf_builder *builder = elf_builder_create(EM_X86_64);
    elf_builder_add_symbols(builder, type, symbols);
    elf_builder_add_build_id(builder, build_id);
    return builder;
}

static void test_a_stripped_file_names_only_what_it_exports(void **state G_GNUC_UNUSED)
{
    AUTO(object_file) object = elf_builder_open(library(SHT_DYNSYM, exported, "abcd"));
    assert_described(object, 0xff, "");
    assert_described(object, 0x100, "read");
    assert_described(object, 0x13f, "read");
    assert_described(object, 0x140, "");
    assert_described(object, 0x220, "");
    assert_described(object, 0x800, "");
}

static void test_a_full_table(void **state G_GNUC_UNUSED)
{
    AUTO(object_file) object = elf_builder_open(library(SHT_SYMTAB, all, "abcd"));
    for (int round = 0; round < 2; round++) {
        size_t bare_bytes = object_file_memory_bytes(object);
        assert_described(object, 0x130, "read");
        assert_described(object, 0x140, "");
        assert_described(object, 0x2ff, "unsized");
        assert_described(object, 0x300, "helper");
        assert_described(object, 0x418, "nested");
        assert_described(object, 0x420, "outer");
        assert_described(object, 0x600, "shop::Basket::add(int)");
        assert_true(object_file_memory_bytes(object) > bare_bytes);
        object_file_trim(object);
        assert_int_equal(object_file_memory_bytes(object), bare_bytes);
    }
}

static void test_frames(void **state G_GNUC_UNUSED)
{
    AUTO(object_file) object = elf_builder_open(library(SHT_SYMTAB, all, "\x01\x02\xab\xff"));
    AUTO(profile) profile = profile_create();
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(frame_id));
    symbolize_native(profile, object, TEXT_OFFSET + 0x600, frames);
    symbolize_native(profile, object, TEXT_OFFSET + 0x700, frames);
    assert_int_equal(frames->len, 2);

    const struct frame *named = profile_frame(profile, g_array_index(frames, frame_id, 0));
    assert_string_equal(profile_string(profile, named->name), "shop::Basket::add");
    assert_string_equal(profile_string(profile, named->module), "/lib/libtest.so");
    assert_int_equal(named->kind, FRAME_CPP);
    assert_int_equal(named->address, TEXT_ADDRESS + 0x600);
    assert_int_equal(named->flags, FRAME_LINKED);
    const struct frame *unnamed = profile_frame(profile, g_array_index(frames, frame_id, 1));
    assert_string_equal(profile_string(profile, unnamed->name), "[libtest.so]");
    assert_string_equal(profile_string(profile, unnamed->build_id), "0102abff");
    assert_int_equal(unnamed->address, TEXT_ADDRESS + 0x700);
    assert_int_equal(unnamed->flags, FRAME_UNNAMED | FRAME_LINKED);
}

static void test_without_a_build_id_a_function_is_one_frame(void **state G_GNUC_UNUSED)
{
    struct elf_builder *builder = elf_builder_create(EM_X86_64);
    elf_builder_add_symbols(builder, SHT_SYMTAB, all);
    AUTO(object_file) object = elf_builder_open(builder);
    AUTO(profile) profile = profile_create();
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(frame_id));
    symbolize_native(profile, object, TEXT_OFFSET + 0x600, frames);
    symbolize_native(profile, object, TEXT_OFFSET + 0x601, frames);
    assert_int_equal(profile_frame_count(profile), 1);
}

static void list_function(const char *name G_GNUC_UNUSED, const char *demangled, uint64_t file_offset,
                          uint64_t size, void *text)
{
    g_string_append_printf(text, "%s@%x+%x ", demangled, (unsigned)file_offset, (unsigned)size);
}

static void test_from_names_to_places(void **state G_GNUC_UNUSED)
{
    struct elf_builder *builder = library(SHT_DYNSYM, exported, "abcd");
    elf_builder_add_symbols(builder, SHT_SYMTAB, all);
    AUTO(object_file) object = elf_builder_open(builder);
    uint64_t address = 0;
    uint64_t offset = 0;
    assert_true(object_file_find_symbol(object, "table", &address, &offset));
    assert_int_equal(address, TEXT_ADDRESS + 0x800);
    assert_int_equal(offset, TEXT_OFFSET + 0x800);
    assert_true(object_file_find_symbol(object, "nested", NULL, &offset));
    assert_int_equal(offset, TEXT_OFFSET + 0x410);
    assert_false(object_file_find_symbol(object, "nest", NULL, NULL));

    g_autoptr(GString) text = g_string_new(NULL);
    object_file_for_each_function(object, list_function, text);
    assert_string_equal(text->str,
                        "__read@1100+40 read@1100+40 unsized@1200+0 __GI___libc_read@1100+40 rd@1100+40 "
                        "helper@1300+10 outer@1400+100 nested@1410+10 shop::Basket::add@1600+10 ");
}

static void put_file(const char *path, struct elf_builder *builder)
{
    g_autoptr(GBytes) bytes = elf_builder_finish(builder);
    assert_true(
        g_file_set_contents(path, g_bytes_get_data(bytes, NULL), (gssize)g_bytes_get_size(bytes), NULL));
}

static void assert_helper_under(const char *root, const char *expected)
{
    AUTO_FD root_fd = open(root, O_PATH);
    g_autoptr(GBytes) bytes = elf_builder_finish(library(SHT_DYNSYM, exported, "abcd"));
    AUTO(object_file) object = open_bytes(bytes, root_fd);
    assert_described(object, 0x300, expected);
    assert_described(object, 0x100, "read");
}

static void test_only_the_right_debug_file_within_the_root_is_used(void **state G_GNUC_UNUSED)
{
    g_autofree char *root = g_dir_make_tmp("hearth-test-XXXXXX", NULL);
    g_autofree char *folder = g_strconcat(root, "/usr/lib/debug/.build-id/61", NULL);
    g_autofree char *path = g_strconcat(folder, "/626364.debug", NULL);
    g_autofree char *outside = g_strconcat(root, "/outside", NULL);
    g_mkdir_with_parents(folder, 0700);
    put_file(path, library(SHT_SYMTAB, all, "abcd"));
    assert_helper_under(root, "helper");

    assert_int_equal(rename(path, outside) | symlink(outside, path), 0);
    assert_helper_under(root, "");
    assert_int_equal(unlink(path) | mkfifo(path, 0600), 0);
    assert_helper_under(root, "");
    put_file(path, library(SHT_SYMTAB, all, "else"));
    assert_helper_under(root, "");

    assert_int_equal(unlink(path) | unlink(outside), 0);
    while (strlen(folder) >= strlen(root) && rmdir(folder) == 0)
        *strrchr(folder, '/') = '\0';
}

static void test_minidebuginfo(void **state G_GNUC_UNUSED)
{
    g_autoptr(GBytes) mini = elf_builder_finish(library(SHT_SYMTAB, all, "abcd"));
    uint8_t packed[4096];
    size_t size = 0;
    assert_int_equal(lzma_easy_buffer_encode(1, LZMA_CHECK_CRC32, NULL, g_bytes_get_data(mini, NULL),
                                             g_bytes_get_size(mini), packed, &size, sizeof(packed)),
                     LZMA_OK);
    struct elf_builder *builder = library(SHT_DYNSYM, exported, "abcd");
    elf_builder_add(builder, ".gnu_debugdata", packed, size);
    AUTO(object_file) object = elf_builder_open(builder);
    assert_described(object, 0x300, "helper");
    object_file_trim(object);
    assert_described(object, 0x420, "outer");
}

static void assert_one_notice(struct object_file *object, const char *exported_name, const char *expected)
{
    struct notices notices = notices_catch();
    for (int round = 0; round < 2; round++) {
        assert_described(object, 0x300, "");
        assert_described(object, 0x100, exported_name);
        unwind_table_destroy(unwind_table_build(object, NULL));
        object_file_trim(object);
    }
    g_autofree char *text = notices_release(notices);
    assert_string_equal(text, expected);
}

static void test_a_huge_table_costs_only_its_names(void **state G_GNUC_UNUSED)
{
    struct elf_builder *builder = library(SHT_DYNSYM, exported, "abcd");
    elf_builder_add_symbols(builder, SHT_SYMTAB, all)->sh_size = (uint64_t)1 << 40;
    AUTO(object_file) object = elf_builder_open(builder);
    assert_one_notice(
        object, "read",
        "hearth: /lib/libtest.so: its section .symtab is too large, so some of its code has no name\n");
}

static void test_dwarf_that_would_expand_to_a_terabyte_is_left_alone(void **state G_GNUC_UNUSED)
{
    struct elf_builder *builder = library(SHT_DYNSYM, exported, "abcd");
    Elf64_Chdr header = {.ch_type = ELFCOMPRESS_ZLIB, .ch_size = (uint64_t)1 << 40};
    elf_builder_add(builder, ".debug_info", &header, sizeof(header))->sh_flags = SHF_COMPRESSED;
    AUTO(object_file) object = elf_builder_open(builder);
    assert_one_notice(
        object, "read",
        "hearth: /lib/libtest.so: its DWARF is too large (the limit is 512 MiB), so its frames lack "
        "lines and inlined functions\n");
}

static void test_a_file_that_shrinks_while_open(void **state G_GNUC_UNUSED)
{
    AUTO(object_file) object = elf_builder_open(library(SHT_SYMTAB, all, "abcd"));
    assert_described(object, 0x100, "read");
    assert_int_equal(futimens(object_file_fd(object), (struct timespec[2]){{.tv_sec = 1}, {.tv_sec = 1}}), 0);
    assert_described(object, 0x100, "read");
    assert_int_equal(ftruncate(object_file_fd(object), 100), 0);
    assert_one_notice(
        object, "",
        "hearth: /lib/libtest.so: it was overwritten while in use, so some of its code has no name\n");
}

static void test_what_is_not_elf_is_refused(void **state G_GNUC_UNUSED)
{
    g_autoptr(GError) error = NULL;
    assert_null(object_file_open(memfd_create("empty", 0), "/empty", -1, &error));
    assert_string_equal(error->message, "cannot use /empty: it is not an ELF file");
}

static void keep_name(const struct source_frame *frame, void *name)
{
    g_string_assign(name, frame->name);
}

static void test_this_machines_own_files(void **state G_GNUC_UNUSED)
{
    AUTO(object_file) self = object_file_open(open("/proc/self/exe", O_RDONLY), "/self", -1, NULL);
    assert_non_null(strstr(object_file_interpreter(self), "/ld-linux"));
    assert_true(g_strv_contains(object_file_needed(self), "libc.so.6"));
    assert_false(object_file_is_go(self));

    AUTO(object_file) vdso = object_file_open_vdso(NULL);
    uint64_t offset = 0;
    assert_true(object_file_find_symbol(vdso, "__vdso_clock_getres", NULL, &offset) ||
                object_file_find_symbol(vdso, "__kernel_clock_getres", NULL, &offset));
    g_autoptr(GString) name = g_string_new(NULL);
    assert_true(object_file_describe(vdso, offset, keep_name, name));
    assert_true(g_str_has_suffix(name->str, "clock_getres"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_stripped_file_names_only_what_it_exports),
        cmocka_unit_test(test_a_full_table),
        cmocka_unit_test(test_frames),
        cmocka_unit_test(test_without_a_build_id_a_function_is_one_frame),
        cmocka_unit_test(test_from_names_to_places),
        cmocka_unit_test(test_only_the_right_debug_file_within_the_root_is_used),
        cmocka_unit_test(test_minidebuginfo),
        cmocka_unit_test(test_a_huge_table_costs_only_its_names),
        cmocka_unit_test(test_dwarf_that_would_expand_to_a_terabyte_is_left_alone),
        cmocka_unit_test(test_a_file_that_shrinks_while_open),
        cmocka_unit_test(test_what_is_not_elf_is_refused),
        cmocka_unit_test(test_this_machines_own_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
