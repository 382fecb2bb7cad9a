/* Looks at a process's goroutines from outside, while it runs. */
#pragma once

#include "object/object_file.h"
#include "process/memory.h"
#include "runtime/task_labels.h"

/* The pointers last for the visit. */
struct seen_goroutine {
    uint64_t weight;    /* how many it stands for */
    const __u64 *words; /* NULL if there was no time left to read it */
    size_t depth;
    enum walk_end end;
    bool is_running; /* so the words are only of the function that it began in */
    const struct task_labels *labels;
};

typedef void goroutine_visitor(const struct seen_goroutine *goroutine, void *data);

struct goroutines;

/* Takes over `memory`, also on failure. `bias` is what the dynamic linker added to the object's addresses. */
struct goroutines *goroutines_open(struct object_file *object, uint64_t bias, struct process_memory *memory,
                                   GError **error);
void goroutines_destroy(struct goroutines *goroutines);
DEFINE_AUTO(goroutines, goroutines_destroy)

/* Visits a few hundred at most, whose weights add up to them all. `file` is the object's number in a stack's
 * words. False, with errno, if their list cannot be read. */
bool goroutines_look(struct goroutines *goroutines, struct object_file *object, uint32_t file,
                     goroutine_visitor *visit, void *data);
/* About how much CPU time the last look took. */
int64_t goroutines_cost_ns(const struct goroutines *goroutines);

/* The notice for a Go program whose labels and goroutines cannot be read, for g_free. */
char *goroutines_describe_failure(const char *path, const GError *error);
