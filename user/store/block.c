#include "store/block.h"

#include <string.h>
#include <zstd.h>

#include "base/reader.h"
#include "base/varint.h"

enum {
    COMPRESSION_LEVEL = 1,
    LARGEST_BLOCK_BYTES = 1 << 30,
    MOST_DECIMALS = 18,
    NUMBERS_BEFORE_WEIGHTED = 4,
};

int block_row_compare(const void *a, const void *b)
{
    const struct block_row *left = a, *right = b;
    if (left->labels != right->labels)
        return left->labels < right->labels ? -1 : 1;
    return (left->stack > right->stack) - (left->stack < right->stack);
}

/* A sampled event's time is its count times its period, so only the difference from that is kept. */
static uint64_t expected_value(const struct block_row *row, enum measure measure, int64_t period)
{
    return measure == MEASURE_TIME ? (uint64_t)row->values[MEASURE_COUNT] * (uint64_t)period : 0;
}

struct block_writer block_writer_start(const struct event *event)
{
    GString *bytes = g_string_sized_new(4096);
    varint_append(bytes, event->measures);
    varint_append(bytes, event->default_measure);
    varint_append(bytes, event->count_decimals);
    varint_append(bytes, (uint64_t)event->period);
    varint_append(bytes, event->weighted);
    varint_append(bytes, LOSS_CAUSES);
    for (enum loss_cause cause = 0; cause < LOSS_CAUSES; cause++)
        varint_append(bytes, (uint64_t)event->lost[cause]);
    varint_append(bytes, strlen(event->count_unit));
    g_string_append(bytes, event->count_unit);
    return (struct block_writer){.bytes = bytes, .period = event->period};
}

void block_writer_add(struct block_writer *writer, const struct block_row *row)
{
    const struct block_row *previous = &writer->previous;
    varint_append(writer->bytes, row->labels - previous->labels);
    varint_append(writer->bytes, row->stack - (row->labels == previous->labels ? previous->stack : 0));
    for (enum measure measure = 0; measure < MEASURE_KINDS; measure++) {
        uint64_t surprise = (uint64_t)row->values[measure] - expected_value(row, measure, writer->period);
        varint_append(writer->bytes, varint_fold_sign(surprise));
        writer->totals[measure] = add_saturating(writer->totals[measure], row->values[measure]);
    }
    writer->previous = *row;
}

GBytes *block_writer_finish(struct block_writer *writer)
{
    g_autoptr(GString) plain = g_steal_pointer(&writer->bytes);
    size_t size = ZSTD_compressBound(plain->len);
    void *packed = g_malloc(size);
    ZSTD_CCtx *context = ZSTD_createCCtx();
    if (!context)
        g_error("out of memory");
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    size = ZSTD_compress2(context, packed, size, plain->str, plain->len);
    ZSTD_freeCCtx(context);
    if (ZSTD_isError(size))
        g_error("cannot compress a block: %s", ZSTD_getErrorName(size));
    return g_bytes_new_take(packed, size);
}

struct source {
    struct reader reader; /* owns its bytes */
    int64_t period;
    struct block_row row;
};

struct block_sum {
    struct event event; /* owns its strings */
    GArray *heap;       /* the sources with rows left, the least row first */
    ZSTD_DCtx *context;
    size_t memory_bytes, max_bytes;
    bool damaged, too_large;
};

struct block_sum *block_sum_create(const char *event_name, size_t max_bytes)
{
    struct block_sum *sum = g_new0(struct block_sum, 1);
    sum->event.name = g_strdup(event_name);
    sum->max_bytes = max_bytes;
    sum->heap = g_array_new(FALSE, FALSE, sizeof(struct source));
    sum->context = ZSTD_createDCtx();
    if (!sum->context)
        g_error("out of memory");
    return sum;
}

void block_sum_destroy(struct block_sum *sum)
{
    if (!sum)
        return;
    for (guint i = 0; i < sum->heap->len; i++)
        g_free((void *)g_array_index(sum->heap, struct source, i).reader.data);
    g_array_unref(sum->heap);
    ZSTD_freeDCtx(sum->context);
    g_free((char *)sum->event.name);
    g_free((char *)sum->event.count_unit);
    g_free(sum);
}

