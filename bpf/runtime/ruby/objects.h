/* Ruby's strings, arrays, symbols and classes. A function that gives an object gives 0 if it has none. */
#pragma once

#include "bpf/runtime/ruby/state.h"

/* The low bits of an object's first word. */
enum ruby_type {
    RUBY_CLASS = 2,
    RUBY_MODULE = 3,
    RUBY_STRING = 5,
    RUBY_ARRAY = 7,
    RUBY_TYPE_MASK = 0x1f,
    /* The VM's own objects have a further type. */
    RUBY_SVAR = 0x201a,
    RUBY_METHOD_ENTRY = 0x601a,
    RUBY_ISEQ = 0x701a,
    RUBY_IMEMO_MASK = 0xf01f,
};

#define RUBY_SLOT_BYTES 40 /* no object has less */
#define RSTRING_NOEMBED (1 << 13)
#define RARRAY_EMBED_FLAG (1 << 13)

WALK_INLINE bool ruby_copy(struct walk *walk, __u64 object, enum ruby_type type)
{
    return copy_object(walk, object, RUBY_SLOT_BYTES) &&
           (copied(walk, 0) & (type > RUBY_TYPE_MASK ? RUBY_IMEMO_MASK : RUBY_TYPE_MASK)) == type;
}

WALK_FUNCTION(__u64, ruby_array_entry, struct walk *walk, __u64 array, __u64 index)
{
    if (!walk || !ruby_copy(walk, array, RUBY_ARRAY))
        return 0;
    __u64 flags = copied(walk, 0), length = copied(walk, RARRAY_LENGTH),
          entries = copied(walk, RARRAY_POINTER);
    if (flags & RARRAY_EMBED_FLAG) {
        length = flags >> 15 & (ruby_is_before(walk, 3, 2) ? 3 : 127);
        entries = array + RARRAY_EMBEDDED;
    }
    return index < length ? heap_word(walk, entries + 8 * index) : 0;
}

/* An operator's ID is its serial number, and any other has four bits of scope below that. The table has an
 * array for each 512 numbers, with a string and a symbol for each. */
WALK_INLINE __u64 ruby_name_of_id(struct walk *walk, __u64 id)
{
    __u64 serial = id < 1024 ? id : id >> 4, symbols = ruby_layout(walk)->symbols;
    __u64 ids = symbols ? heap_word(walk, symbols + walk->heap.bias + SYMBOLS_IDS) : 0;
    return ruby_array_entry(walk, ruby_array_entry(walk, ids, serial / 512), serial % 512 * 2);
}

#define RUBY_MOST_IVARS 32 /* that are looked through */

/* 3.1 has a class's instance variables in an st_table, whose entries are a hash, a key and a value. Leaves
 * the key and the value in the copy's second and third words. An `id` of 0 finds the first. */
WALK_FUNCTION(int, ruby_find_in_ivar_table, struct walk *walk, __u64 class, __u64 id)
{
    if (!walk || !copy_object(walk, heap_word(walk, heap_word(walk, class + 24) + 8), 56))
        return false;
    __u64 count = copied(walk, 40) - copied(walk, 32), entry = copied(walk, 48) + 24 * copied(walk, 32);
    for (__u64 i = 0; i < RUBY_MOST_IVARS && i < count; i++) {
        if (!copy_object(walk, entry + 24 * i, 24))
            return false;
        if (!id || copied(walk, 8) == id)
            return true;
    }
    return false;
}

/* The same for 3.2, which has them in an array. The class's shape names the last, its parent the one before,
 * and so on. */
WALK_FUNCTION(int, ruby_find_by_shape, struct walk *walk, __u64 class, __u64 id)
{
    if (!walk)
        return false;
    __u64 shapes = heap_word(walk, ruby_state(walk)->vm + ruby_layout(walk)->vm.shape_list);
    __u64 shape = heap_word(walk, class) >> 32;
    for (__u64 i = 0; i < RUBY_MOST_IVARS; i++) {
        if (!copy_object(walk, shapes + 32 * shape, 32))
            return false;
        __u64 count = (__u32)copied(walk, 16), is_ivar = (__u8)copied(walk, 24) == 1;
        if (is_ivar && (id ? copied(walk, 8) == id : count == 1)) {
            walk->heap.copy[2] = heap_word(walk, heap_word(walk, class + 32) + 8 * (count - 1));
            return true;
        }
        shape = (__u32)copied(walk, 28);
    }
    return false;
}

WALK_INLINE __u64 ruby_class_ivar(struct walk *walk, __u64 class, __u64 id)
{
    bool is_found = ruby_is_before(walk, 3, 2) ? ruby_find_in_ivar_table(walk, class, id)
                                               : ruby_find_by_shape(walk, class, id);
    return is_found ? copied(walk, 16) : 0;
}

/* Whose singleton class it is. */
WALK_INLINE __u64 ruby_attached_object(struct walk *walk, __u64 class)
{
    __u64 object = ruby_is_before(walk, 3, 3)
                       ? ruby_class_ivar(walk, class, 0)
                       : heap_word(walk, class + ruby_layout(walk)->class.attached_object);
    return heap_word(walk, object + RBASIC_KLASS) == class ? object : 0;
}

/* Its name, as a string. Before 3.3 that is under an ID which is made at the start, and is BasicObject's
 * first. */
WALK_FUNCTION(__u64, ruby_class_path, struct walk *walk, __u64 class)
{
    if (!walk)
        return 0;
    const struct ruby_layout *layout = ruby_layout(walk);
    struct ruby_state *state = ruby_state(walk);
    __u64 type = heap_word(walk, class) & RUBY_TYPE_MASK;
    if (type != RUBY_CLASS && type != RUBY_MODULE)
        return 0;
    if (!ruby_is_before(walk, 3, 3))
        return heap_word(walk, class + layout->class.classpath);
    if (!state->classpath_id && layout->basic_object &&
        ruby_class_ivar(walk, heap_word(walk, layout->basic_object + walk->heap.bias), 0))
        state->classpath_id = copied(walk, 8);
    return state->classpath_id ? ruby_class_ivar(walk, class, state->classpath_id) : 0;
}
