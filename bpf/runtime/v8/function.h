/* Gives a function its ID, which is a hash of its name and its script's. So it stays the same when the
 * collector moves the function, and in every process that runs it. */
#pragma once

#include "bpf/runtime/v8/strings.h"

/* In a ScopeInfo's flags. */
enum {
    V8_SCOPE_TYPE = 15,
    V8_HAS_CLASS_VARIABLE = 1 << 10,
    V8_HAS_FUNCTION_VARIABLE = 3 << 12,
    V8_HAS_INFERRED_NAME = 1 << 14,
};

/* With this many locals or more, one hash table stands for their names. */
#define V8_MOST_INLINED_NAMES 75
/* They include its number within its script. */
#define V8_SHARED_WORDS 8

/* Makes it the state's function. False if it is no SharedFunctionInfo. */
WALK_FUNCTION(int, v8_open_function, struct walk *walk, __u64 shared)
{
    if (!walk)
        return false;
    const struct v8_layout *layout = &v8_state(walk)->layout;
    struct v8_function *function = &v8_state(walk)->function;
    if (shared == function->shared)
        return shared != 0;
    if (v8_copy(walk, shared) != layout->type.shared)
        return false;
    __u64 key = hash_word(walk->process, shared), script = v8_copied(walk, layout->shared.script);
    WALK_UNROLL
    for (__u32 i = 1; i < V8_SHARED_WORDS; i++)
        key = hash_word(key, v8_state(walk)->copy[i]);
    *function = (struct v8_function){0};
    function->data = v8_copied(walk, V8_SHARED_DATA);
    function->name_or_scope_info = v8_copied(walk, layout->shared.name_or_scope_info);
    __u32 type = v8_copy(walk, script);
    if (type == layout->type.debug_info)
        type = v8_copy(walk, v8_copied(walk, V8_DEBUG_INFO_SCRIPT));
    if (type == layout->type.script) {
        function->source = v8_copied(walk, V8_SCRIPT_SOURCE);
        function->file = v8_copied(walk, V8_SCRIPT_NAME);
        function->line_offset = v8_integer(v8_copied(walk, V8_SCRIPT_LINE_OFFSET));
        function->script_key = hash_word(hash_word(hash_word(walk->process, script), function->source),
                                         v8_copied(walk, V8_SCRIPT_ID));
    }
    function->key = hash_word(key, function->script_key);
    function->shared = shared;
    return true;
}

WALK_INLINE bool v8_is_text(struct walk *walk, __u64 object)
{
    return v8_copy(walk, object) < V8_STRING_TYPES && (__u32)v8_copied(walk, V8_STRING_LENGTH);
}

/* Sets the function's traits, and leaves its name in scan_result: its own, or else the one that the parser
 * has inferred from an assignment. False if it cannot be read. */
WALK_FUNCTION(int, v8_find_name, struct walk *walk)
{
    if (!walk)
        return false;
    const struct v8_layout *layout = &v8_state(walk)->layout;
    struct v8_function *function = &v8_state(walk)->function;
    __u64 scope = function->name_or_scope_info, name = scope, inferred = 0;
    __u32 type = v8_copy(walk, scope);
    if (type == layout->type.scope_info) {
        __u64 flags = v8_copied(walk, V8_SCOPE_FLAGS) >> (layout->scope.flags_shift & 63);
        __u64 locals = (__u64)v8_integer(v8_copied(walk, V8_SCOPE_LOCAL_COUNT));
        __u64 start = v8_copied(walk, V8_SCOPE_START_POSITION);
        __u64 at = layout->scope.variables + 8 * (locals + (locals < V8_MOST_INLINED_NAMES ? locals : 1)) +
                   ((flags & V8_SCOPE_TYPE) == layout->scope.counting_type ? 8 : 0) +
                   (flags & V8_HAS_CLASS_VARIABLE ? 8 : 0);
        name = flags & V8_HAS_FUNCTION_VARIABLE ? v8_field(walk, scope, at) : 0;
        at += flags & V8_HAS_FUNCTION_VARIABLE ? 16 : 0;
        inferred = flags & V8_HAS_INFERRED_NAME ? v8_field(walk, scope, at) : 0;
        at += flags & V8_HAS_INFERRED_NAME ? 8 : 0;
        if (layout->scope.variables == V8_SCOPE_START_POSITION)
            start = v8_field(walk, scope, at);
        function->traits.start = (__u32)(v8_integer(start) + 1);
    } else if (type == V8_NO_TYPE && scope) {
        return false;
    }
    /* One that cannot be read must not pass for an empty one. */
    if (v8_is_object(name) && v8_copy(walk, name) == V8_NO_TYPE)
        return false;
    v8_state(walk)->scan_result = v8_is_text(walk, name) ? name : v8_is_text(walk, inferred) ? inferred : 0;
    function->traits.is_anonymous = !v8_state(walk)->scan_result;
    return true;
}

