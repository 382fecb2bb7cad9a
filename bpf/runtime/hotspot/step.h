/* Leaves a frame of code that HotSpot generated: interpreted, compiled, or a stub. A frame that has called
 * Java is in its settled shape and is left here; any other may be half built, and goes to the architecture's
 * rules.
 *
 * These are inlined into the walker's step, and what they call may nest five deep. */
#pragma once

#include "bpf/runtime/hotspot/virtual.h"
#include "include/runtime/hotspot/word.h"
#if defined(__TARGET_ARCH_arm64) || (!defined(__bpf__) && defined(__aarch64__))
#include "bpf/runtime/hotspot/arm64.h"
#else
#include "bpf/runtime/hotspot/x86.h"
#endif

/* Makes this the method of the hotspot state; nonzero if all that it points to can be read. */
WALK_FUNCTION(int, hotspot_identify_method, struct walk *walk, __u64 method)
{
    if (!walk || !method)
        return 0;
    struct hotspot_state *state = &walk->hotspot;
    const struct jvm_layout *layout = &state->layout;
    if (method == state->method)
        return 1;
    __u64 body = jvm_word(walk, method + layout->method_body);
    if (!read_header(walk, body, layout->body_bytes))
        return 0;
    __u64 pool = header_field(walk, layout->body_pool);
    if (!pool || pool != state->pool) {
        __u64 name = jvm_word(walk, jvm_word(walk, pool + layout->pool_holder) + layout->class_name);
        __u16 hash;
        if (!walk_read(walk, name + layout->symbol_hash, &hash, sizeof(hash)))
            return 0;
        state->pool = pool;
        state->class_fingerprint = jvm_class_fingerprint(name, hash);
    }
    state->method = method;
    state->bytecodes = body + layout->body_bytes;
    state->bytecode_count = (__u16)header_field(walk, layout->body_code_size);
    state->method_fingerprint = jvm_method_fingerprint(
        state->class_fingerprint, (__u16)header_field(walk, layout->body_name),
        (__u16)header_field(walk, layout->body_signature), (__u16)state->bytecode_count);
    return 1;
}

/* Pushes the interpreted frame at fp; 0 if there is none. */
WALK_FUNCTION(int, hotspot_push_interpreted, struct walk *walk)
{
    if (!walk || !hotspot_identify_method(walk, walk_stack_word(walk, walk->fp - SLOT_METHOD)))
        return 0;
    const struct hotspot_state *state = &walk->hotspot;
    /* The slot is brought up to date only for calls. A native method has 0 in it, and JDK 8 keeps the index
     * itself there during a collection. */
    __u64 index = register_value(walk, REGISTER_BYTECODE) - state->bytecodes;
    if (index >= state->bytecode_count) {
        __u64 saved = walk_stack_word(walk, walk->fp - state->layout.bytecode_slot * 8ULL);
        index = saved < state->bytecodes ? saved : saved - state->bytecodes;
    }
    if (index > state->bytecode_count)
        return 0;
    walk_push_private(walk, word_make(WORD_JAVA_INTERPRETED, state->method));
    walk_push(walk,
              word_make(WORD_JAVA_BYTECODE, (__u64)state->method_fingerprint << JVM_BYTECODE_BITS | index));
    return 1;
}

/* Whether fp is the frame that is running, rather than an older one or one that is still being built. */
WALK_INLINE bool is_running_frame(struct walk *walk)
{
    __u64 last_slot = walk->fp - walk->hotspot.layout.bytecode_slot * 8ULL;
    if (!within(walk, last_slot, LARGEST_JAVA_FRAME_BYTES))
        return false;
    __u64 last_sp = walk_stack_word(walk, walk->fp - SLOT_LAST_SP);
    return !last_sp || arch_is_at_last_sp(walk, last_sp);
}

WALK_INLINE bool interpreted_step(struct walk *walk)
{
    bool settled = is_calling_java(walk);
    if (!(settled || is_running_frame(walk)) || !hotspot_push_interpreted(walk))
        return !settled && arch_leave_interpreter_gap(walk);

    __u64 fp = walk->fp;
    if (walk->hotspot.chunk) {
        __u64 locals = frame_link(walk, fp - (walk->hotspot.layout.bytecode_slot - 1ULL) * 8, fp);
        if (locals + 8 >= walk->hotspot.chunk_end)
            return leave_chunk(walk);
    }
    __u64 sender_sp = frame_link(walk, fp - SLOT_SENDER_SP, fp), caller_fp = frame_link(walk, fp, fp);
    return_from_java(walk, walk_stack_word(walk, fp + 8), sender_sp, caller_fp);
    /* On arm64 a frame may be built within an interpreted caller's operand stack, above that caller's sp. */
    return sender_sp > fp || caller_fp > fp;
}

