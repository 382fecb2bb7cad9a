/* An event source: all that capture must know to count some events. Each is a file of this folder, beside its
 * programs' file in bpf/events, and is named by its events' rows in include/events.h. */
#pragma once

#include <linux/perf_event.h>

#include "capture/load/event_set.h"
#include "capture/load/limits.h"

/* Those that a Go program's runtime samples itself. */
#define GO_HEAP_EVENTS (EVENT_BIT(EVENT_ALLOC) | EVENT_BIT(EVENT_INUSE))

struct bpf_link;
struct bpf_map;
struct capture_bpf;
struct object_file;
struct stack_table;

enum program_trait {
    PROGRAM_WALKS = 1,          /* it takes user stacks, so its hook needs walkers */
    PROGRAM_SKIPS_MAY_LOSE = 2, /* a run that the kernel skips may have been an occurrence */
    PROGRAM_SKIPS_LOSE = 4,     /* it surely was one, of some task's */
    PROGRAM_STAYS = 8,          /* it ends what is under way, so it stays attached between slices */
    PROGRAM_IS_DEAR = 16,       /* it slows the whole machine, so it is attached in slices of its own */
};

/* In a set of events, this stands for the programs that are dear. */
#define DEAR_PROGRAMS EVENT_BIT(EVENT_CODES)

struct source_program {
    const char *name;
    uint64_t events; /* any of these needs it */
    unsigned traits; /* enum program_trait */
    /* The tracepoint, if its events are refused without it. Any other program is left out where its own is
     * missing. */
    const char *essential;
    bool (*is_needed)(const volatile struct settings *settings); /* optional */
    uint32_t with, without; /* it is loaded only with those features in use, and without these; FEATURE_BIT */
};

enum trigger_rate {
    TRIGGER_AT_TIMER_PERIOD,
    TRIGGER_EVERY_TIME,
    TRIGGER_AT_FREQUENCY, /* about -F times a second */
};

/* A perf event that is opened on each CPU, and runs a program. */
struct perf_trigger {
    enum event_code event;
    const char *program;
    uint64_t cookie;
    enum perf_type_id type;
    uint64_t config;
    enum trigger_rate rate;
    bool is_occurrence; /* each firing is one of the event's, in some task */
};

/* How many stacks a CPU may take, as in struct budget. */
struct allowance {
    uint64_t per_second; /* 0 for no limit */
    uint64_t burst;
};

/* In a minute, enough to know a stack's share to within two points. */
#define AGENT_ALLOWANCE                                                                                      \
    {                                                                                                        \
        .per_second = 50, .burst = 2000                                                                      \
    }

struct source_budget {
    enum budget_kind kind;
    uint64_t events; /* that draw on it */
    struct allowance of_agent, of_record;
    int64_t half_life_ns; /* optional */
};

/* Occurrences that have begun and not ended, in a map of struct tally by address. */
struct source_under_way {
    enum event_code event;
    const char *map;
    bool outlasts_windows; /* so often that their stacks must be kept for them */
    /* Optional. Makes an entry into what it adds if it is given up at that time; else it counts as it stands.
     */
    void (*give_up)(struct tally *tally, int64_t now_ns);
    /* Optional. A program to run with each entry's key, just before the event ends for good. */
    const char *before_end;
};

/* A place in a file for a PLACED_PROBE or a PAIRED_PROBE (bpf/record/placed.h). */
struct probe_site {
    const char *program;
    uint64_t file_offset;
    uint16_t value; /* which the program is given */
};

struct source_setup {
    struct capture_bpf *skeleton; /* open, and not yet loaded */
    struct settings *settings;
    const struct machine *machine;
    const struct event_set *event_set;
    const struct capture_options *options;
    const struct limits *limits;
};

/* Every member but `programs` is optional. */
struct event_source {
    /* In the order of attaching: what ends a wait or an I/O comes before what begins it. The last has no
     * name. */
    const struct source_program *programs;
    const struct perf_trigger *triggers; /* the last has no program */
    const struct source_budget *budgets; /* the last has no events */
    const struct source_under_way *under_way;
    /* It interrupts whatever runs, so frames of BPF programs in its stacks are no artefact of tracing. */
    bool interrupts;
    /* The agent reads it in user space, at a pace of its own, so it is never thinned or sliced. */
    bool paces_itself;
    /* A key's detail, unless it is 0, is the ID of a user stack that follows the thread's. */
    bool detail_is_stack;

    /* Fails if the machine lacks what the event needs, and works out where a probe goes. */
    bool (*resolve)(struct chosen_event *event, enum event_code code, const struct machine *machine,
                    GError **error);
    /* Sets its settings and the sizes of its maps. Called only if one of its events was chosen. */
    bool (*configure)(const struct source_setup *setup, GError **error);
    /* For an event whose place the user names. NULL with errno on failure. */
    struct bpf_link *(*attach)(struct capture_bpf *skeleton, const struct chosen_event *event,
                               enum event_code code);
    /* For a source that places its own probes. Appends a struct probe_site for each that its chosen `events`
     * need in a file that a target maps. Programs are attached in the order of their first sites. */
    void (*find_sites)(struct object_file *object, uint64_t events, GArray *sites);
    /* False for a path whose file need not even be opened for that. */
    bool (*may_have_sites)(const char *path);
    /* Task iterators to run just before its events begin to count, and just before they end for good. */
    const char *before_start, *before_end;

    /* Takes frames off the inner end of a sample's stack, which is outermost first. */
    void (*trim_stack)(const struct profile *profile, GArray *frames);
    /* Whether a sample with that stack is left out, since another has the same thing. May be NULL. */
    bool (*is_counted_elsewhere)(const struct count_key *key, const struct profile *profile,
                                 const GArray *frames);
    /* What follows the stack, or NULL. */
    const char *(*last_frame)(const struct count_key *key);
    /* The part of a key's detail that totals are kept by; all of it without this. */
    uint64_t (*account_detail)(const struct count_key *key);
    /* Appends the tallies that an account's total stands for, if that is not the one which it is given. */
    void (*split_total)(const struct account *account, struct tally total, GArray *tallies);
    /* Adds the labels that the key's detail stands for. */
    label_set_id (*label)(struct profile *profile, label_set_id set, const struct count_key *key,
                          struct stack_table *stack_table);
    /* For a source whose programs can only suspect that they were skipped: how often they have run for its
     * triggers that are occurrences, in any task. */
    uint64_t (*count_runs)(const struct capture_bpf *skeleton);
};

#define DECLARE_SOURCE(code, source, ...) extern const struct event_source source;
EVENT_TABLE(DECLARE_SOURCE, DECLARE_SOURCE, EVENT_ROW_IGNORED, EVENT_ROW_IGNORED)

const struct event_source *event_source_of(enum event_code code);
uint64_t event_source_events(const struct event_source *source);
/* Those of these events for which probes are placed. None is for an event that was not chosen by name. */
uint64_t event_sources_probed(uint64_t events, const struct capture_options *options);
/* The sources of these events, each once; NULL-terminated. */
struct source_list {
    const struct event_source *sources[EVENT_CODES + 1];
};
struct source_list event_sources_of(uint64_t events);
