#include "object/unwind/inferred_rows.h"

#include <string.h>

#include "object/symbols/plt.h"
#include "object/unwind/code_flow.h"

#define PLT_STUB_BYTES 16
/* The dynamic linker's entry runs straight on into _dl_start_user. */
#define MAX_ENTRY_BYTES 256
#define SHORTEST_ENTRY_BYTES 32
#define MAX_CLONE_TAIL_BYTES 32
/* In a large section, shorter gaps are nearly all padding, and reading each would cost a system call. */
#define SMALL_SECTION_BYTES 8192
#define MIN_FOLLOWED_GAP_BYTES 32
/* Of one file. Following takes a tenth of a second for each megabyte. */
#define MAX_FOLLOWED_BYTES ((uint64_t)4 << 20)
#define MEMORY_PER_FOLLOWED_BYTE 9
#define LARGE_GAP_BYTES (1 << 20)
#define BYTES_PER_FRAME_POINTER 4096

/* Addresses with no rule, within one section. */
struct gap {
    const struct elf_section *section;
    uint64_t start;
    uint64_t end;
    bool precedes_outermost;
};

struct filler {
    struct row_list rows;
    struct row_list trampolines;
    bool has_entry;
    uint64_t bytes_followed;
};

static struct unwind_rule leaf_rule(uint16_t machine, int64_t pushed_bytes)
{
    if (machine == EM_X86_64)
        return rule_from_layout(&(struct frame_layout){
            .cfa_register = X86_64_RSP, .cfa_offset = 8 + pushed_bytes, .ra_offset = -8});
    return rule_from_layout(&(struct frame_layout){.cfa_register = ARM64_SP, .cfa_offset = pushed_bytes});
}

/* lld describes no PLT. The header of a lazy one pushes a word and jumps; each stub jumps, pushes and jumps,
 * or with endbr64 only pushes and jumps. */
static void fill_x86_64_plt(struct row_list *rows, const struct gap *gap)
{
    enum {
        PUSH_POINTER_BYTES = 6,
        PLAIN_PUSH_END = 11,
        MARKED_PUSH_END = 9
    };
    uint64_t header = gap->section->address;
    uint8_t code[PLT_STUB_BYTES + 1];
    if (!elf_image_read_address(rows->image, header, code, sizeof(code)) ||
        memcmp(code, "\xff\x35", 2) != 0) {
        row_list_add(rows, gap->start, gap->end, leaf_rule(EM_X86_64, 0));
        return;
    }
    struct unwind_rule stub = leaf_rule(EM_X86_64, 0);
    stub.kind = UNWIND_PLT;
    stub.addend = code[PLT_STUB_BYTES] == 0xff ? PLAIN_PUSH_END : MARKED_PUSH_END;
    row_list_add(rows, header, header + PUSH_POINTER_BYTES, leaf_rule(EM_X86_64, 8));
    row_list_add(rows, header + PUSH_POINTER_BYTES, header + PLT_STUB_BYTES, leaf_rule(EM_X86_64, 16));
    row_list_add(rows, header + PLT_STUB_BYTES, gap->end, stub);
}

/* Stubs leave the stack alone. The header of a lazy PLT begins with `stp x16, x30, [sp, #-16]!`. */
static void fill_arm64_plt(struct row_list *rows, const struct gap *gap)
{
    enum {
        HEADER_BYTES = 32
    };
    const uint32_t push = 0xa9bf7bf0;
    uint64_t header = gap->section->address;
    uint32_t code[2] = {0};
    elf_image_read_address(rows->image, header, code, sizeof(code));
    if (code[0] == push || code[1] == push) {
        uint64_t pushed = header + (code[0] == push ? 4 : 8);
        row_list_add(rows, header, pushed, leaf_rule(EM_AARCH64, 0));
        row_list_add(rows, pushed, header + HEADER_BYTES, leaf_rule(EM_AARCH64, 16));
    }
    row_list_add(rows, gap->start, gap->end, leaf_rule(EM_AARCH64, 0));
}

