#include "runtime/cpython/lines.h"

/* To 3.9, pairs of steps: to the next instruction that begins a line, in bytes, and to that line. */
static int64_t line_by_starts(struct reader table, int64_t line, int64_t offset)
{
    for (int64_t start = 0; reader_left(&table) >= 2;) {
        start += reader_u8(&table);
        if (start > offset)
            break;
        line += (int8_t)reader_u8(&table);
    }
    return line;
}

/* In 3.10, pairs of a range's length in bytes and the step to its line. */
static int64_t line_by_ranges(struct reader table, int64_t line, int64_t offset)
{
    const int8_t no_line = -128;
    for (int64_t end = 0; reader_left(&table) >= 2;) {
        end += reader_u8(&table);
        int8_t step = (int8_t)reader_u8(&table);
        line += step == no_line ? 0 : step;
        if (end > offset)
            return step == no_line ? 0 : line;
    }
    return 0;
}

enum {
    ENTRY_BEGINS = 0x80,
    FORM_ONE_LINE = 10, /* this and the next two step by 0, 1 and 2; those before do not step */
    FORM_NO_COLUMNS = 13,
    FORM_LONG = 14,
    FORM_NO_LINE = 15,
};

/* Six bits a byte, lowest first, and the sign in the lowest bit of all. */
static int64_t read_signed(struct reader *table)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 36; shift += 6) {
        uint8_t byte = reader_u8(table);
        value |= (uint64_t)(byte & 63) << shift;
        if (!(byte & 64))
            break;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* From 3.11, entries of several forms. The first byte has the form and the count of instructions, and is the
 * only one with its top bit set, so the columns need no decoding. */
static int64_t line_by_entries(struct reader table, int64_t line, int64_t index)
{
    for (int64_t end = 0; reader_left(&table);) {
        uint8_t first = reader_u8(&table);
        if (!(first & ENTRY_BEGINS))
            continue;
        int form = first >> 3 & 15;
        if (form == FORM_NO_COLUMNS || form == FORM_LONG)
            line += read_signed(&table);
        else if (form >= FORM_ONE_LINE && form < FORM_NO_COLUMNS)
            line += form - FORM_ONE_LINE;
        end += (first & 7) + 1;
        if (end > index)
            return form == FORM_NO_LINE || table.failed ? 0 : line;
    }
    return 0;
}

uint32_t cpython_line(unsigned minor_version, struct reader table, int32_t first_line, int32_t position)
{
    int64_t line = position < 0          ? first_line
                   : minor_version < 10  ? line_by_starts(table, first_line, position)
                   : minor_version == 10 ? line_by_ranges(table, first_line, 2 * (int64_t)position)
                                         : line_by_entries(table, first_line, position);
    return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}