#define V8_TEXT_WORDS (BUILT_ROOM_BYTES * 3 / 8 / 8)

WALK_FUNCTION(int, v8_clear_description, struct walk *walk)
{
    if (!walk)
        return 0;
    v8_state(walk)->built.description = (struct description){.room_bytes = BUILT_ROOM_BYTES};
    volatile __u64 *words = (__u64 *)v8_state(walk)->built.room;
    WALK_UNROLL
    for (__u32 i = 0; i < V8_TEXT_WORDS; i++)
        words[i] = 0;
    return 0;
}

/* Gives the function the ID of the description that has been built, and sends that. */
WALK_FUNCTION(int, v8_send_description, struct walk *walk)
{
    if (!walk)
        return 0;
    struct built_description *built = &v8_state(walk)->built;
    __u64 hash = hash_word(INTERPRETER_V8, built->description.facts);
    WALK_UNROLL
    for (__u32 i = 0; i < V8_TEXT_WORDS; i++) {
        hash = hash_word(hash, ((const volatile __u64 *)built->room)[i]);
        /* Or all the words are loaded first, onto the stack. */
        OPAQUE(hash);
    }
    v8_state(walk)->function.id = function_id(hash);
    walk_describe_built(walk, v8_state(walk)->function.id, built);
    return 0;
}

WALK_INLINE void v8_find_facts(struct walk *walk)
{
    struct v8_state *state = v8_state(walk);
    union v8_facts facts = {0};
    facts.has_script = state->function.source != 0;
    if (v8_open_string(walk, state->function.source) && state->string.characters &&
        state->string.characters - state->bias < state->layout.constants_end) {
        facts.source_address = (__u32)(state->string.characters - state->bias);
        facts.source_file = state->file & WORD_FILE_MASK;
        facts.is_source_utf16 = state->string.is_utf16 & 1;
        state->function.traits.has_source_in_file = true;
    }
    state->built.description.facts = facts.word;
}

/* Sets the ID and the traits of the state's function, and sees to it that user space can name it. */
WALK_FUNCTION(int, v8_identify_function, struct walk *walk)
{
    if (!walk || v8_state(walk)->function.id)
        return 0;
    struct v8_function *function = &v8_state(walk)->function;
    function->id = walk_recall(walk, function->key);
    function->traits.word = walk_recall(walk, function->key + 1);
    if (function->id && function->traits.word && walk_is_described(walk, function->id))
        return 0;
    function->traits.word = 0;
    v8_clear_description(walk);
    if (v8_find_name(walk) &&
        (function->traits.is_anonymous || v8_gather_string(walk, PIECE_NAME, v8_state(walk)->scan_result)) &&
        (!v8_is_text(walk, function->file) || v8_gather_string(walk, PIECE_FILE, function->file))) {
        function->traits.is_known = true;
        v8_find_facts(walk);
    } else {
        v8_clear_description(walk);
    }
    v8_send_description(walk);
    if (function->traits.is_known) {
        walk_remember(walk, function->key, function->id);
        walk_remember(walk, function->key + 1, function->traits.word);
    }
    return 0;
}
