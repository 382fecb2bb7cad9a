#include "runtime/hotspot/frames.h"

#include "include/runtime/hotspot/probes.h"
#include "include/runtime/hotspot/word.h"
#include "profile/model/java_name.h"

/* The walker passes this frame without a word when it comes from a virtual thread's frames in the heap.
 * Leaving it out everywhere keeps one call chain from showing as two. */
#define CONTINUATION_ENTRY "jdk.internal.vm.Continuation.enterSpecial"

static void append(struct profile *profile, struct frame frame, GArray *frames)
{
    frame.runtime = RUNTIME_JVM;
    if (!frame.name) {
        frame.name = profile_intern(profile, NAME_UNKNOWN);
        frame.flags |= FRAME_UNNAMED;
    }
    frame_id id = profile_add_frame(profile, &frame);
    g_array_append_val(frames, id);
}

static void append_method(struct profile *profile, const struct method *method, struct frame frame,
                          GArray *frames)
{
    if (method) {
        frame.name = profile_intern(profile, method->name);
        frame.signature = profile_intern(profile, method->signature);
        frame.file = profile_intern(profile, method->file);
    }
    append(profile, frame, frames);
}

static void append_compiled(struct profile *profile, const struct site *site, GArray *frames)
{
    if (!site) {
        append(profile, (struct frame){.kind = FRAME_COMPILED}, frames);
        return;
    }
    for (size_t i = 0; i < site->count; i++) {
        const struct method *method = site->frames[i].method;
        uint32_t flags = i + 1 < site->count ? FRAME_INLINED : 0;
        if (!method || !g_str_equal(method->name, CONTINUATION_ENTRY))
            append_method(
                profile, method,
                (struct frame){.kind = FRAME_COMPILED, .line = site->frames[i].line, .flags = flags}, frames);
    }
}

static void append_interpreted(struct sites *sites, struct profile *profile, uint64_t address, uint64_t place,
                               GArray *frames)
{
    const struct method *method = sites_interpreted(sites, address, (uint32_t)(place >> JVM_BYTECODE_BITS));
    uint32_t line = method ? method_line(method, (uint16_t)place) : 0;
    append_method(profile, method, (struct frame){.kind = FRAME_INTERPRETED, .line = line}, frames);
}

char *jvm_class_name(const struct vm *vm, uint64_t symbol)
{
    g_autofree char *internal = vm_symbol(vm, symbol);
    if (!internal)
        return NULL;
    if (internal[0] != '[') {
        /* As in a method's name, without what differs from run to run. */
        g_autofree char *dotted = java_method_name(internal, "");
        return g_strndup(dotted, strlen(dotted) - g_str_has_suffix(dotted, "."));
    }
    GString *name = g_string_new(NULL);
    java_append_class(name, internal, strlen(internal));
    return g_string_free(name, FALSE);
}

/* For g_free, or NULL. */
static char *read_class_name(const struct vm *vm, uint64_t payload)
{
    uint64_t klass = payload & ((1ULL << JVM_CLASS_ADDRESS_BITS) - 1),
             mark = payload >> JVM_CLASS_ADDRESS_BITS;
    uint64_t symbol = vm_pointer(vm, klass + vm->schema.klass.name);
    return !mark || mark == jvm_class_mark(symbol) ? jvm_class_name(vm, symbol) : NULL;
}

static void append_class(struct jvm *jvm, struct profile *profile, uint64_t payload, GArray *frames)
{
    g_autofree char *name = jvm && jvm_bind(jvm) ? read_class_name(jvm_vm(jvm), payload) : NULL;
    frame_id id = profile_add_named_frame(profile, name ? name : NAME_UNKNOWN, FRAME_MARKER);
    g_array_append_val(frames, id);
}

size_t symbolize_jvm(struct jvm *jvm, struct profile *profile, const __u64 *words, size_t count,
                     GArray *frames)
{
    struct sites *sites = jvm ? jvm_sites(jvm) : NULL;
    uint64_t payload = words[0] & WORD_PAYLOAD_MASK;
    uint32_t kind = word_kind(words[0]);
    /* A truncated stack may end in the middle of a frame. */
    bool is_pair = kind == WORD_JAVA_INTERPRETED && count >= 2;

    if (kind == WORD_JAVA_CLASS)
        append_class(jvm, profile, payload, frames);
    else if (sites && is_pair)
        append_interpreted(sites, profile, payload, words[1], frames);
    else if (sites && kind == WORD_JAVA_COMPILED)
        append_compiled(profile, sites_compiled(sites, payload), frames);
    else if (sites && kind == WORD_JAVA_STUB)
        append(profile,
               (struct frame){.kind = FRAME_JIT, .name = profile_intern(profile, sites_stub(sites, payload))},
               frames);
    else
        append(profile, (struct frame){.kind = FRAME_COMPILED}, frames);
    return is_pair ? 2 : 1;
}
