/* A function's arguments and result, in the registers that a uprobe's program is given. */
#pragma once

#include "bpf/kernel/features.h"
#include "bpf/kernel/functions.h"

#if defined(__TARGET_ARCH_x86)

/* From 0 to 5, and known when compiling. */
static __always_inline __u64 call_argument(const struct pt_regs *ctx, int number)
{
    return number == 0   ? ctx->di
           : number == 1 ? ctx->si
           : number == 2 ? ctx->dx
           : number == 3 ? ctx->cx
           : number == 4 ? ctx->r8
                         : ctx->r9;
}

static __always_inline __u64 call_result(const struct pt_regs *ctx)
{
    return ctx->ax;
}

static __always_inline __u64 call_pc(const struct pt_regs *ctx)
{
    return ctx->ip;
}

/* At a function's first instruction. */
static __always_inline __u64 call_return_address(const struct pt_regs *ctx)
{
    __u64 address = 0;
    bpf_probe_read_user(&address, sizeof(address), (const void *)ctx->sp);
    return address;
}

/* What the stack pointer was at the first instruction of the function that has just returned. */
static __always_inline __u64 call_entry_sp(const struct pt_regs *ctx)
{
    return ctx->sp - sizeof(__u64);
}

#elif defined(__TARGET_ARCH_arm64)

static __always_inline __u64 call_argument(const struct pt_regs *ctx, int number)
{
    return number == 0   ? ctx->regs[0]
           : number == 1 ? ctx->regs[1]
           : number == 2 ? ctx->regs[2]
           : number == 3 ? ctx->regs[3]
           : number == 4 ? ctx->regs[4]
                         : ctx->regs[5];
}

static __always_inline __u64 call_result(const struct pt_regs *ctx)
{
    return ctx->regs[0];
}

static __always_inline __u64 call_pc(const struct pt_regs *ctx)
{
    return ctx->pc;
}

/* Not yet signed, at a function's first instruction. */
static __always_inline __u64 call_return_address(const struct pt_regs *ctx)
{
    return ctx->regs[30];
}

static __always_inline __u64 call_entry_sp(const struct pt_regs *ctx)
{
    return ctx->sp;
}

#endif

/* A session's program runs at a function's entry, and at its return only if it asks to. */
static __always_inline bool is_session_return(struct pt_regs *ctx)
{
    return kernel_has(FEATURE_UPROBE_SESSIONS) && bpf_get_func_ip(ctx) != call_pc(ctx);
}

/* A set's program runs only in its process. A perf event's runs in all that share its memory. */
static __always_inline bool probes_fire_in_others(void)
{
    return !kernel_has(FEATURE_UPROBE_SETS);
}

/* What a session's program returns. Any other's must return 0, or the hit would be recorded by perf too. */
static __always_inline int session_verdict(bool needs_return)
{
    __u64 skips = kernel_has(FEATURE_UPROBE_SESSIONS) && !needs_return;
    OPAQUE(skips);
    return (int)(skips & 1);
}
