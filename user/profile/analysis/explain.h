/* Why a program was slow: a few findings in plain sentences. docs/explain.md has the rules. */
#pragma once

#include "profile/model/profile.h"

enum finding_kind {
    FINDING_CPU,
    FINDING_LOCK,
    FINDING_THROTTLED,
    FINDING_RUNQ,
    FINDING_PAUSE,
    FINDING_DISK,
    FINDING_NETWORK,
    FINDING_SLEEP,
    FINDING_FAULTS,
    FINDING_ALLOC,
    FINDING_LEAK,
    FINDING_KINDS,
};

const char *finding_kind_name(enum finding_kind kind);

/* A thread or a pool, and where it was. Names are printable, as a view shows them. */
struct finding_place {
    char *process; /* or NULL, as may be the next two */
    char *thread;  /* the threads of a pool have `*` where their names differ */
    char *frame;   /* the application's own */
    char **stack;  /* outermost first; NULL-terminated, and never NULL */
};

/* The view that bears a finding out. */
struct finding_evidence {
    char *event;
    const char *measure; /* NULL for the event's default */
    char **where;        /* "KEY=VALUE", besides those of the input; NULL-terminated, and never NULL */
    char *frame;         /* the name of a frame that the stacks in question have, or NULL for all stacks */
};

struct finding {
    enum finding_kind kind;
    char *text;           /* printable */
    double share;         /* from 0 to 1, of the whole that the text names */
    enum measure measure; /* a count only for CPU samples whose input does not say how long they took */
    int64_t amount;
    struct finding_place place;
    struct finding_place *holders; /* who kept it waiting, who kept that one, and so on to the root */
    size_t holder_count;
    struct finding_evidence evidence;
    char *command; /* shows the evidence; for a shell */
};

struct explanation {
    struct finding *findings; /* the most costly first */
    size_t count;
    char *all_clear; /* what to say if there is no finding; else NULL */
    char **lacking;  /* the events that would have told more; NULL-terminated, and never NULL */
    char *caveat;    /* a sentence about those, or NULL */
};

/* `source` is the start of a command that reads the same profile, quoted for a shell: "hearth report
 * a.pb.gz". If it is NULL, so are the commands. The result does not refer to the profile, and depends on
 * nothing else. */
struct explanation *explain(const struct profile *profile, const char *source);
void explanation_destroy(struct explanation *explanation);
DEFINE_AUTO(explanation, explanation_destroy)

/* Appends a space and one word of a command, in quotes if a shell needs them. */
void command_line_append(GString *command, const char *word);
