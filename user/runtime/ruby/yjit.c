#include "runtime/ruby/yjit.h"

#include "include/runtime/ruby/layout.h"

/* YJIT maps its code as near to Ruby's own as it can. */
#define REACH_BYTES (64ULL << 30)

/* It saves the three first preserved registers, and puts its own values there. */
#define TAKEN_REGISTERS 7

#ifdef __aarch64__
/* It begins with a frame record. */
static void describe_frames(struct jit_code codes[JIT_CODES])
{
    codes[0].rule = (struct unwind_rule){.kind = UNWIND_REGISTER,
                                         .cfa_register = 29,
                                         .cfa_offset = 16,
                                         .ra_offset = -8,
                                         .fp_offset = -16,
                                         .lost = TAKEN_REGISTERS};
    codes[0].shifts = 1;
}
#else
/* The frame holds those three, and with --yjit-perf the frame pointer twice. Other sizes are rare, so they
 * are tried last: it has less while it is entered and left, and more around some calls. */
static void describe_frames(struct jit_code codes[JIT_CODES])
{
    codes[0].rule = (struct unwind_rule){.kind = UNWIND_REGISTER,
                                         .cfa_register = 7,
                                         .cfa_offset = 8,
                                         .ra_offset = -8,
                                         .lost = TAKEN_REGISTERS};
    codes[0].shifts = 1 << 3 | 1 << 5;
    codes[1] = codes[0];
    codes[1].shifts ^= (1 << 20) - 1;
}
#endif

void ruby_describe_jit(const struct interpreting_process *process, struct jit_code codes[JIT_CODES])
{
    const struct ruby_layout *layout = (const struct ruby_layout *)process->layout->own;
    const struct mapping *code = process->interpreter;
    codes[0] = (struct jit_code){.start = code->start - MIN(code->start, REACH_BYTES),
                                 .end = code->end + REACH_BYTES,
                                 .callers_start = code->start,
                                 .callers_end = code->end};
    /* Before 3.3, helpers of the core enter it too. */
    if (layout->version >= RUBY_VERSION(3, 3)) {
        uint64_t bias = code->start - code->file_offset - process->layout->segments[0].address_less_offset;
        codes[0].callers_start = bias + layout->loop_start;
        codes[0].callers_end = bias + layout->loop_end;
    }
    describe_frames(codes);
}
