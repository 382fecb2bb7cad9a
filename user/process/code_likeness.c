#include "process/code_likeness.h"

#include <string.h>

#include "base/guarded_io.h"
#include "process/memory.h"

#define BLOCK_BYTES 4096
#define COMPARED_BLOCKS 16

#ifdef __aarch64__
static const uint8_t breakpoint[] = {0xa0, 0x00, 0x20, 0xd4};
#else
static const uint8_t breakpoint[] = {0xcc};
#endif

static void compare(const struct mapping *mapping, const struct code_sample *memory,
                    struct likeness *likeness)
{
    uint8_t file[BLOCK_BYTES];
    if (memory->address < mapping->start || memory->address >= mapping->end)
        return;
    ssize_t size = guarded_pread(mapped_file_fd(mapping->file), file,
                                 MIN(MIN(memory->size, sizeof(file)), mapping->end - memory->address),
                                 memory->address - mapping->start + mapping->file_offset);
    const uint8_t *bytes = memory->bytes;
    for (ssize_t i = 0; i < size - size % (ssize_t)sizeof(breakpoint); i++) {
        if (bytes[i] && bytes[i] == file[i])
            likeness->same++;
        else if (bytes[i] &&
                 memcmp(&bytes[i - i % (ssize_t)sizeof(breakpoint)], breakpoint, sizeof(breakpoint)) != 0)
            likeness->different++;
    }
}

struct likeness code_likeness(const struct mapping *mapping, pid_t pid, const struct code_sample *sample)
{
    struct likeness likeness = {0};
    if (sample)
        compare(mapping, sample, &likeness);
    AUTO(process_memory) memory = pid ? process_memory_open(pid, NULL) : NULL;
    uint64_t step = ((mapping->end - mapping->start) / BLOCK_BYTES / COMPARED_BLOCKS + 1) * BLOCK_BYTES;
    for (uint64_t address = mapping->start; memory && address < mapping->end; address += step) {
        uint8_t block[BLOCK_BYTES];
        size_t size = process_memory_read_some(memory, address, block, sizeof(block));
        compare(mapping, &(struct code_sample){address, block, size}, &likeness);
    }
    return likeness;
}
