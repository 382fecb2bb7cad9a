/* Finds the parts of an x86-64 instruction. The walker needs that in BPF, where no library can run. All
 * other code uses user/object/decode, which tests/unit/hotspot/test_x86_instruction.c compares this with. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

/* libbpf cannot place a static variable in a section that has others. */
#ifdef __bpf__
#define X86_TABLE __attribute__((section(".rodata.x86"))) static const
#else
#define X86_TABLE static const
#endif

/* What follows each opcode, sixteen to a row: first those of one byte, then those after 0x0f.
 *
 *     .  nothing           m  ModRM            j  8-bit jump       p  it is a prefix
 *     b  a byte            B  ModRM and b      J  32-bit jump      x  execution does not go on
 *     z  16 or 32 bits     Z  ModRM and z      t  ModRM, and for `test` an immediate
 *     v  up to 64 bits     a  an address       ?  not decoded */
X86_TABLE char x86_forms[] = "mmmmbz??mmmmbz??"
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
                             "p?ppx.tt......mm"

                             "mmmm?.?????x?m??"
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

enum x86_opcode {
    X86_ESCAPE = 0x0f,
    X86_ESCAPE_38 = 0x38,
    X86_ESCAPE_3A = 0x3a,
    X86_PUSH = 0x50, /* these two, and X86_MOV_CONSTANT, are added to a register's number */
    X86_POP = 0x58,
    X86_EVEX = 0x62,
    X86_OPERAND_SIZE = 0x66,
    X86_PUSH_WORD = 0x68,
    X86_PUSH_BYTE = 0x6a,
    X86_ARITHMETIC_WORD = 0x81,
    X86_ARITHMETIC_BYTE = 0x83,
    X86_TEST = 0x85,
    X86_STORE = 0x89,
    X86_LOAD = 0x8b,
    X86_LEA = 0x8d,
    X86_POP_MEMORY = 0x8f,
    X86_PUSH_FLAGS = 0x9c,
    X86_POP_FLAGS = 0x9d,
    X86_MOV_CONSTANT = 0xb8,
    X86_RET = 0xc3,
    X86_VEX_LONG = 0xc4,
    X86_VEX_SHORT = 0xc5,
    X86_LEAVE = 0xc9,
    X86_CALL = 0xe8,
    X86_JMP_LONG = 0xe9,
    X86_JMP_SHORT = 0xeb,
    X86_GROUP_TEST_BYTE = 0xf6,
    X86_GROUP_INDIRECT = 0xff,
    X86_ESCAPED = 0x100, /* added to the last byte of a longer opcode */
};

/* The middle field of ModRM, for opcodes that stand for several operations. */
enum x86_variant {
    X86_ADD = 0,
    X86_AND = 4,
    X86_SUB = 5,
    X86_CMP = 7,
    X86_CALL_INDIRECT = 2,
    X86_JMP_INDIRECT = 4,
    X86_JMP_FAR = 5,
    X86_PUSH_MEMORY = 6,
};

#define X86_REX_WIDE 8
#define X86_MOST_PREFIXES 4

/* In the order of its parts. A part that it lacks is 0. */
struct x86_instruction {
    __u8 length; /* of what has been decoded so far */
    __u8 is_narrow;
    __u8 rex;
    char form;
    __u16 opcode;
    __u8 modrm;
    __u8 sib;
    __u8 displacement_bytes;
    __u8 immediate_bytes;
};

static inline __u32 x86_variant(const struct x86_instruction *instruction)
{
    return instruction->modrm >> 3 & 7;
}

static inline bool x86_has_memory_operand(const struct x86_instruction *instruction)
{
    return instruction->modrm >> 6 != 3;
}

/* Each step of decoding takes the instruction's first eight bytes, as a little-endian word, and an
 * instruction that began as zeros. They are apart so that the verifier can take them one at a time. */
static inline __u8 x86_next_byte(__u64 code, struct x86_instruction *instruction)
{
    return code >> (instruction->length++ * 8 & 63);
}

static inline void x86_decode_prefixes(__u64 code, struct x86_instruction *instruction)
{
    for (__u32 i = 0; i <= X86_MOST_PREFIXES; i++) {
        __u8 byte = x86_next_byte(code, instruction);
        instruction->opcode = byte;
        instruction->form = x86_forms[byte];
        if (instruction->form != 'p')
            return;
        instruction->is_narrow |= byte == X86_OPERAND_SIZE;
        instruction->rex = byte >> 4 == 4 ? byte : 0;
    }
    instruction->form = '?';
}

static inline void x86_decode_escape(__u64 code, struct x86_instruction *instruction)
{
    __u32 first = instruction->opcode, map = 1;
    if (first == X86_EVEX || first == X86_VEX_LONG || first == X86_VEX_SHORT) {
        __u8 payload = x86_next_byte(code, instruction);
        map = first == X86_VEX_SHORT ? 1 : payload & 7;
        instruction->length += first == X86_EVEX ? 2 : first == X86_VEX_LONG;
    } else if (first != X86_ESCAPE) {
        return;
    }
    __u8 last = x86_next_byte(code, instruction);
    if (first == X86_ESCAPE && (last == X86_ESCAPE_38 || last == X86_ESCAPE_3A)) {
        map = last == X86_ESCAPE_38 ? 2 : 3;
        instruction->length++;
    }
    instruction->opcode = X86_ESCAPED + last;
    instruction->form = (char)(map == 1 ? x86_forms[X86_ESCAPED + last] : map == 3 ? 'B' : 'm');
}

static inline void x86_decode_modrm(__u64 code, struct x86_instruction *instruction)
{
    char form = instruction->form;
    if (form != 'm' && form != 'B' && form != 'Z' && form != 't')
        return;
    instruction->modrm = x86_next_byte(code, instruction);
    __u8 mode = instruction->modrm >> 6, base = instruction->modrm & 7;
    if (mode != 3 && base == 4) {
        instruction->sib = x86_next_byte(code, instruction);
        base = instruction->sib & 7;
    }
    instruction->displacement_bytes = mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0;
    if (form == 't' && x86_variant(instruction) < 2)
        instruction->form = instruction->opcode == X86_GROUP_TEST_BYTE ? 'B' : 'Z';
}

/* The last step; false if the instruction is not understood. */
static inline bool x86_decode_length(struct x86_instruction *instruction)
{
    char form = instruction->form;
    bool is_wide = instruction->rex & X86_REX_WIDE, is_known = form != '?' && instruction->length <= 8;
    if (form == 'b' || form == 'B' || form == 'j')
        instruction->immediate_bytes = 1;
    else if (form == 'a' || (form == 'v' && is_wide))
        instruction->immediate_bytes = 8;
    else if (form == 'z' || form == 'Z' || form == 'v' || form == 'J')
        instruction->immediate_bytes = instruction->is_narrow && !is_wide && form != 'J' ? 2 : 4;
    instruction->length += instruction->displacement_bytes + instruction->immediate_bytes;
    return is_known;
}