/* A frame that awaits deoptimization returns to a handler, and keeps its true return address in a slot. */
WALK_INLINE __u64 original_pc(struct walk *walk)
{
    const struct hotspot_blob *blob = &walk->hotspot.blob;
    if (walk->pc != blob->deopt_handlers[0] && walk->pc != blob->deopt_handlers[1])
        return walk->pc;
    return walk_stack_word(walk, walk->sp + blob->original_pc_slot);
}

WALK_INLINE bool compiled_step(struct walk *walk)
{
    const struct hotspot_blob *blob = &walk->hotspot.blob;
    if (walk->pc >= blob->stubs && arch_leave_trampoline(walk))
        return true;
    __u64 pc = original_pc(walk), end = walk->sp + blob->frame_bytes;
    if (pc < blob->code || pc >= blob->end)
        return false;
    __u64 site = jvm_compiled_site(pc - walk->hotspot.layout.code_low, (__u32)blob->compile_id);
    site |= walk->interrupted ? 0 : JVM_CALLING;
    if (!is_calling_java(walk)) {
        bool in_prologue = pc < blob->body;
        int left = arch_leave_compiled(walk, blob->frame_bytes);
        site |= in_prologue || left == LEFT_OUTSIDE_BODY ? JVM_OUTSIDE_BODY : 0;
        walk_push_private(walk, word_make(WORD_JAVA_COMPILED, site));
        return left != 0;
    }
    walk_push_private(walk, word_make(WORD_JAVA_COMPILED, site));
    if (walk->hotspot.chunk && end + 16 >= walk->hotspot.chunk_end)
        return leave_chunk(walk);
    __u64 caller_fp = frame_link(walk, end - 16, end - 16);
    return_from_java(walk, walk_stack_word(walk, end - 8), end, caller_fp);
    return blob->frame_bytes != 0;
}

/* The stubs through which native code calls Java keep a frame pointer, which every Java frame restores. */
WALK_INLINE bool entry_step(struct walk *walk)
{
    walk->base = 0;
    return within(walk, walk->fp, LARGEST_JAVA_FRAME_BYTES) && leave_frame_ending(walk, walk->fp + 16);
}

WALK_INLINE bool stub_step(struct walk *walk)
{
    __u64 name = jvm_word(walk, walk->hotspot.blob.name);
    if (name == NAME_ADAPTERS)
        return arch_leave_adapter(walk);
    if (name == NAME_VTABLE_STUBS || name == NAME_INLINE_CACHES)
        return arch_leave_dispatch_stub(walk);
    if (name == NAME_FIELD_GETTER && arch_leave_field_getter(walk))
        return true;
    if (name == NAME_HANDLE_ADAPTERS)
        return arch_leave_interpreter_gap(walk);
    if (!arch_leave_stub(walk, walk->hotspot.blob.frame_bytes))
        return false;
    /* The interpreted frames that replace a compiled one are laid out before they are filled in. */
    return !((name == NAME_DEOPTIMIZATION || name == NAME_UNCOMMON_TRAP) && in_interpreter(walk, walk->pc));
}

WALK_INLINE bool leave_generated_frame(struct walk *walk)
{
    __u64 pc = walk->pc;
    if (in_interpreter(walk, pc))
        return interpreted_step(walk);
    bool is_call_stub = pc == walk->hotspot.layout.call_stub_return;
    if (!is_call_stub && !hotspot_find_blob(walk, pc))
        return false;
    if (!is_call_stub && walk->hotspot.blob.is_nmethod)
        return compiled_step(walk);
    if (walk->hotspot.chunk)
        return false;
    if (!is_call_stub && is_calling_java(walk) && is_return_barrier(walk, pc)) {
        __u64 chunk = hotspot_find_entry(walk);
        return chunk && hotspot_enter_chunk(walk, chunk);
    }
    walk_push_private(walk, word_make(WORD_JAVA_STUB, pc));
    return is_call_stub || is_calling_java(walk) ? entry_step(walk) : stub_step(walk);
}

WALK_INLINE void hotspot_step(struct walk *walk)
{
    struct hotspot_state *state = &walk->hotspot;
    if (walk->state_owner != WALKER_HOTSPOT) {
        const struct code_layout *layout = walk_find_layout(walk);
        if (walker_of(layout) != WALKER_HOTSPOT) {
            walk_stop(walk, WALK_INCOMPLETE);
            return;
        }
        walk->state_owner = WALKER_HOTSPOT;
        state->layout = *jvm_layout_in(layout);
        walk->owned_start = state->layout.code_low;
        walk->owned_end = state->layout.code_high;
        state->blob.end = state->calling_sp = state->method = state->pool = state->chunk = 0;
    }
    /* Code that a library generated, such as a libffi closure. */
    if (!in_code_cache(walk, walk->pc)) {
        walk_push_private(walk, word_make(WORD_ADDRESS, walk->pc - !walk->interrupted));
        walk->stop_reason = STOP_GENERATED_CODE;
    }
    if (!in_code_cache(walk, walk->pc) || !leave_generated_frame(walk) ||
        (is_calling_java(walk) && !in_code_cache(walk, walk->pc)))
        walk_stop(walk, WALK_INCOMPLETE);
}
