#include "object/elf/layout.h"

bool elf_layout_is_stated(const struct elf_image *image)
{
    bool has_code = false;
    for (size_t i = 0; i < image->segment_count; i++) {
        const struct elf_segment *segment = &image->segments[i];
        if (elf_segment_is_code(segment) && segment->file_size != segment->memory_size)
            return false;
        has_code |= elf_segment_is_code(segment);
    }
    return has_code;
}

/* The first segment begins the file, and each further one follows as closely as it can while its offset and
 * its address are equal modulo its alignment. That ends at a hole in the addresses, which the file may or may
 * not have had too, and at data, of which the file held an unknown part. */
static void add_inferred(GArray *layout, const struct elf_image *image)
{
    struct elf_segment last = {0};
    for (size_t i = 0; i < image->segment_count; i++) {
        struct elf_segment segment = image->segments[i];
        if (segment.type != PT_LOAD)
            continue;
        uint64_t alignment = segment.alignment, end = last.offset + last.memory_size;
        if (!alignment || (segment.flags & PF_W))
            return;
        segment.offset = end + (segment.address - end) % alignment;
        segment.file_size = segment.memory_size;
        uint64_t hole = segment.address - (last.address + last.memory_size);
        if (last.type ? hole / 2 >= alignment : segment.offset != 0)
            return;
        if (elf_segment_is_code(&segment))
            g_array_append_val(layout, segment);
        last = segment;
    }
}

void elf_layout_add(GArray *layout, const struct elf_image *image)
{
    if (!elf_layout_is_stated(image)) {
        add_inferred(layout, image);
        return;
    }
    for (size_t i = 0; i < image->segment_count; i++) {
        if (elf_segment_is_code(&image->segments[i]))
            g_array_append_val(layout, image->segments[i]);
    }
}

bool elf_layout_address_of(const GArray *layout, uint64_t offset, uint64_t *address)
{
    bool is_found = false;
    for (guint i = 0; i < layout->len; i++) {
        const struct elf_segment *segment = &g_array_index(layout, struct elf_segment, i);
        uint64_t within = offset - segment->offset;
        if (offset < segment->offset || within >= segment->file_size)
            continue;
        if (is_found && *address != segment->address + within)
            return false;
        *address = segment->address + within;
        is_found = true;
    }
    return is_found;
}
