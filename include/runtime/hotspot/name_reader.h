/* Reading a thread's name out of its java.lang.Thread, for BPF and user space alike. Whoever includes this
 * defines jvm_name_read. */
#pragma once

#include <stdbool.h>

#include "include/runtime/hotspot/layout.h"
#include "include/runtime/hotspot/name_place.h"

#define NAME_INLINE static inline __attribute__((always_inline))

NAME_INLINE bool jvm_name_read(const void *memory, __u64 address, void *buffer, __u32 size);

/* 0 if it cannot be read. */
NAME_INLINE __u64 jvm_name_integer(const void *memory, __u64 address, __u32 size)
{
    __u64 number = 0;
    jvm_name_read(memory, address, &number, size);
    return number;
}

NAME_INLINE __u64 jvm_name_reference(const void *memory, const struct jvm_layout *layout, __u64 address)
{
    return jvm_decode_reference(
        layout, jvm_name_integer(memory, address, layout->reference == JVM_REFERENCE_COMPRESSED ? 4 : 8));
}

/* The address of the String, or 0. */
NAME_INLINE __u64 jvm_name_string(const void *memory, const struct jvm_layout *layout,
                                  const struct jvm_name_place *place)
{
    /* The slot is never compressed. */
    __u64 object = jvm_name_integer(memory, place->object_slot, 8);
    if (layout->reference == JVM_REFERENCE_COLORED)
        object = jvm_decode_reference(layout, object);
    if (jvm_name_integer(memory, object + place->owner, 8) != place->thread)
        return 0;
    return jvm_name_reference(memory, layout, object + place->name);
}

NAME_INLINE __u32 jvm_name_class(const void *memory, const struct jvm_name_place *place, __u64 object)
{
    return (__u32)jvm_name_integer(memory, object + place->class_bits, 4) & place->class_mask;
}

/* Returns how many words it has filled; 0 if there is no name there, as while a collection moves it. */
NAME_INLINE __u64 jvm_name_words(const void *memory, const struct jvm_layout *layout,
                                 const struct jvm_name_place *place, __u64 words[JVM_NAME_MAX_WORDS])
{
    __u64 string = jvm_name_string(memory, layout, place);
    if (!string || jvm_name_class(memory, place, string) != place->string_class)
        return 0;
    __u64 array = jvm_name_reference(memory, layout, string + place->value);
    bool is_utf16 = !place->coder || jvm_name_integer(memory, string + place->coder, 1);
    __u64 bytes = jvm_name_integer(memory, array + place->length, 4) << !place->coder;
    if (bytes > JVM_NAME_MAX_BYTES)
        bytes = JVM_NAME_MAX_BYTES;
    __u64 last = (bytes + 7) / 8;
    words[last] = 0;
    words[0] = bytes | (is_utf16 ? THREAD_NAME_IS_UTF16 : 0);
    return bytes && jvm_name_read(memory, array + place->elements, words + 1, (__u32)bytes) ? last + 1 : 0;
}