/* glibc ends the description of x86-64's clone just before the system call, and resumes in the child. */
static bool fill_clone_tail(struct row_list *rows, const struct gap *gap)
{
    static const uint8_t call_and_test[] = {0x0f, 0x05, 0x48, 0x85, 0xc0};
    uint8_t code[sizeof(call_and_test)];
    if (!gap->precedes_outermost || gap->end - gap->start > MAX_CLONE_TAIL_BYTES ||
        !elf_image_read_address(rows->image, gap->start, code, sizeof(code)) ||
        memcmp(code, call_and_test, sizeof(code)) != 0)
        return false;
    struct unwind_rule rule = leaf_rule(EM_X86_64, 0);
    rule.flags |= UNWIND_AFTER_CLONE;
    row_list_add(rows, gap->start, gap->end, rule);
    return true;
}

static const struct {
    uint16_t machine;
    const char *code;
    size_t length;
} SIGNAL_RETURNS[] = {
    {EM_X86_64, "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", 9}, /* mov $15, %rax; syscall */
    {EM_X86_64, "\xb8\x0f\x00\x00\x00\x0f\x05", 7},         /* mov $15, %eax; syscall */
    {EM_AARCH64, "\x68\x11\x80\xd2\x01\x00\x00\xd4", 8},    /* mov x8, #139; svc #0 */
};

/* The trampoline from a signal handler is the system call rt_sigreturn. Its rule begins early, for the sake
 * of the look-up at the return address less one, and a thread within that call is just past its end. */
static void add_signal_trampolines(struct row_list *rows, uint64_t address, const uint8_t *code, size_t size,
                                   const char *trampoline, size_t length)
{
    for (const uint8_t *at = code; (at = memmem(at, size - (size_t)(at - code), trampoline, length));
         at += length) {
        uint64_t start = address + (uint64_t)(at - code);
        row_list_add(rows, start - 1, start + length + 1, (struct unwind_rule){.kind = UNWIND_SIGNAL});
    }
}

/* Whether this is much code in which functions commonly set up a frame pointer, as V8's built-in ones do. */
static bool is_left_to_frame_pointers(uint16_t machine, const uint8_t *code, size_t size)
{
    const char *setup = machine == EM_X86_64 ? "\x55\x48\x89\xe5" : "\xfd\x03\x00\x91";
    size_t count = 0;
    for (const uint8_t *at = code;
         size > LARGE_GAP_BYTES && (at = memmem(at, size - (size_t)(at - code), setup, 4)); at += 4)
        count++;
    return count > size / BYTES_PER_FRAME_POINTER;
}

/* A gap that is too large is a program with no tables at all, and is left to its frame pointers. */
static void follow_gap(struct filler *filler, const struct gap *gap)
{
    size_t size = gap->end - gap->start;
    if ((gap->section->size > SMALL_SECTION_BYTES && size < MIN_FOLLOWED_GAP_BYTES) ||
        size > MAX_FOLLOWED_BYTES - filler->bytes_followed)
        return;
    filler->bytes_followed += size;
    g_autofree uint8_t *code = g_malloc(size);
    if (size == 0 || !elf_image_read_address(filler->rows.image, gap->start, code, size))
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(SIGNAL_RETURNS); i++)
        if (SIGNAL_RETURNS[i].machine == filler->rows.image->machine)
            add_signal_trampolines(&filler->trampolines, gap->start, code, size, SIGNAL_RETURNS[i].code,
                                   SIGNAL_RETURNS[i].length);
    if (is_left_to_frame_pointers(filler->rows.image->machine, code, size) ||
        !elf_image_take_memory(filler->rows.image, size * MEMORY_PER_FOLLOWED_BYTE))
        return;
    code_flow_add_rows(&filler->rows, gap->start, reader_over(code, size));
    memory_pool_give_back(filler->rows.image->pool, size * MEMORY_PER_FOLLOWED_BYTE);
}

