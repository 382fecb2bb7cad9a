/* A profile sorted for the rules, in one pass: by process, by what was being done, and by where. */
#pragma once

#include "profile/analysis/explain/places.h"

enum activity {
    /* On a CPU. */
    ACTIVITY_COMPUTING,
    ACTIVITY_ALLOCATING,
    ACTIVITY_COLLECTING,
    ACTIVITY_COMPILING,
    /* On a CPU or blocked. */
    ACTIVITY_DISK,
    ACTIVITY_FAULTING,
    /* Waiting. */
    ACTIVITY_RUNNABLE,
    ACTIVITY_THROTTLED,
    ACTIVITY_LOCKING, /* to judge by its frames */
    ACTIVITY_SOCKET,
    ACTIVITY_SLEEPING,
    ACTIVITY_PARKED, /* at a condition, a queue, a pipe or a poll, for a reason that no frame gives */
    ACTIVITY_STOPPED,
    ACTIVITY_IDLE,
    /* The rest are no part of a thread's time. */
    ACTIVITY_LOCK_WAIT, /* the event `lock` */
    ACTIVITY_WOKEN,
    ACTIVITY_PAUSE,
    ACTIVITY_BYTES_ALLOCATED,
    /* These are counted. */
    ACTIVITY_MAJOR_FAULT,
    ACTIVITY_CONNECTING,
    ACTIVITY_ASKING,    /* sends on a connection that the process opened */
    ACTIVITY_ANSWERED,  /* receives on one */
    ACTIVITY_ASKED,     /* receives on a connection that it accepted */
    ACTIVITY_ANSWERING, /* sends on one */
    ACTIVITIES,
};
#define ACTIVITY_BIT(name) (1U << ACTIVITY_##name)
#define ACTIVITIES_ON_CPU (ACTIVITY_BIT(DISK) - 1)
#define ACTIVITIES_OF_TIME (ACTIVITY_BIT(LOCK_WAIT) - 1)

/* All of one name, on any host. */
struct program {
    const char *name; /* empty if the input has none */
    double totals[ACTIVITIES];
    double cpu_ns;
    GPtrArray *sites;          /* the largest first */
    GPtrArray *memory_samples; /* of levels and of faults, whose windows matter */
};

/* A thread; or in Go, the goroutines that have one first function. */
struct actor {
    struct program *program;
    const char *name; /* may be empty */
    bool is_goroutines;
    bool is_one_thread; /* or else the input has added up all that have its name */
    double time_ns;     /* whatever it did */
    double answers;     /* on connections that were accepted */
};

/* The samples of one actor that have the same event, activity and stack. */
struct entry {
    const struct sample *sample; /* the first of them */
    struct actor *actor;
    double amount; /* nanoseconds, bytes or a count, as the activity has it */
    double count;
    struct entry *next; /* of its site */
};

/* One activity of a program at one place. */
struct site {
    struct program *program;
    enum activity activity;
    struct place place; /* its signs are those of its largest entry */
    const char *lock;   /* of ACTIVITY_LOCK_WAIT, if that is known */
    double amount;
    struct entry *entries, *largest;
};

struct survey {
    const struct profile *profile;
    struct places *places;
    GPtrArray *programs; /* in the order of their names */
    double duration_ns;  /* 0 if the input does not say */
    double hosts;
    bool has_cpu_time; /* or else CPU samples are only counted, and belong to no actor's time */
    bool is_readable;  /* it has an event that a rule reads */
    struct survey_index *index;
};

struct survey *survey_create(const struct profile *profile);
void survey_destroy(struct survey *survey);
DEFINE_AUTO(survey, survey_destroy)

bool survey_has_event(const struct survey *survey, const char *name);
/* A fact that is a number, or -1. */
double survey_fact(const struct survey *survey, const char *key);
/* NULL if there is none. */
struct program *survey_program(const struct survey *survey, const char *name);
/* The program's site of that activity, but for ACTIVITY_LOCK_WAIT, at that place; or NULL. */
struct site *survey_site(const struct survey *survey, const struct program *program, enum activity activity,
                         const struct place *place);
/* The sites with any of a set of activities, the largest first. For g_ptr_array_unref. */
GPtrArray *program_sites(const struct program *program, uint32_t activities);
double program_total(const struct program *program, uint32_t activities);
/* How many threads, on average, an amount of time kept busy. */
double survey_load(const struct survey *survey, double time_ns);

#define FOR_EACH(type, item, array)                                                                          \
    for (type **item##_at = (type **)(array)->pdata, *item;                                                  \
         (array)->len && item##_at < (type **)(array)->pdata + (array)->len && (item = *item##_at);          \
         item##_at++)
#define FOR_EACH_ENTRY(entry, site)                                                                          \
    for (const struct entry *entry = (site)->entries; entry; entry = entry->next)
