/* From the events that the user named to the sources that count them. */
#pragma once

#include "capture/load/machine.h"
#include "include/capture_types.h"

struct chosen_event {
    char *name;
    char *probe;          /* a tracepoint's name in the kernel, or a uprobe's file */
    uint64_t file_offset; /* of a uprobe */
    int system_call;      /* the one that a tracepoint stands for, or NO_SYSTEM_CALL */
};

struct choice {
    uint64_t codes;                          /* EVENT_BIT of each */
    struct chosen_event events[EVENT_CODES]; /* by code */
    const char *names[EVENT_CODES + 1];      /* in the order chosen */
};

/* Tells an unknown name from a known one, with no need for privileges. */
bool choice_check_name(const char *name, GError **error);

/* The two parts after a probe's prefix, of which the second may hold more colons; NULL if one is missing. */
char **choice_split_probe(const char *name);

/* Fails for an event that this machine lacks, but `all` skips those with a notice. */
struct choice *choice_create(const struct machine *machine, const char *const *names, GError **error);
void choice_destroy(struct choice *choice);
DEFINE_AUTO(choice, choice_destroy)

static inline bool choice_has(const struct choice *choice, unsigned code)
{
    return code < EVENT_CODES && choice->codes & EVENT_BIT(code);
}

bool choice_find(const struct choice *choice, const char *name, enum event_code *code);
