/* A Go program's memory: the list of its goroutines, their records, and their labels in both forms. The input
 * is put at a fixed address, and begins with the list's slice. The heap's samples are read from it too. */
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/go/census.h"
#include "runtime/go/heap.h"
#include "runtime/go/labels.h"

#define HEAP_START 0x10000000UL
#define HEAP_BYTES (64UL << 10)
#define MAX_LIST_LENGTH 4096

static void check_labels(const struct process_memory *memory, uint64_t address, bool is_slice)
{
    struct task_labels labels = {0};
    AUTO(process_memory) view = process_memory_view(memory);
    go_labels_read(view, address, is_slice, &labels);
    AUTO(profile) profile = profile_create();
    AUTO(label_quotas) quotas = label_quotas_create(NULL);
    label_set_id set = task_labels_intern(&labels, quotas, 1, 0, profile);
    size_t count;
    const struct label *kept = profile_labels(profile, set, &count);
    if (count > TASK_MAX_LABELS + 1 || profile_label(profile, set, LABEL_PID) ||
        profile_label(profile, set, LABEL_STATE))
        abort();
    for (size_t i = 0; i < count; i++) {
        if (!kept[i].key || !g_utf8_validate(profile_string(profile, kept[i].key), -1, NULL) ||
            !g_utf8_validate(profile_string(profile, kept[i].value), -1, NULL))
            abort();
    }
}

static void check_site(const struct go_heap_site *site, void *is_second)
{
    if (site->depth > STACK_MAX_WORDS || site->allocated.bytes >> 45 || site->in_use.bytes >> 45 ||
        (*(bool *)is_second && site->allocated.bytes))
        abort();
}

/* The fourth and fifth words are the list of buckets and the rate. */
static void check_heap(void)
{
    struct memory_pool pool = {.limit_bytes = HEAP_BYTES};
    struct go_heap *heap = go_heap_create((struct go_heap_places){3 * sizeof(uint64_t), 4 * sizeof(uint64_t)},
                                          HEAP_START, process_memory_open(getpid(), NULL), true, &pool);
    for (int i = 0; i < 2; i++) {
        go_heap_look(heap, NULL, true);
        go_heap_report(heap, 1, check_site, &(bool){i});
    }
    go_heap_destroy(heap);
    if (pool.used_bytes)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct go_release release = {22, 96, 112, 128, 144, 152, 176, 191, 296, 344};
    uint64_t *heap = mmap((void *)HEAP_START, HEAP_BYTES, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    if (heap == MAP_FAILED)
        abort();
    memcpy(heap, data, MIN(size, HEAP_BYTES));
    heap[1] %= MAX_LIST_LENGTH;
    AUTO(process_memory) memory = process_memory_open(getpid(), NULL);
    struct go_process process = {.program = {.release = &release, .goroutines = HEAP_START},
                                 .memory = memory};
    g_autoptr(GArray) choices = g_array_new(FALSE, FALSE, sizeof(struct go_choice));
    go_census_take(&process, &(uint64_t){heap[2]}, choices);
    uint64_t weight = 0;
    for (guint i = 0; i < choices->len; i++) {
        struct go_choice choice = g_array_index(choices, struct go_choice, i);
        struct go_record record;
        weight += choice.weight;
        if (i < 8 && go_process_read_record(&process, choice.address, &record)) {
            check_labels(memory, record.labels, false);
            check_labels(memory, record.labels, true);
        }
    }
    if (weight > heap[1])
        abort();
    check_heap();
    munmap(heap, HEAP_BYTES);
    return 0;
}