static bool add_header(struct event *event, struct source *source)
{
    struct reader *reader = &source->reader;
    uint64_t measures = reader_varint(reader);
    uint64_t default_measure = reader_varint(reader);
    uint64_t decimals = reader_varint(reader);
    source->period = (int64_t)reader_varint(reader);
    bool weighted = reader_varint(reader);
    uint64_t causes = reader_varint(reader);
    for (uint64_t cause = 0; cause < causes && !reader->failed; cause++) {
        int64_t lost = (int64_t)reader_varint(reader);
        if (cause < LOSS_CAUSES)
            event->lost[cause] = add_saturating(event->lost[cause], lost);
    }
    struct reader unit = reader_slice(reader, reader_varint(reader));
    if (reader->failed || measures >= MEASURE_BIT(MEASURE_KINDS) || default_measure >= MEASURE_KINDS ||
        decimals > MOST_DECIMALS)
        return false;
    if (event->count_unit)
        weighted |= source->period != event->period;
    else
        event->count_unit = g_strndup((const char *)unit.data, unit.size);
    event->measures |= (unsigned)measures;
    event->default_measure = (enum measure)default_measure;
    event->count_decimals = (unsigned)decimals;
    event->period = source->period;
    event->weighted |= weighted;
    return true;
}

bool block_is_weighted(const void *block, size_t size)
{
    uint8_t start[64];
    ZSTD_outBuffer plain = {start, sizeof(start), 0};
    ZSTD_DCtx *context = ZSTD_createDCtx();
    if (!context)
        g_error("out of memory");
    ZSTD_decompressStream(context, &plain, &(ZSTD_inBuffer){block, size, 0});
    ZSTD_freeDCtx(context);
    struct reader header = reader_over(start, plain.pos);
    for (int i = 0; i < NUMBERS_BEFORE_WEIGHTED; i++)
        reader_varint(&header);
    return reader_varint(&header);
}

/* At the end, frees the source's bytes. */
static bool read_row(struct block_sum *sum, struct source *source)
{
    struct reader *reader = &source->reader;
    struct block_row *row = &source->row;
    bool more = reader_left(reader) > 0;
    if (more) {
        uint64_t labels_step = reader_varint(reader);
        row->labels += labels_step;
        row->stack = reader_varint(reader) + (labels_step ? 0 : row->stack);
        for (enum measure measure = 0; measure < MEASURE_KINDS; measure++)
            row->values[measure] = (int64_t)(varint_unfold_sign(reader_varint(reader)) +
                                             expected_value(row, measure, source->period));
    }
    if (more && !reader->failed)
        return true;
    sum->damaged |= reader->failed;
    g_free((void *)reader->data);
    return false;
}

void block_sum_add(struct block_sum *sum, const void *block, size_t size)
{
    unsigned long long plain_size = ZSTD_getFrameContentSize(block, size);
    void *plain = NULL;
    if (plain_size <= LARGEST_BLOCK_BYTES) {
        sum->too_large |= plain_size + sizeof(struct source) > sum->max_bytes - sum->memory_bytes;
        if (sum->too_large)
            return;
        sum->memory_bytes += plain_size + sizeof(struct source);
        plain = g_try_malloc(plain_size);
    }
    struct source source = {.reader = reader_over(plain, plain_size)};
    if (!plain || ZSTD_decompressDCtx(sum->context, plain, plain_size, block, size) != plain_size ||
        !add_header(&sum->event, &source))
        source.reader.failed = true;
    if (!read_row(sum, &source))
        return;
    g_array_append_val(sum->heap, source);
    struct source *heap = (struct source *)sum->heap->data;
    size_t at = sum->heap->len - 1;
    for (; at > 0 && block_row_compare(&source.row, &heap[(at - 1) / 2].row) < 0; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = source;
}

static void advance_least(struct block_sum *sum)
{
    struct source *heap = (struct source *)sum->heap->data;
    struct source moving = heap[0];
    if (!read_row(sum, &moving)) {
        moving = heap[sum->heap->len - 1];
        g_array_set_size(sum->heap, sum->heap->len - 1);
    }
    size_t count = sum->heap->len, at = 0;
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        if (child + 1 < count && block_row_compare(&heap[child + 1].row, &heap[child].row) < 0)
            child++;
        if (block_row_compare(&moving.row, &heap[child].row) <= 0)
            break;
        heap[at] = heap[child];
    }
    if (count > 0)
        heap[at] = moving;
}

bool block_sum_next(struct block_sum *sum, struct block_row *row)
{
    if (sum->heap->len == 0)
        return false;
    const struct block_row *least = &g_array_index(sum->heap, struct source, 0).row;
    *row = *least;
    for (advance_least(sum); sum->heap->len > 0 && block_row_compare(least, row) == 0; advance_least(sum)) {
        for (enum measure measure = 0; measure < MEASURE_KINDS; measure++)
            row->values[measure] = add_saturating(row->values[measure], least->values[measure]);
    }
    return true;
}

const struct event *block_sum_event(const struct block_sum *sum)
{
    return &sum->event;
}

bool block_sum_damaged(const struct block_sum *sum)
{
    return sum->damaged;
}

bool block_sum_too_large(const struct block_sum *sum)
{
    return sum->too_large;
}

size_t block_sum_memory_bytes(const struct block_sum *sum)
{
    return sum->memory_bytes;
}
