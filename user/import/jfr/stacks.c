#include "import/jfr/stacks.h"

#include <inttypes.h>

#include "import/format.h"
#include "import/java_text/java_frame.h"
#include "import/samples/memo.h"
#include "profile/model/java_name.h"

struct jfr_stacks {
    const struct jfr_chunk *chunk;
    struct profile *profile;
    struct frame_list *frames;
    struct memo *known_frames, *known_leaves, *known_labels;
    GString *class, *name, *descriptor;
};

struct jfr_stacks *jfr_stacks_create(const struct jfr_chunk *chunk, struct profile *profile)
{
    struct jfr_stacks *stacks = g_new(struct jfr_stacks, 1);
    *stacks = (struct jfr_stacks){
        .chunk = chunk,
        .profile = profile,
        .frames = frame_list_create(),
        .known_frames = memo_create(),
        .known_leaves = memo_create(),
        .known_labels = memo_create(),
        .class = g_string_new(NULL),
        .name = g_string_new(NULL),
        .descriptor = g_string_new(NULL),
    };
    return stacks;
}

void jfr_stacks_destroy(struct jfr_stacks *stacks)
{
    if (!stacks)
        return;
    g_free(stacks->frames);
    memo_destroy(stacks->known_frames);
    memo_destroy(stacks->known_leaves);
    memo_destroy(stacks->known_labels);
    g_string_free(stacks->class, TRUE);
    g_string_free(stacks->name, TRUE);
    g_string_free(stacks->descriptor, TRUE);
    g_free(stacks);
}

static const uint32_t *recall(struct memo *memo, uint64_t first, uint64_t second, uint64_t third)
{
    const uint64_t key[] = {first, second, third};
    size_t count;
    return memo_find(memo, (struct substring){(const char *)key, sizeof(key)}, &count);
}

static uint32_t remember(struct memo *memo, uint32_t number)
{
    memo_add(memo, &number, 1);
    return number;
}

static uint32_t keep(struct jfr_constant *constant, enum jfr_role role, uint32_t made)
{
    constant->made_as = role;
    constant->made = made;
    return made;
}

static struct frame method_frame(struct jfr_stacks *stacks, struct jfr_value value)
{
    struct profile *profile = stacks->profile;
    struct jfr_constant *constant = jfr_find_constant(stacks->chunk, value);
    if (!constant)
        return (struct frame){.name = profile_intern(profile, NAME_UNKNOWN), .flags = FRAME_UNNAMED};
    if (constant->made_as == JFR_METHOD)
        return *profile_frame(profile, constant->made);
    struct jfr_record method;
    jfr_constant_record(stacks->chunk, constant, &method);
    struct substring class =
        jfr_text(stacks->chunk, method.values[stacks->chunk->is_old ? JFR_CLASS : JFR_TYPE], stacks->class);
    struct substring name = jfr_text(stacks->chunk, method.values[JFR_NAME], stacks->name);
    struct substring descriptor = jfr_text(stacks->chunk, method.values[JFR_DESCRIPTOR], stacks->descriptor);
    /* async-profiler writes a native function as a method of its library, with one of these descriptors. */
    struct frame frame = {.kind = FRAME_NATIVE};
    if (class.length && !substring_is(descriptor, "()L;") && !substring_is(descriptor, "(Lk;)L;")) {
        frame = java_method_frame(profile, class, name, descriptor);
    } else {
        frame.name = name.length ? intern_substring(profile, name) : intern_stand_in(profile, class);
        frame.module = intern_substring(profile, class);
    }
    keep(constant, JFR_METHOD, profile_add_frame(profile, &frame));
    return frame;
}

static frame_id make_frame(struct jfr_stacks *stacks, const struct jfr_record *record)
{
    struct frame frame = method_frame(stacks, record->values[JFR_METHOD]);
    struct substring type = jfr_text(stacks->chunk, record->values[JFR_TYPE], stacks->name);
    frame.line = (uint32_t)MAX((int32_t)record->values[JFR_LINE].number, 0);
    if (substring_is(type, "Interpreted") && frame.kind == FRAME_COMPILED)
        frame.kind = FRAME_INTERPRETED;
    else if (substring_is(type, "Inlined"))
        frame.flags |= FRAME_INLINED;
    else if (substring_is(type, "C++"))
        frame.kind = FRAME_CPP;
    else if (substring_is(type, "Kernel"))
        frame.kind = FRAME_KERNEL;
    /* It follows from the kind, which is known only now. */
    frame.runtime = RUNTIME_NONE;
    return profile_add_frame(stacks->profile, &frame);
}

static bool add_marker(struct jfr_stacks *stacks, const char *name, GError **error)
{
    return frame_list_add(stacks->frames, profile_add_named_frame(stacks->profile, name, FRAME_MARKER),
                          error);
}

