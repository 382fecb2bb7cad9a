#include "process/code_origin.h"

#include "base/guarded_io.h"
#include "object/elf/image.h"

#define FEWEST_SAME_BYTES 16
/* Text relocations and patches made at run time change a few. */
#define SAME_PER_DIFFERENT_BYTE 16
#define HUGE_PAGE_BYTES ((uint64_t)2 << 20)
#define MAX_EARLIER_FILES 4
#define MAX_LINES_TO_NEXT_FILE 256

static uint64_t page_start(uint64_t address)
{
    return address & ~((uint64_t)getpagesize() - 1);
}

static uint64_t page_end(uint64_t address)
{
    return page_start(address + (uint64_t)getpagesize() - 1);
}

static struct elf_image *open_whole(struct mapped_file *file)
{
    int fd = mapped_file_fd(file);
    AUTO(elf_image) image = fd < 0 ? NULL : elf_image_open(guarded_dup(fd), NULL);
    if (!image || image->sections_damaged || !elf_image_section(image, ".text"))
        return NULL;
    return g_steal_pointer(&image);
}

bool code_origin_is_whole(struct mapped_file *file)
{
    AUTO(elf_image) image = open_whole(file);
    return image != NULL;
}

static bool has_bounds_of(const struct origin_search *search, const struct mapping *code)
{
    uint64_t huge_end = (code->end + HUGE_PAGE_BYTES - 1) & ~(HUGE_PAGE_BYTES - 1);
    return (search->start == code->start || search->start == code->start - code->file_offset) &&
           (search->end == code->end || search->end == huge_end);
}

static bool is_alike(struct origin_search *search, const struct mapping *code, const struct mapping *part)
{
    struct likeness likeness = code_likeness(part, search->pid, search->sample);
    if (likeness.same + likeness.different == 0)
        return search->is_proven_mover && has_bounds_of(search, code);
    search->has_compared_bytes = true;
    return likeness.same >= FEWEST_SAME_BYTES &&
           likeness.different <= likeness.same / SAME_PER_DIFFERENT_BYTE;
}

/* Narrows `claim` to the range. */
static bool accept_if_alike(struct origin_search *search, struct mapping claim, struct mapping *copy)
{
    struct mapping part = {.start = MAX(claim.start, search->start),
                           .end = MIN(claim.end, search->end),
                           .file = claim.file,
                           .is_copy = true,
                           .has_right_file = true};
    if (part.start >= part.end)
        return false;
    part.file_offset = claim.file_offset + (part.start - claim.start);
    if (!is_alike(search, &claim, &part))
        return false;
    *copy = part;
    mapped_file_share(part.file);
    return true;
}

/* `bias` is what the loader added to the linker's addresses. Segments of code that lie as far apart in the
 * file as in memory are taken together. */
static bool try_bias(struct origin_search *search, struct mapped_file *file, const struct elf_image *image,
                     uint64_t bias, struct mapping *copy)
{
    struct mapping claim = {.file = file};
    for (size_t i = 0; i < image->segment_count; i++) {
        const struct elf_segment *segment = &image->segments[i];
        uint64_t start = page_start(bias + segment->address), offset = page_start(segment->offset);
        uint64_t end = page_end(bias + segment->address + segment->file_size);
        if (!elf_segment_is_code(segment) || start >= search->end || end <= search->start)
            continue;
        if (!claim.end)
            claim = (struct mapping){.start = start, .end = end, .file_offset = offset, .file = file};
        else if (start - claim.start == offset - claim.file_offset)
            claim.end = MAX(claim.end, end);
    }
    return accept_if_alike(search, claim, copy);
}

/* Segments may share a page of the file, so a mapping's offset can fit more than one. The gaps between them
 * are what is left of the dynamic linker's first mapping, which went by the first segment. */
static bool try_mapped_file(struct origin_search *search, struct mapped_file *file, uint64_t address,
                            uint64_t offset, struct mapping *copy)
{
    AUTO(elf_image) image = open_whole(file);
    for (size_t i = 0; image && i < image->segment_count; i++) {
        const struct elf_segment *segment = &image->segments[i];
        bool fits = offset >= page_start(segment->offset) && offset < segment->offset + segment->file_size;
        if (segment->type == PT_LOAD && (fits || segment == elf_image_segment(image, PT_LOAD)) &&
            try_bias(search, file, image, address - offset - (segment->address - segment->offset), copy))
            return true;
    }
    return false;
}

bool code_origin_in_history(struct origin_search *search, const struct address_space *space,
                            struct mapping *copy)
{
    size_t count, tried = 0;
    const struct mapping *mappings = address_space_mappings(space, &count);
    for (size_t i = count; i-- > 0 && tried < MAX_EARLIER_FILES;) {
        const struct mapping *earlier = &mappings[i];
        if (!earlier->file || earlier->start >= search->end || earlier->end <= search->start)
            continue;
        tried++;
        if (try_mapped_file(search, earlier->file, earlier->start, earlier->file_offset, copy))
            return true;
    }
    return false;
}

/* The first mapping after the range that is of a private file, and of another one than the range itself.
 * NULL if that file begins there. */
static const struct mapping_report *find_next_file(const struct origin_search *search,
                                                   const struct maps *maps)
{
    size_t low = 0;
    for (size_t high = maps->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (maps->lines[middle].end <= search->start)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t i = low + 1; i < MIN(maps->count, low + MAX_LINES_TO_NEXT_FILE); i++) {
        const struct mapping_report *line = &maps->lines[i];
        if (maps_a_private_file(line) && line->file.inode != maps->lines[low].file.inode)
            return line->file_offset ? line : NULL;
    }
    return NULL;
}

static bool is_in_program(const struct origin_search *search, const struct maps *maps)
{
    return search->start < maps->program_code_end && search->end > maps->program_code_start;
}

bool code_origin_is_likely(const struct origin_search *search, const struct maps *maps)
{
    return is_in_program(search, maps) || find_next_file(search, maps);
}

static bool try_next_file(struct origin_search *search, const struct maps *maps, struct mapping *copy)
{
    const struct mapping_report *next = find_next_file(search, maps);
    if (!next)
        return false;
    struct mapped_file *file = mapped_files_acquire(search->files, &next->file);
    bool found = mapped_file_open(&file, &(struct file_user){search->pid, 0, next->start, next->end}) &&
                 try_mapped_file(search, file, next->start, next->file_offset, copy);
    mapped_file_release(file);
    return found;
}

/* For a program that has moved its data too. */
static bool try_program(struct origin_search *search, const struct maps *maps, struct mapping *copy)
{
    if (!is_in_program(search, maps))
        return false;
    struct mapped_file *file = mapped_files_acquire_program(search->files, search->pid);
    AUTO(elf_image) image = file ? open_whole(file) : NULL;
    uint64_t start = 0, end;
    if (image)
        elf_image_code_range(image, &start, &end);
    bool found = image && try_mapped_file(search, file, maps->program_code_start, start, copy);
    mapped_file_release(file);
    return found;
}

bool code_origin_in_maps(struct origin_search *search, const struct maps *maps, struct mapping *copy)
{
    return try_next_file(search, maps, copy) || try_program(search, maps, copy);
}
