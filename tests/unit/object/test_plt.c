/* The names of PLT stubs, in the layouts that linkers write. */
#include "tests/unit/object/elf_builder.h"

enum {
    STUBS = 3,
    HEADER_BYTES = 32,
    SLOTS_ADDRESS = LOAD_ADDRESS + 0x10000,
};

static const char *const stub_names[STUBS] = {"first@plt", "shop::pay@plt", "*ABS*@plt"};

typedef void stub_writer(GByteArray *plt, uint64_t address, uint64_t slot);

/* The last slot has no symbol, like that of an indirect function. */
static void add_relocations(struct elf_builder *builder)
{
    static const struct test_symbol symbols[] = {
        {"first", 0, 1, STB_GLOBAL, STT_FUNC}, {"_ZN4shop3payEi", 1, 1, STB_GLOBAL, STT_FUNC}, {0}};
    elf_builder_add_symbols(builder, SHT_DYNSYM, symbols);
    Elf64_Rela relocations[STUBS];
    for (uint64_t i = 0; i < STUBS; i++)
        relocations[i] = (Elf64_Rela){SLOTS_ADDRESS + 8 * i, ELF64_R_INFO((i + 1) % STUBS, 0), 0};
    elf_builder_add(builder, ".rela.plt", relocations, sizeof(relocations));
}

static void assert_every_byte_named(uint16_t machine, const char *section, stub_writer *write_stub)
{
    struct elf_builder *builder = elf_builder_create(machine);
    add_relocations(builder);
    uint64_t start = elf_builder_next_address(builder);
    g_autoptr(GByteArray) plt = g_byte_array_new_take(g_malloc0(HEADER_BYTES), HEADER_BYTES);
    for (uint64_t i = 0; i < STUBS; i++)
        write_stub(plt, start + plt->len, SLOTS_ADDRESS + 8 * i);
    elf_builder_add(builder, section, plt->data, plt->len)->sh_flags |= SHF_EXECINSTR;

    AUTO(object_file) object = elf_builder_open(builder);
    size_t stub_bytes = (plt->len - HEADER_BYTES) / STUBS;
    for (size_t at = 0; at < plt->len; at++)
        assert_described(object, start + at - TEXT_ADDRESS,
                         at < HEADER_BYTES ? "*ABS*@plt" : stub_names[(at - HEADER_BYTES) / stub_bytes]);
}

/* `before` ends with the opcode of `jmp *slot(%rip)`. */
static void put_x86_64(GByteArray *plt, uint64_t address, uint64_t slot, const char *before,
                       size_t stub_bytes)
{
    uint8_t stub[16] = {0};
    size_t length = strlen(before);
    uint32_t distance = (uint32_t)(slot - (address + length + sizeof(distance)));
    memcpy(mempcpy(stub, before, length), &distance, sizeof(distance));
    g_byte_array_append(plt, stub, stub_bytes);
}

static void x86_64_plain(GByteArray *plt, uint64_t address, uint64_t slot)
{
    put_x86_64(plt, address, slot, "\xff\x25", 16);
}

static void x86_64_short(GByteArray *plt, uint64_t address, uint64_t slot)
{
    put_x86_64(plt, address, slot, "\xff\x25", 8);
}

static void x86_64_marked(GByteArray *plt, uint64_t address, uint64_t slot)
{
    put_x86_64(plt, address, slot, "\xf3\x0f\x1e\xfa\xf2\xff\x25", 16);
}

static void test_x86_64(void **state G_GNUC_UNUSED)
{
    assert_every_byte_named(EM_X86_64, ".plt", x86_64_plain);
    assert_every_byte_named(EM_X86_64, ".plt.got", x86_64_short);
    assert_every_byte_named(EM_X86_64, ".plt.sec", x86_64_marked);
}

static void put_word(GByteArray *plt, uint32_t word)
{
    g_byte_array_append(plt, (const uint8_t *)&word, sizeof(word));
}

/* adrp x16, page; ldr x17, [x16, offset]; add x16, x16, offset; br x17 */
static void arm64_plain(GByteArray *plt, uint64_t address, uint64_t slot)
{
    uint32_t pages = (uint32_t)((slot >> 12) - (address >> 12)), offset = slot & 0xfff;
    put_word(plt, 0x90000010 | (pages & 3) << 29 | pages >> 2 << 5);
    put_word(plt, 0xf9400211 | offset / 8 << 10);
    put_word(plt, 0x91000210 | offset << 10);
    put_word(plt, 0xd61f0220);
}

#define NOP 0xd503201fU
#define BTI_C 0xd503245fU

static void arm64_padded(GByteArray *plt, uint64_t address, uint64_t slot)
{
    arm64_plain(plt, address, slot);
    put_word(plt, NOP);
    put_word(plt, NOP);
}

static void arm64_marked(GByteArray *plt, uint64_t address, uint64_t slot)
{
    put_word(plt, BTI_C);
    arm64_plain(plt, address + 4, slot);
    put_word(plt, NOP);
}

static void test_arm64(void **state G_GNUC_UNUSED)
{
    assert_every_byte_named(EM_AARCH64, ".plt", arm64_plain);
    assert_every_byte_named(EM_AARCH64, ".plt", arm64_padded);
    assert_every_byte_named(EM_AARCH64, ".plt", arm64_marked);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_x86_64),
        cmocka_unit_test(test_arm64),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
