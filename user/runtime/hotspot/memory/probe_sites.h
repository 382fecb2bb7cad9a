/* What libjvm's symbols say for the probes of bpf/events/jvm.bpf.c. They are in its .symtab or its debug
 * file.
 */
#pragma once

#include "runtime/runtime.h"

/* An event gets all the probes that it needs, or none. */
void hotspot_find_probes(struct object_file *libjvm, uint64_t events, probe_visitor *visit, void *data);

/* The kinds of VM_Operation. */
struct operations {
    uint64_t current;  /* the address of the pointer to the one that is running, or 0 */
    GHashTable *names; /* by an object's pointer to its virtual table */
};

struct operations operations_find(struct object_file *libjvm, uint64_t load_bias);
void operations_clear(struct operations *operations);
