/* A task's labels, from what its program set to what a sample gets. All of the text is untrusted. */
#pragma once

#include "base/memory_pool.h"
#include "base/reader.h"
#include "include/task_labels.h"
#include "profile/model/profile.h"

/* All zero is none. It can be hashed as bytes. */
struct task_labels {
    const char *state; /* these two are hearth's own, and may be NULL */
    const char *wait_reason;
    uint32_t loss; /* enum label_loss */
    uint32_t count;
    struct task_label {
        uint8_t cut; /* enum label_cut */
        uint8_t key_size, value_size;
        char key[TASK_LABEL_KEY_BYTES], value[TASK_LABEL_VALUE_BYTES];
    } pairs[TASK_MAX_LABELS];
};

/* Keeps to the bounds, whatever it is given. */
void task_labels_add(struct task_labels *labels, struct reader key, struct reader value, unsigned cut);
void task_labels_lose(struct task_labels *labels, enum label_loss loss);
uint64_t task_labels_hash(const struct task_labels *labels);

/* Counts the keys and values that each process has brought, so that one which labels every request with its
 * number cannot fill a recording or a store. */
struct label_quotas;

struct label_quotas *label_quotas_create(struct memory_pool *pool);
void label_quotas_destroy(struct label_quotas *quotas);
DEFINE_AUTO(label_quotas, label_quotas_destroy)

/* A key that could pass for one of hearth's own gets a prefix, and a value past its quota becomes [other]. */
label_set_id task_labels_intern(const struct task_labels *labels, struct label_quotas *quotas,
                                uint64_t process, int64_t now_ns, struct profile *profile);
