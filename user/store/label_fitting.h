/* Chooses the label sets that a window's samples are stored under. Each new thread or process brings a new
 * set, which stays for as long as any sum of its window. So that they cannot crowd out the history, new sets
 * are rationed. Those with the least in them get STORE_OTHER for their finest labels, and so merge. */
#pragma once

#include "store/dictionary.h"
#include "store/store.h"

/* What carries over from one window to the next. */
struct label_ration {
    double credit_sets;
};

struct fitted_labels {
    uint64_t *ids;    /* in the dictionary, by the window's own numbers */
    bool *is_merged;  /* likewise */
    GArray *coarsest; /* struct label: a set that any of the window's samples may be given */
};

/* The dictionary must be using the window. What it adds, but for the coarsest set, is taken from
 * `*room_bytes`, of which it leaves at least half. */
struct fitted_labels labels_fit(struct dictionary *dictionary, const struct profile *window,
                                const struct store_limits *limits, struct label_ration *ration,
                                int64_t *room_bytes);
uint64_t fitted_labels_add_coarsest(const struct fitted_labels *labels, struct dictionary *dictionary);
void fitted_labels_clear(struct fitted_labels *labels);