static bool collect_frames(struct jfr_stacks *stacks, const struct jfr_constant *constant, GError **error)
{
    struct jfr_record trace, record = {0};
    jfr_constant_record(stacks->chunk, constant, &trace);
    const struct jfr_field *field = trace.values[JFR_FRAMES].field;
    if (!field || !field->is_array || field->encoding != JFR_STRUCT)
        return true;
    struct reader reader = jfr_reader_at(stacks->chunk, trace.values[JFR_FRAMES].number);
    for (uint64_t left = jfr_read_number(stacks->chunk, &reader, JFR_INT);
         left && jfr_read_record(stacks->chunk, &reader, field->type, &record); left--) {
        const frame_id *known = recall(stacks->known_frames, record.values[JFR_METHOD].number,
                                       record.values[JFR_LINE].number, record.values[JFR_TYPE].number);
        if (!frame_list_add(stacks->frames,
                            known ? *known : remember(stacks->known_frames, make_frame(stacks, &record)),
                            error))
            return false;
    }
    return !trace.values[JFR_TRUNCATED].number || add_marker(stacks, MARKER_TRUNCATED, error);
}

static bool trace_stack(struct jfr_stacks *stacks, struct jfr_value value, stack_id *stack, GError **error)
{
    struct jfr_constant *constant = jfr_find_constant(stacks->chunk, value);
    if (constant && constant->made_as == JFR_STACK) {
        *stack = constant->made;
        return true;
    }
    if ((constant && !collect_frames(stacks, constant, error)) ||
        (!stacks->frames->depth && !add_marker(stacks, MARKER_LOST, error)))
        return false;
    *stack = frame_list_take_reversed(stacks->frames, stacks->profile);
    if (constant)
        keep(constant, JFR_STACK, *stack);
    return true;
}

string_id jfr_event_name(struct jfr_stacks *stacks, const struct jfr_record *event, enum jfr_role role)
{
    struct jfr_constant *constant = jfr_find_constant(stacks->chunk, event->values[role]);
    if (!constant || constant->made_as == role)
        return constant ? constant->made : 0;
    struct substring text = jfr_text(stacks->chunk, event->values[role], stacks->name);
    if (role == JFR_STATE)
        substring_take_prefix(&text, "STATE_");
    java_append_class(g_string_truncate(stacks->class, 0), text.text, text.length);
    return keep(constant, role,
                profile_intern_bytes(stacks->profile, stacks->class->str, stacks->class->len));
}

bool jfr_event_stack(struct jfr_stacks *stacks, const struct jfr_record *event, bool class_on_top,
                     stack_id *stack, GError **error)
{
    if (!trace_stack(stacks, event->values[JFR_STACK], stack, error))
        return false;
    struct frame leaf = {.name = class_on_top ? jfr_event_name(stacks, event, JFR_CLASS) : 0,
                         .kind = FRAME_MARKER};
    const stack_id *known = leaf.name ? recall(stacks->known_leaves, *stack, leaf.name, 0) : stack;
    if (known) {
        *stack = *known;
        return true;
    }
    size_t depth;
    const frame_id *frames = profile_stack(stacks->profile, *stack, &depth);
    if (!frame_list_append(stacks->frames, frames, depth, error) ||
        !frame_list_add(stacks->frames, profile_add_frame(stacks->profile, &leaf), error))
        return false;
    *stack =
        remember(stacks->known_leaves, profile_add_stack(stacks->profile, stacks->frames->frames, depth + 1));
    stacks->frames->depth = 0;
    return true;
}

static label_set_id thread_labels(struct jfr_stacks *stacks, struct jfr_value value)
{
    struct jfr_constant *constant = jfr_find_constant(stacks->chunk, value);
    if (!constant || constant->made_as == JFR_THREAD)
        return constant ? constant->made : 0;
    struct jfr_record thread;
    jfr_constant_record(stacks->chunk, constant, &thread);
    if (!jfr_text(stacks->chunk, thread.values[JFR_NAME], stacks->name).length)
        jfr_text(stacks->chunk, thread.values[JFR_OS_NAME], stacks->name);
    uint64_t tid = stacks->chunk->is_old ? value.number : thread.values[JFR_OS_THREAD_ID].number;
    g_autofree char *tid_text = tid ? g_strdup_printf("%" PRIu64, tid) : NULL;
    label_set_id named = profile_with_label(stacks->profile, 0, LABEL_THREAD, stacks->name->str);
    return keep(constant, JFR_THREAD, profile_with_label(stacks->profile, named, LABEL_TID, tid_text));
}

label_set_id jfr_event_labels(struct jfr_stacks *stacks, const struct jfr_record *event, const char *key,
                              enum jfr_role detail)
{
    label_set_id labels = thread_labels(stacks, event->values[JFR_THREAD]);
    string_id name = key ? jfr_event_name(stacks, event, detail) : 0;
    const label_set_id *known = name ? recall(stacks->known_labels, labels, name, detail) : &labels;
    if (known)
        return *known;
    return remember(stacks->known_labels,
                    profile_with_label(stacks->profile, labels, key, profile_string(stacks->profile, name)));
}
