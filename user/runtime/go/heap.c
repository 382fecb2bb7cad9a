#include "runtime/go/heap.h"

#include <errno.h>
#include <math.h>

enum {
    MAX_BUCKETS = 1 << 17,
    MAX_DEPTH = 1024 + 8,    /* the most that GODEBUG's profstackdepth can ask for, and its slack */
    SHORTEST_CUT_DEPTH = 32, /* where stacks were cut before Go 1.23 */
    MEMORY_BUCKET = 1,
    PAGE_BYTES = 4096,
    CHARGED_PAGES = 16,
};

/* Forged amounts of all buckets together still fit in a profile's totals. */
#define MAX_AMOUNT 0x1p44

/* These two are bucket and memRecord of Go's mprof.go in every known release. The stack lies between them. */
struct bucket_head {
    uint64_t next_of_hash, next, type, hash, size, depth;
};

struct bucket_counts {
    /* The first is published. The others wait until a collection has told which of them were garbage. */
    struct {
        uint64_t allocs, frees, alloc_bytes, free_bytes;
    } cycles[4];
};

struct bucket {
    uint64_t address, size;
    uint64_t allocs;        /* sampled so far, published or not */
    uint64_t allocs_before; /* the recording */
    uint64_t old;           /* at most so many of those are still there */
    uint64_t kept;          /* published, not freed, and not old */
    double unreported;      /* objects, scaled */
    __u64 *words;           /* NULL until there is something to report; they lack the file's number */
    uint16_t saved_depth, depth;
    uint8_t end; /* enum walk_end */
    bool has_baseline;
};

struct go_heap {
    struct go_process process;
    struct go_heap_places places;
    struct memory_pool *pool;
    size_t charged_bytes;
    GArray *buckets; /* by address */
    uint64_t newest; /* the runtime adds at the head, and takes nothing out */
    int64_t rate;    /* the last MemProfileRate that was not off */
    bool has_baseline;
};

struct look {
    struct go_heap *heap;
    struct process_memory *view;
    uint64_t pages[CHARGED_PAGES];
};

struct go_heap *go_heap_create(struct go_heap_places places, uint64_t bias, struct process_memory *memory,
                               bool is_new, struct memory_pool *pool)
{
    struct go_heap *heap = g_new(struct go_heap, 1);
    *heap = (struct go_heap){.process = {.memory = memory, .bias = bias},
                             .places = places,
                             .pool = pool,
                             .buckets = g_array_new(FALSE, FALSE, sizeof(struct bucket)),
                             .has_baseline = is_new};
    return heap;
}

void go_heap_destroy(struct go_heap *heap)
{
    if (!heap)
        return;
    for (guint i = 0; i < heap->buckets->len; i++)
        g_free(g_array_index(heap->buckets, struct bucket, i).words);
    g_array_unref(heap->buckets);
    memory_pool_give_back(heap->pool, heap->charged_bytes);
    process_memory_destroy(heap->process.memory);
    g_free(heap);
}

static bool take_room(struct go_heap *heap, size_t bytes)
{
    bool has_room = memory_pool_take(heap->pool, bytes);
    heap->charged_bytes += has_room ? bytes : 0;
    return has_room;
}

/* Buckets lie close together, so most reads are of a page that the view has already. */
static bool read_near(struct look *look, uint64_t address, void *buffer, size_t size)
{
    uint64_t page = (address + size) / PAGE_BYTES, *charged = &look->pages[page % CHARGED_PAGES];
    bool is_kept = *charged == page && address / PAGE_BYTES == page;
    go_process_charge(&look->heap->process, !is_kept, is_kept ? size : PAGE_BYTES);
    *charged = page;
    return process_memory_read(look->view, address, buffer, size);
}

