/* Findings while the rules make and rank them, and the phrases that they share. */
#pragma once

#include "profile/analysis/explain/crowd.h"

struct draft {
    struct finding finding; /* without its text and command */
    GString *text;
    const struct program *program;
    GPtrArray *sites; /* whose time it tells of */
    double cost_ns;   /* the time of threads that it costs, with its symptoms; for memory, a like figure */
    double threads;
    bool is_dropped;
    /* Of a lock. */
    enum holder_activity root_activity;
    const struct site *root_work; /* what the last holder did meanwhile, if that is known */
    bool is_gil, is_held_by_waiters;
    /* Of a wait for a CPU: who had it, if the profile has them. */
    const struct program *neighbour;
};

struct inquiry {
    const struct survey *survey;
    GPtrArray *drafts;
    GStringChunk *phrases; /* what the say_ functions return */
};

struct inquiry inquiry_start(const struct survey *survey);
void inquiry_clear(struct inquiry *inquiry);

/* Whether so much time kept `least_load` threads busy on each host, or on some, to judge by its `share` of
 * its threads' time. */
bool inquiry_matters(const struct inquiry *inquiry, double time_ns, double share, double least_load);
/* The draft that tells of the site, or NULL. */
struct draft *inquiry_draft_of(const struct inquiry *inquiry, const struct site *site);

/* With the party's figures and place, and its event and frame as the evidence. */
struct draft *draft_add(struct inquiry *inquiry, enum finding_kind kind, const struct program *program,
                        const struct party *party);
void draft_add_sites(struct draft *draft, struct site *const *sites, size_t count);
void draft_add_holder(struct draft *draft, const struct party *holder);
/* `frame` may be NULL. */
void draft_set_evidence(struct draft *draft, const char *event, const char *frame);
void draft_say(struct draft *draft, const char *format, ...) G_GNUC_PRINTF(2, 3);

const char *say(struct inquiry *inquiry, const char *format, ...) G_GNUC_PRINTF(2, 3);
const char *say_text(struct inquiry *inquiry, const char *text);
const char *say_name(struct inquiry *inquiry, string_id name);
const char *say_program(struct inquiry *inquiry, const struct program *program);
const char *say_time(struct inquiry *inquiry, double time_ns);
const char *say_size(struct inquiry *inquiry, double bytes);
const char *say_count(struct inquiry *inquiry, double count);
const char *say_percent(struct inquiry *inquiry, double share);
/* "1.40 s (29% of its time)" */
const char *say_time_of(struct inquiry *inquiry, const struct party *party);
/* " in Ledger.post", " in nap, called from audit", or nothing. A comma closes the second if `goes_on`. */
const char *say_place(struct inquiry *inquiry, const struct place *place, bool goes_on);
/* "asleep", "waiting for the disk" */
const char *say_activity(enum activity activity);

int64_t whole_amount(double amount);
void finding_clear(struct finding *finding);
