/* What a process that runs Ruby controls: its memory, from which the step reads threads, frames, names and
 * lines for every version; and the code from which offsets are decoded. */
#include "fuzz.h"

#include <elf.h>
#include <stdlib.h>

#include "bpf/runtime/ruby/step.h"
#include "runtime/ruby/frames.h"
#include "runtime/ruby/loads.h"
#include "runtime/ruby/versions.h"

/* Addresses wrap around, so that any word leads somewhere. */
struct target {
    const uint8_t *memory;
    size_t size;
    struct profile *profile;
};

WALK_INLINE bool walk_read(struct walk *walk, __u64 address, void *buffer, __u32 size)
{
    const struct target *target = walk->environment;
    if (size > target->size - address % target->size)
        return false;
    memcpy(buffer, target->memory + address % target->size, size);
    return true;
}

WALK_INLINE void walk_describe(struct walk *walk, __u64 id)
{
    (void)id;
    const struct target *target = walk->environment;
    struct described_function function = {.facts = walk->heap.description.facts};
    for (enum description_piece piece = 0; piece < PIECES; piece++) {
        size_t start = walk->heap.piece_addresses[piece] % target->size;
        if (walk->heap.description.sizes[piece] > piece_room(DESCRIPTION_MOST_ROOM_BYTES, piece))
            abort();
        function.pieces[piece] = reader_over(target->memory + start,
                                             MIN(walk->heap.description.sizes[piece], target->size - start));
    }
    struct frame frame = {0};
    ruby_name_frame(&function, ruby_state(walk)->line, target->profile, &frame);
    if (!g_utf8_validate(profile_string(target->profile, frame.name), -1, NULL) || frame.line > INT32_MAX)
        abort();
}

WALK_INLINE __u64 walk_recall(struct walk *walk, __u64 key)
{
    return heap_word(walk, key & 8);
}

WALK_INLINE void walk_remember(struct walk *walk, __u64 key, __u64 value)
{
    (void)walk, (void)key, (void)value;
}

/* A walk from the start seldom gets far in such memory, so its parts are entered directly too. */
static void read_as(struct target *target, unsigned major, unsigned minor)
{
    g_autofree struct walk *walk = g_new0(struct walk, 1);
    struct ruby_layout layout = ruby_find_version(major, minor)->layout;
    layout.symbols = layout.basic_object = layout.vm.objspace = 8;
    walk->environment = target;
    memcpy(walk->heap.layout, &layout, sizeof(layout));
    for (unsigned step = 0; step < 64 && !ruby_step(walk); step++)
        continue;
    ruby_leave_frame(walk, 0, false);
    if (copy_object(walk, 0, layout.insns_info + INSNS_INFO_INDEX + 8ULL))
        ruby_find_line(walk, heap_word(walk, 16));
    ruby_begin_description(walk, heap_word(walk, 40) % RUBY_WAITS_FOR_GVL);
    ruby_add_piece(walk, PIECE_NAME, 0);
    ruby_add_piece(walk, PIECE_FILE, ruby_name_of_id(walk, heap_word(walk, 48)));
    ruby_add_class(walk, heap_word(walk, 56));
    ruby_end_description(walk);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    AUTO(profile) profile = profile_create();
    struct target target = {data, size, profile};
    for (unsigned minor = 1; minor <= 4; minor++)
        read_as(&target, 3, minor);
    read_as(&target, 4, 0);

    struct reader half = reader_over(data, size / 2), rest = reader_over(data + size / 2, size - size / 2);
    ruby_name_frame(
        &(struct described_function){.facts = size % RUBY_WAITS_FOR_GVL, .pieces = {half, half, rest}}, size,
        profile, &(struct frame){0});
    if (load_chain_decode(EM_X86_64, half, size).count > MOST_CHAINED_LOADS ||
        load_chain_decode(EM_AARCH64, half, size).count > MOST_CHAINED_LOADS)
        abort();
    return 0;
}