static int compare_buckets(const void *left, const void *right)
{
    const struct bucket *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

/* All that are new, or none: a list that goes round must not give a bucket twice. */
static enum go_heap_outcome add_buckets(struct look *look, uint64_t newest)
{
    struct go_heap *heap = look->heap;
    g_autoptr(GArray) added = g_array_new(FALSE, FALSE, sizeof(struct bucket));
    struct bucket_head head;
    for (uint64_t address = newest; address != heap->newest; address = head.next) {
        bool goes_round =
            added->len && g_array_index(added, struct bucket, added->len / 2).address == address;
        if (goes_round || heap->buckets->len + added->len == MAX_BUCKETS ||
            go_process_is_too_dear(&heap->process))
            return GO_HEAP_TOO_LARGE;
        if (!read_near(look, address, &head, sizeof(head)))
            return GO_HEAP_UNREADABLE;
        if (head.type != MEMORY_BUCKET || head.depth > MAX_DEPTH) {
            errno = EBADMSG;
            return GO_HEAP_UNREADABLE;
        }
        struct bucket bucket = {address, head.size, .saved_depth = (uint16_t)head.depth,
                                .has_baseline = heap->has_baseline};
        g_array_append_val(added, bucket);
    }
    /* An array may be half empty. */
    if (added->len && !take_room(heap, 2 * sizeof(struct bucket) * added->len))
        return GO_HEAP_TOO_LARGE;
    if (added->len)
        g_array_sort(g_array_append_vals(heap->buckets, added->data, added->len), compare_buckets);
    heap->newest = newest;
    heap->has_baseline = true;
    return GO_HEAP_READ;
}

/* How many objects a sample stands for: each byte is sampled with a chance of one in the rate. */
static double weight_of(const struct go_heap *heap, const struct bucket *bucket)
{
    if (!heap->rate || !bucket->size)
        return 0;
    return heap->rate == 1 ? 1 : -1 / expm1(-(double)bucket->size / (double)heap->rate);
}

/* What is allocated while a collection marks survives it, garbage or not. The pacer keeps that to about a
 * third of a cycle's allocations. So a stack that frees, and holds less than half of what it takes in a
 * cycle, cannot be told from one that holds nothing. Returns how many of `kept` are left. */
static uint64_t without_garbage(uint64_t kept, const struct bucket_counts *now)
{
    uint64_t turnover = 0;
    for (size_t i = 1; i < G_N_ELEMENTS(now->cycles); i++) {
        uint64_t allocs = now->cycles[i].allocs, frees = now->cycles[i].frees;
        /* A later sweep has freed these already. */
        kept -= MIN(kept, frees - MIN(frees, allocs));
        turnover = MAX(turnover, allocs);
    }
    return kept <= now->cycles[0].frees && kept <= turnover / 2 ? 0 : kept;
}

/* A bucket does not say which of its objects were freed. They are taken to be the youngest, so that what a
 * stack held before the recording never passes for growth. */
static void count(struct go_heap *heap, struct bucket *bucket, const struct bucket_counts *now, bool counts)
{
    uint64_t allocs = 0, published = now->cycles[0].allocs, frees = now->cycles[0].frees;
    for (size_t i = 0; i < G_N_ELEMENTS(now->cycles); i++) {
        /* The runtime is just writing it. */
        if (now->cycles[i].allocs * bucket->size != now->cycles[i].alloc_bytes)
            return;
        allocs += now->cycles[i].allocs;
    }
    if (!bucket->has_baseline)
        bucket->allocs = bucket->allocs_before = bucket->old = allocs;
    bucket->has_baseline = true;
    if (allocs > bucket->allocs && counts)
        bucket->unreported += (double)(allocs - bucket->allocs) * weight_of(heap, bucket);
    bucket->allocs = MAX(bucket->allocs, allocs);
    uint64_t known = MAX(published, bucket->allocs_before), live = known - MIN(frees, known);
    bucket->old = MIN(bucket->old, live);
    bucket->kept = without_garbage(live - bucket->old, now);
}

/* The runtime has saved an address for each call, inlined ones too, as if to return there. As in Go's own
 * profile, the runtime's frames at the end are left out, unless there are no others. */
static void read_stack(struct look *look, struct object_file *object, struct bucket *bucket)
{
    __u64 words[MAX_DEPTH];
    size_t depth = bucket->saved_depth, first = depth;
    if (!read_near(look, bucket->address + sizeof(struct bucket_head), words, depth * sizeof(*words)) ||
        !take_room(look->heap, (depth + 2) * sizeof(*words)))
        return;
    struct go_call call = {0};
    for (size_t i = 0; i < depth; i++) {
        uint64_t address = words[i] - 1;
        call = (struct go_call){0};
        bool is_known = object && object_go_call(object, address - look->heap->process.bias, &call);
        words[i] = is_known ? word_native(0, (uint32_t)call.file_offset) : word_make(WORD_ADDRESS, address);
        first = call.is_runtimes ? first : MIN(first, i);
    }
    /* Finding four calls takes about as long as a read. */
    go_process_charge(&look->heap->process, depth / 4, 0);
    first = first == depth ? 0 : first;
    bucket->depth = (uint16_t)(depth - first);
    bucket->words = memcpy(g_new(__u64, bucket->depth + 1), words + first, bucket->depth * sizeof(*words));
    bucket->end = call.is_outermost             ? WALK_WHOLE
                  : depth >= SHORTEST_CUT_DEPTH ? WALK_TRUNCATED
                                                : WALK_INCOMPLETE;
}

static bool has_amounts(const struct bucket *bucket)
{
    return bucket->unreported > 0 || bucket->kept;
}

static enum go_heap_outcome read_buckets(struct look *look, struct object_file *object, bool counts)
{
    struct go_heap *heap = look->heap;
    for (guint i = 0; i < heap->buckets->len; i++) {
        struct bucket *bucket = &g_array_index(heap->buckets, struct bucket, i);
        struct bucket_counts now;
        if (go_process_is_too_dear(&heap->process))
            return GO_HEAP_TOO_LARGE;
        uint64_t stack = bucket->address + sizeof(struct bucket_head);
        if (!read_near(look, stack + bucket->saved_depth * sizeof(uint64_t), &now, sizeof(now)))
            return GO_HEAP_UNREADABLE;
        count(heap, bucket, &now, counts);
    }
    /* Those for which there is no time now are read by the next look. */
    for (guint i = 0; i < heap->buckets->len && !go_process_is_too_dear(&heap->process); i++) {
        struct bucket *bucket = &g_array_index(heap->buckets, struct bucket, i);
        if (!bucket->words && has_amounts(bucket))
            read_stack(look, object, bucket);
    }
    return GO_HEAP_READ;
}

enum go_heap_outcome go_heap_look(struct go_heap *heap, struct object_file *object, bool counts)
{
    struct go_process *process = &heap->process;
    int64_t rate;
    uint64_t newest;
    process->cost_ns = 0;
    if (!go_process_read(process, process->bias + heap->places.rate, &rate, sizeof(rate)) ||
        !go_process_read(process, process->bias + heap->places.buckets, &newest, sizeof(newest)))
        return GO_HEAP_UNREADABLE;
    heap->rate = rate > 0 ? rate : heap->rate;
    AUTO(process_memory) view = process_memory_view(process->memory);
    struct look look = {.heap = heap, .view = view};
    enum go_heap_outcome listed = add_buckets(&look, newest);
    int cause = errno;
    /* Each has an allowance of its own, so that the known buckets are read whatever the list is like. */
    int64_t listing_ns = process->cost_ns;
    process->cost_ns = 0;
    enum go_heap_outcome outcome = read_buckets(&look, object, counts);
    process->cost_ns += listing_ns;
    if (outcome != GO_HEAP_READ)
        return outcome;
    errno = cause;
    return listed == GO_HEAP_READ && rate <= 0 ? GO_HEAP_SWITCHED_OFF : listed;
}

int64_t go_heap_cost_ns(const struct go_heap *heap)
{
    return heap->process.cost_ns;
}

static struct go_amount amount_of(const struct bucket *bucket, double objects)
{
    return (struct go_amount){(uint64_t)llround(MIN(objects, MAX_AMOUNT)),
                              (uint64_t)llround(MIN(objects * (double)bucket->size, MAX_AMOUNT))};
}

void go_heap_report(struct go_heap *heap, uint32_t file, go_heap_visitor *visit, void *data)
{
    __u64 words[MAX_DEPTH];
    for (guint i = 0; i < heap->buckets->len; i++) {
        struct bucket *bucket = &g_array_index(heap->buckets, struct bucket, i);
        if (!has_amounts(bucket))
            continue;
        for (size_t j = 0; j < bucket->depth; j++) {
            __u64 word = bucket->words[j];
            words[j] = word_kind(word) == WORD_NATIVE ? word_native(file, (uint32_t)word) : word;
        }
        visit(&(struct go_heap_site){bucket->words ? words : NULL, bucket->depth, bucket->end,
                                     amount_of(bucket, bucket->unreported),
                                     amount_of(bucket, (double)bucket->kept * weight_of(heap, bucket))},
              data);
        bucket->unreported = 0;
    }
}
