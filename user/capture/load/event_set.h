/* From the events that the user named to the sources that count them. */
#pragma once

#include "capture/kernel/machine.h"
#include "include/capture_types.h"

struct chosen_event {
    char *name;
    char *probe;          /* a tracepoint's name in the kernel, or a uprobe's file */
    uint64_t file_offset; /* of a uprobe */
    int system_call;      /* the one that a tracepoint stands for, or NO_SYSTEM_CALL */
};

struct event_set {
    uint64_t codes;                          /* EVENT_BIT of each */
    struct chosen_event events[EVENT_CODES]; /* by code */
    const char *names[EVENT_CODES + 1];      /* in the order chosen */
};

/* Tells an unknown name from a known one, with no need for privileges. */
bool event_set_check_name(const char *name, GError **error);

/* The two parts after a probe's prefix, of which the second may hold more colons; NULL if one is missing. */
char **event_set_split_probe(const char *name);

/* Fails for an event that this machine lacks, but `all` skips those with a notice. */
struct event_set *event_set_create(const struct machine *machine, const char *const *names, GError **error);
void event_set_destroy(struct event_set *event_set);
DEFINE_AUTO(event_set, event_set_destroy)

static inline bool event_set_has(const struct event_set *event_set, unsigned code)
{
    return code < EVENT_CODES && event_set->codes & EVENT_BIT(code);
}

bool event_set_find(const struct event_set *event_set, const char *name, enum event_code *code);
