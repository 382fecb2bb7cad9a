/* The rows of a store's block. They are compressed here, since no fuzzer would guess zstd's checksum. */
#include "fuzz.h"

#include <zstd.h>

#include "store/block.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t packed_size = ZSTD_compressBound(size);
    g_autofree void *packed = g_malloc(packed_size);
    packed_size = ZSTD_compress(packed, packed_size, data, size, 1);
    AUTO(block_sum) sum = block_sum_create("cpu", SIZE_MAX);
    block_sum_add(sum, packed, packed_size);
    block_sum_add(sum, packed, packed_size);
    if (block_sum_damaged(sum))
        return 0;
    struct block_writer writer = block_writer_start(block_sum_event(sum));
    for (struct block_row row; block_sum_next(sum, &row);)
        block_writer_add(&writer, &row);
    g_bytes_unref(block_writer_finish(&writer));
    return 0;
}