/* x86-64's _start ends in a call, direct or through the GOT, and a hlt. */
static uint64_t entry_bytes(const struct elf_image *image)
{
    uint8_t code[2 * SHORTEST_ENTRY_BYTES];
    if (image->machine != EM_X86_64 || !elf_image_read_address(image, image->entry, code, sizeof(code)))
        return SHORTEST_ENTRY_BYTES;
    for (size_t i = 6; i < sizeof(code); i++) {
        if (code[i] == 0xf4 && (code[i - 5] == 0xe8 || memcmp(&code[i - 6], "\xff\x15", 2) == 0))
            return i + 1;
    }
    return SHORTEST_ENTRY_BYTES;
}

static void fill_gap(struct filler *filler, const struct gap *gap)
{
    struct row_list *rows = &filler->rows;
    uint64_t entry = rows->image->entry;
    if (filler->has_entry && entry >= gap->start && entry < gap->end) {
        uint64_t end = gap->end - entry <= MAX_ENTRY_BYTES ? gap->end : entry + entry_bytes(rows->image);
        follow_gap(filler, &(struct gap){gap->section, gap->start, entry, true});
        row_list_add(rows, entry, end, (struct unwind_rule){.kind = UNWIND_OUTERMOST});
        follow_gap(filler, &(struct gap){gap->section, MIN(end, gap->end), gap->end, false});
    } else if (plt_is_section(gap->section)) {
        (rows->image->machine == EM_X86_64 ? fill_x86_64_plt : fill_arm64_plt)(rows, gap);
    } else if (!fill_clone_tail(rows, gap)) {
        follow_gap(filler, gap);
    }
}

static void fill_section(struct filler *filler, const struct row_list *known,
                         const struct elf_section *section)
{
    uint64_t section_end = section->offset + section->size;
    size_t next = rows_up_to(known->rows, known->count, section->offset);
    for (uint64_t offset = section->offset; offset < section_end; next++) {
        bool is_last = next >= known->count;
        uint64_t end = is_last ? section_end : MIN(section_end, known->rows[next].file_offset);
        if (next == 0 || known->rows[next - 1].rule == RULE_NONE) {
            const struct unwind_rule *following =
                interner_get(known->rules, is_last ? RULE_NONE : known->rows[next].rule, NULL);
            fill_gap(filler, &(struct gap){section, section->address + (offset - section->offset),
                                           section->address + (end - section->offset),
                                           following->kind == UNWIND_OUTERMOST});
        }
        offset = end;
    }
}

/* Older linkers give a library the start of its code as an entry point, which means nothing. */
static bool is_entered_by_kernel(const struct elf_image *image)
{
    g_autoptr(GArray) needed = elf_image_dynamic_values(image, DT_NEEDED);
    return image->entry != 0 && !image->memory &&
           (image->type == ET_EXEC || elf_image_segment(image, PT_INTERP) || needed->len == 0);
}

/* On arm64 the description of _start calls it the first frame only from its second instruction on. */
void inferred_rows_mark_entry(struct row_list *rows)
{
    uint64_t entry = rows->image->entry;
    if (!is_entered_by_kernel(rows->image) || rows->image->machine != EM_AARCH64)
        return;
    AUTO_ROW_LIST described = *rows;
    *rows = row_list_over(described.image, described.rules);
    row_list_add(rows, entry, entry + 4, (struct unwind_rule){.kind = UNWIND_OUTERMOST});
    row_list_fill(rows, &described);
}

void inferred_rows_fill(struct row_list *rows)
{
    const struct elf_image *image = rows->image;
    struct filler filler = {.rows = row_list_over(image, rows->rules),
                            .has_entry = is_entered_by_kernel(image),
                            .trampolines = row_list_over(image, rows->rules)};
    uint64_t reached = 0;
    for (size_t i = 0; i < image->section_count; i++) {
        const struct elf_section *section = &image->sections[i];
        if (section->type != SHT_PROGBITS || !(section->flags & SHF_EXECINSTR) || section->offset < reached ||
            section->offset > image->size || section->size > image->size - section->offset)
            continue;
        fill_section(&filler, rows, section);
        reached = section->offset + section->size;
    }
    row_list_fill(rows, &filler.trampolines);
    row_list_fill(rows, &filler.rows);
}
