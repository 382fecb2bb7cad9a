#include "jvm/flow.h"

#include <string.h>

/* What follows each x86-64 opcode, sixteen to a row.
 *
 *     .  nothing           m  ModRM            j  8-bit jump       p  it is a prefix
 *     b  a byte            B  ModRM and b      J  32-bit jump      x  execution does not go on
 *     z  16 or 32 bits     Z  ModRM and z      t  ModRM, and for `test` an immediate
 *     v  up to 64 bits     a  an address       ?  not decoded */
static const char one_byte_opcodes[] = "mmmmbz??mmmmbz??"
                                       "mmmmbz??mmmmbz??"
                                       "mmmmbzp?mmmmbzp?"
                                       "mmmmbzp?mmmmbzp?"
                                       "pppppppppppppppp"
                                       "................"
                                       "???mppppzZbB...."
                                       "jjjjjjjjjjjjjjjj"
                                       "BZ?Bmmmmmmmmmmmm"
                                       "..........?....."
                                       "aaaa....bz......"
                                       "bbbbbbbbvvvvvvvv"
                                       "BB?x??BZ?.??x???"
                                       "mmmm???.mmmmmmmm"
                                       "jjjj????zJ?j????"
                                       "p?ppx.tt......mm";

static const char two_byte_opcodes[] = "mmmm?.?????x?m??"
                                       "mmmmmmmmmmmmmmmm"
                                       "????????mmmmmmmm"
                                       "?.?.????????????"
                                       "mmmmmmmmmmmmmmmm"
                                       "mmmmmmmmmmmmmmmm"
                                       "mmmmmmmmmmmmmmmm"
                                       "BBBBmmm.mmmmmmmm"
                                       "JJJJJJJJJJJJJJJJ"
                                       "mmmmmmmmmmmmmmmm"
                                       "...mBm??..?mBmmm"
                                       "mmmmmmmmm?Bmmmmm"
                                       "mmBmBBBm........"
                                       "mmmmmmmmmmmmmmmm"
                                       "mmmmmmmmmmmmmmmm"
                                       "mmmmmmmmmmmmmmm?";

enum {
    OPERAND_SIZE = 0x66,
    ESCAPE = 0x0f,
    ESCAPE_38 = 0x38,
    ESCAPE_3A = 0x3a,
    EVEX = 0x62,
    VEX_LONG = 0xc4,
    VEX_SHORT = 0xc5,
    TEST = 0x85,
    CALL = 0xe8,
    JMP_LONG = 0xe9,
    JMP_SHORT = 0xeb,
    GROUP_TEST_BYTE = 0xf6,
    GROUP_INDIRECT = 0xff,
};

static char form_after_escape(struct reader *code, uint8_t first)
{
    unsigned map = 1;
    if (first != ESCAPE) {
        uint8_t payload = reader_u8(code);
        map = first == VEX_SHORT ? 1 : payload & 7;
        reader_bytes(code, first == EVEX ? 2 : first == VEX_LONG);
    }
    uint8_t opcode = reader_u8(code);
    if (first == ESCAPE && (opcode == ESCAPE_38 || opcode == ESCAPE_3A)) {
        map = opcode == ESCAPE_38 ? 2 : 3;
        reader_u8(code);
    }
    if (map == 1)
        return two_byte_opcodes[opcode];
    return map == 3 ? 'B' : 'm';
}

/* Passes over the SIB byte and the displacement too. */
static uint8_t read_modrm(struct reader *code)
{
    uint8_t modrm = reader_u8(code), mode = modrm >> 6, base = modrm & 7;
    if (mode != 3 && base == 4)
        base = reader_u8(code) & 7;
    reader_bytes(code, mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0);
    return modrm;
}

static size_t immediate_bytes(char form, bool narrow, bool wide)
{
    if (strchr("bBj", form))
        return 1;
    if (form == 'a' || (form == 'v' && wide))
        return 8;
    if (strchr("zZv", form))
        return narrow && !wide ? 2 : 4;
    return form == 'J' ? 4 : 0;
}

struct flow flow_decode_x86(const uint8_t *bytes, size_t size)
{
    struct reader code = reader_over(bytes, MIN(size, 15));
    bool narrow = false, wide = false;
    uint8_t opcode;
    while (one_byte_opcodes[opcode = reader_u8(&code)] == 'p') {
        narrow |= opcode == OPERAND_SIZE;
        wide = (opcode & 0xf8) == 0x48;
    }
    char form = one_byte_opcodes[opcode];
    if (opcode == ESCAPE || opcode == EVEX || opcode == VEX_LONG || opcode == VEX_SHORT)
        form = form_after_escape(&code, opcode);
    uint8_t modrm = strchr("mBZt", form) ? read_modrm(&code) : 0, variant = modrm >> 3 & 7;
    if (form == 't' && variant < 2)
        form = opcode == GROUP_TEST_BYTE ? 'B' : 'Z';
    uint64_t immediate = reader_le(&code, immediate_bytes(form, narrow, wide));
    if (code.failed || form == '?')
        return (struct flow){0};

    bool jumps_indirectly = opcode == GROUP_INDIRECT && (variant == 4 || variant == 5);
    return (struct flow){
        .length = code.position,
        .falls_through = form != 'x' && opcode != JMP_LONG && opcode != JMP_SHORT && !jumps_indirectly,
        .calls = opcode == CALL || (opcode == GROUP_INDIRECT && variant == 2),
        .jumps = form == 'j' || form == 'J',
        .distance = (int64_t)code.position + (form == 'j' ? (int8_t)immediate : (int32_t)immediate),
        .could_poll = opcode == TEST && variant == 0 && modrm >> 6 != 3,
    };
}

/* A signed count of instructions, in bytes. */
static int64_t branch_distance(uint32_t word, unsigned lowest_bit, unsigned bits)
{
    int64_t field = word >> lowest_bit & ((1U << bits) - 1), sign = INT64_C(1) << (bits - 1);
    return ((field ^ sign) - sign) * 4;
}

struct flow flow_decode_arm64(const uint8_t *bytes, size_t size)
{
    struct reader code = reader_over(bytes, size);
    uint32_t word = reader_le(&code, 4);
    if (code.failed)
        return (struct flow){0};
    bool is_branch = word >> 26 == 0x05, is_test = (word & 0x7e000000) == 0x36000000;
    bool is_conditional = word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000;
    bool leaves = (word & 0xffbf0000) == 0xd61f0000 /* br, ret */ || word >> 24 == 0xd4 /* traps */;
    return (struct flow){
        .length = 4,
        .falls_through = !is_branch && !leaves,
        .calls = word >> 26 == 0x25 /* bl */ || (word & 0xfffffc1f) == 0xd63f0000 /* blr */,
        .jumps = is_branch || is_test || is_conditional,
        .distance = is_branch ? branch_distance(word, 0, 26) : branch_distance(word, 5, is_test ? 14 : 19),
        .could_poll = (word & 0xfffffc1f) == 0xb940001f, /* ldr wzr, [xN] */
    };
}
