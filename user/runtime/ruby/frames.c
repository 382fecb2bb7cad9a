#include "runtime/ruby/frames.h"

#include <string.h>

#include "include/runtime/ruby/layout.h"

#define MARKER_GVL_WAIT MARKER_TURN_PREFIX "GVL]"
#define MARKER_COLLECTION "[garbage collection]"

static char *text_of(struct reader piece)
{
    return g_strndup(piece.size ? (const char *)piece.data : "", piece.size);
}

/* A label is a method's name, or "<main>" or the like, after any of "block in", "block (2 levels) in",
 * "rescue in" and "ensure in". An anonymous class has no name, and one within it a name that begins with #.
 */
static char *qualify(const char *label, const char *class, uint64_t facts)
{
    while (facts & RUBY_IS_RESCUE &&
           (g_str_has_prefix(label, "rescue in ") || g_str_has_prefix(label, "ensure in ")))
        label += strlen("rescue in ");
    const char *last_in = facts & RUBY_IS_C_METHOD ? NULL : g_strrstr(label, " in ");
    const char *method = last_in ? last_in + strlen(" in ") : label;
    bool is_method = *method != '<' || !g_ascii_isalpha(method[1]);
    if (!*method || !*class || *class == '#' || !is_method)
        return g_strdup(label);
    return g_strdup_printf("%.*s%s%c%s", (int)(method - label), label, class,
                           facts & RUBY_IS_SINGLETON ? '.' : '#', method);
}

void ruby_name_frame(const struct described_function *function, uint64_t position, struct profile *dictionary,
                     struct frame *frame)
{
    if (function->facts & (RUBY_WAITS_FOR_GVL | RUBY_COLLECTS)) {
        const char *name = function->facts & RUBY_COLLECTS ? MARKER_COLLECTION : MARKER_GVL_WAIT;
        *frame = (struct frame){.name = profile_intern(dictionary, name), .kind = FRAME_MARKER};
        return;
    }
    g_autofree char *label = text_of(function->pieces[PIECE_NAME]);
    g_autofree char *class = text_of(function->pieces[PIECE_RUBY_CLASS]);
    g_autofree char *file = text_of(function->pieces[PIECE_FILE]);
    g_autofree char *name = qualify(label, class, function->facts);
    frame->name = profile_intern(dictionary, name);
    frame->file = profile_intern(dictionary, file);
    frame->line = position <= INT32_MAX ? (uint32_t)position : 0;
}

static bool has_any_prefix(const char *name, const char *const *prefixes)
{
    while (*prefixes && !g_str_has_prefix(name, *prefixes))
        prefixes++;
    return *prefixes != NULL;
}

bool ruby_is_dispatcher(const char *name)
{
    static const char *const dispatchers[] = {
        "vm_call",
        "vm_invoke",
        "vm_yield",
        "vm_sendish",
        "vm_exec",
        "rb_vm_call",
        "rb_vm_invoke",
        "rb_vm_send",
        "rb_vm_opt_send",
        "call_cfunc",
        "ractor_safe_call_cfunc",
        "invoke_block",
        "invoke_bmethod",
        "builtin_invoker",
        "rb_yield",
        "rb_ec_yield",
        "rb_funcall",
        "rb_call0",
        "rb_iterate",
        "rb_block_call",
        "send_internal",
        NULL,
    };
    return has_any_prefix(name, dispatchers);
}

/* The step marks a thread that is in the GVL's queue. One may also wait for the mutex that guards the queue,
 * or for the thread to which it has yielded; and a stack that is taken when a wait ends is of one that has
 * just left the queue. */
const char *ruby_explain_call(const struct profile *dictionary, const frame_id *frames, size_t count)
{
    static const char *const takers[] = {
        "gvl_",
        "thread_sched_yield",
        "thread_sched_to_running",
        "blocking_region_end",
        "rb_nogvl",
        "rb_thread_io_blocking",
        "rb_thread_fd_select",
        "rb_thread_wait_for_single_fd",
        "rb_thread_schedule",
        "rb_threadptr_execute_interrupts",
        NULL,
    };
    /* rb_thread_fd_select waits in a function that it hands to rb_ensure. */
    static const char *const helpers[] = {"rb_native_", "rb_ensure", "thread_sched_lock",
                                          "thread_sched_wait_running_turn", NULL};
    const char *called = profile_string(dictionary, profile_frame(dictionary, frames[0])->name),
               *taker = NULL;
    if (!strstr(called, "pthread_mutex_lock") && !(strstr(called, "pthread_cond_") && strstr(called, "wait")))
        return NULL;
    for (size_t i = 1; i < count; i++) {
        const struct frame *caller = profile_frame(dictionary, frames[i]);
        const char *name = profile_string(dictionary, caller->name);
        if (caller->kind == FRAME_MARKER || caller->runtime == RUNTIME_RUBY)
            return caller->kind != FRAME_MARKER && taker && has_any_prefix(taker, takers) ? MARKER_GVL_WAIT
                                                                                          : NULL;
        if (!taker && !(caller->flags & FRAME_UNNAMED) && !has_any_prefix(name, helpers))
            taker = name;
    }
    return NULL;
}
