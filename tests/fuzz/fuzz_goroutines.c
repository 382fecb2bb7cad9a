/* A Go program's memory: the list of its goroutines, their records, and their labels in both forms. The input
 * is put at a fixed address, and begins with the list's slice. */
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/go/census.h"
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
    munmap(heap, HEAP_BYTES);
    return 0;
}
