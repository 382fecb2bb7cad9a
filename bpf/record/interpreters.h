/* The surroundings of an interpreter's step in BPF. */
#pragma once

#include "bpf/kernel/loops.h"
#include "bpf/record/stack_start.h"
#include "bpf/runtime/interpreters.h"
#include "bpf/unwind/walk.h"

/* By the file's number. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 512);
    __type(key, __u32);
    __type(value, struct interpreter_layout);
} interpreters SEC(".maps");

/* By PID: an address in the code of a library that may hold an interpreter. It is looked up before it is
 * believed, so nobody needs to remove those of processes that have gone. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1024);
    __type(key, __u32);
    __type(value, __u64);
} library_hints SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, HEAP_NOTES);
    __type(key, __u32);
    __type(value, struct heap_note);
} heap_notes SEC(".maps");

WALK_INLINE const struct interpreter_layout *walk_find_interpreter(struct walk *walk, __u32 file)
{
    return bpf_map_lookup_elem(&interpreters, &file);
}

WALK_INLINE struct heap_note *find_heap_note(__u64 key)
{
    __u32 slot = key % HEAP_NOTES;
    return bpf_map_lookup_elem(&heap_notes, &slot);
}

WALK_INLINE __u64 walk_recall(struct walk *walk, __u64 key)
{
    const struct heap_note *note = find_heap_note(key);
    return note ? heap_note_value(note, key) : 0;
}

WALK_INLINE void walk_remember(struct walk *walk, __u64 key, __u64 value)
{
    struct heap_note *note = find_heap_note(key);
    if (note)
        *note = heap_note_of(key, value);
}

struct description_record {
    struct record_header header;
    struct description description;
    __u8 room[];
};

static __always_inline bool description_fits(const struct description *description, __u32 room_bytes)
{
    return description->sizes[PIECE_NAME] <= piece_room(room_bytes, PIECE_NAME) &&
           description->sizes[PIECE_FILE] <= piece_room(room_bytes, PIECE_FILE) &&
           description->sizes[PIECE_LINES] <= piece_room(room_bytes, PIECE_LINES);
}

/* `room_bytes` is a constant. A piece that is too large for it is cut short. */
static __always_inline bool send_in_room(const struct heap_walk *heap, __u64 id, __u32 room_bytes)
{
    struct description_record *record = bpf_ringbuf_reserve(&records, sizeof(*record) + room_bytes, 0);
    if (!record)
        return false;
    record->header = (struct record_header){.id = id, .kind = RECORD_DESCRIPTION};
    record->description = (struct description){.facts = heap->description.facts, .room_bytes = room_bytes};
    long failure = 0;
    WALK_UNROLL
    for (__u32 piece = 0; piece < PIECES; piece++) {
        __u64 size = heap->description.sizes[piece];
        OPAQUE(size);
        if (size > piece_room(room_bytes, piece))
            size = piece_room(room_bytes, piece);
        record->description.sizes[piece] = (__u32)size;
        failure |= bpf_probe_read_user(record->room + piece_start(room_bytes, piece), (__u32)size,
                                       (const void *)heap->piece_addresses[piece]);
    }
    if (failure)
        bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
    else
        bpf_ringbuf_submit(record, wake_policy());
    return !failure;
}

/* One that cannot be sent is tried again at the next sample. */
WALK_FUNCTION(int, send_description, struct walk *walk, __u64 id)
{
    const __u32 small_bytes = DESCRIPTION_MOST_ROOM_BYTES / 64,
                medium_bytes = DESCRIPTION_MOST_ROOM_BYTES / 8;
    const __u8 mark = 1;
    __u64 key = id;
    if (!walk || bpf_map_lookup_elem(&sent_ids, &key))
        return 0;
    const struct heap_walk *heap = &walk->heap;
    if (description_fits(&heap->description, small_bytes) ? send_in_room(heap, id, small_bytes)
        : description_fits(&heap->description, medium_bytes)
            ? send_in_room(heap, id, medium_bytes)
            : send_in_room(heap, id, DESCRIPTION_MOST_ROOM_BYTES))
        add_to_hash(&sent_ids, &key, &mark);
    else
        /* So that the stack, which will lack this name, is not the one that later samples count under. */
        walk->hash = hash_word(walk->hash, id);
    return 0;
}

WALK_INLINE void walk_describe(struct walk *walk, __u64 id)
{
    send_description(walk, id);
}

WALK_INLINE bool walk_is_described(struct walk *walk, __u64 id)
{
    return bpf_map_lookup_elem(&sent_ids, &id) != NULL;
}

WALK_INLINE void walk_describe_built(struct walk *walk, __u64 id, struct built_description *built)
{
    built->header = (struct record_header){.id = id, .kind = RECORD_DESCRIPTION};
    if (!send_once(&built->header, sizeof(*built)))
        walk->hash = hash_word(walk->hash, id);
}

WALK_INLINE bool walk_has_fresh_heap(struct walk *walk)
{
    return true;
}

/* If the address is in an interpreter's code, notes that as if the walk had met its loop. */
WALK_FUNCTION(int, try_interpreter_at, struct walk *walk, __u64 address)
{
    if (!walk || !walk_locate(walk, address) || walk->region.kind != REGION_FILE)
        return false;
    const struct interpreter_layout *layout = walk_find_interpreter(walk, walk->region.table.file);
    __u64 interpreter = layout ? layout->interpreter : INTERPRETERS;
    OPAQUE(interpreter);
    if (interpreter >= INTERPRETERS)
        return false;
    __u64 offset = address - walk->region.start + walk->region.file_offset;
    walk->loops.code[interpreter] =
        (struct interpreter_code){address, word_native(walk->region.table.file, (__u32)offset)};
    return true;
}

static __always_inline bool try_library_of(struct walk *walk, __u32 pid)
{
    const __u64 *address = bpf_map_lookup_elem(&library_hints, &pid);
    return address && try_interpreter_at(walk, *address);
}

/* A walk may stop short of the first loop, as in an extension that has no table yet. User space can finish
 * the native part later, but the heap must be read now. A forked worker has its parent's libraries. */
WALK_FUNCTION(int, seek_interpreter, struct walk *walk)
{
    if (!walk)
        return 0;
    const struct mm_struct___program *mm = (const void *)walk->mm;
    const struct task_struct *parent = TASK_READ(current_task(), real_parent);
    /* Looking up code overwrites these, and a raw stack needs them. */
    __u32 region_kind = walk->region.kind;
    walk->kept_missing = walk->missing;
    if (!try_library_of(walk, (__u32)walk->pid) && !try_interpreter_at(walk, BPF_CORE_READ(mm, start_code)))
        try_library_of(walk, visible_id(TASK_READ(parent, group_leader)));
    walk->missing = walk->kept_missing;
    walk->region.kind = region_kind;
    walk->region.end = 0;
    return 0;
}

static __always_inline void leave_hint(const struct walk *walk)
{
    __u32 pid = (__u32)walk->pid;
    __u64 address = walk->loops.address, *hint = bpf_map_lookup_elem(&library_hints, &pid);
    if (hint)
        *hint = address;
    else
        add_to_hash(&library_hints, &pid, &address);
}

/* For a walk whose native part has ended. Afterwards its loops have code for each interpreter to be read. */
WALK_INLINE void prepare_heap_walks(struct walk *walk)
{
    if (walk->loops.count)
        leave_hint(walk);
    else if (walk->end != WALK_WHOLE && walk->end != WALK_TRUNCATED && walk->stop_reason != STOP_32_BIT)
        seek_interpreter(walk);
}
