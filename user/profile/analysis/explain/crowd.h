/* Who did something: adds up amounts by thread and stack, and names the threads that had most of them. */
#pragma once

#include "profile/analysis/explain.h"
#include "profile/analysis/explain/survey.h"

/* Sums by key. */
struct ballot;

struct ballot *ballot_create(void);
void ballot_destroy(struct ballot *ballot);
DEFINE_AUTO(ballot, ballot_destroy)
void ballot_add(struct ballot *ballot, const void *key, size_t key_bytes, double amount);
void ballot_add_text(struct ballot *ballot, const char *text, double amount);
/* The key with the largest sum, followed by a NUL; NULL if there is none. The other two may be NULL. */
const void *ballot_winner(const struct ballot *ballot, size_t *key_bytes, double *sum);

struct party {
    char *words; /* "poster", "8 threads worker-*", "goroutines of shop" */
    bool is_plural;
    double amount, count;
    double share;       /* of the time of the threads that are named; 0 if that is not known */
    double threads;     /* how many are named; 1 if they cannot be counted */
    const char *event;  /* that has most of the amount */
    struct place place; /* of its largest stack */
    struct finding_place shown;
};

void party_clear(struct party *party);
#define AUTO_PARTY __attribute__((cleanup(party_clear))) struct party
void finding_place_clear(struct finding_place *place);

struct crowd;

/* `program` is NULL if it is not known. */
struct crowd *crowd_create(const struct survey *survey, const struct program *program);
void crowd_destroy(struct crowd *crowd);
DEFINE_AUTO(crowd, crowd_destroy)
void crowd_add_entry(struct crowd *crowd, const struct entry *entry);
/* For a thread that a stack names: a holder or a waker. */
void crowd_add_named(struct crowd *crowd, const char *thread, struct frame_span frames, double amount);
struct party crowd_party(const struct crowd *crowd);

/* Of sites of one program. */
struct party party_of_sites(const struct survey *survey, struct site *const *sites, size_t count);

/* Whether two threads' names differ only in their numbers. */
bool is_same_pool(const char *a, const char *b);
