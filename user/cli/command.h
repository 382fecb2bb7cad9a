/* A command of the program, and the parsing of its options. */
#pragma once

#include <stdint.h>

#include "base/error.h"

enum event_list {
    EVENTS_NOT_LISTED,
    EVENTS_LISTED,
    EVENTS_LISTED_WITH_DEFAULTS, /* the agent's */
};

struct command {
    const char *name;
    const char *summary; /* one line, for `hearth --help` */
    const char *usage;   /* what follows the name: "FILE... [OPTION]..." */
    enum event_list event_list;
    const char *examples; /* closes `hearth NAME --help` */
    /* argv[0] is the command's name. Returns the exit status; a set error decides the status instead. */
    int (*run)(int argc, char **argv, GError **error);
};

/* An option context with the command's usage, summary and examples. */
GOptionContext *command_options(const struct command *command, const GOptionEntry *entries);

/* Parses the options. `operands` receives the other arguments before any "--", and `launch` those after it
 * (NULL when there is no "--"). Pass NULL for either to refuse such arguments; without `launch`, what follows
 * "--" is more operands. Free both with g_strfreev. Declare text options as G_OPTION_ARG_FILENAME, which
 * takes bytes as they are in every locale. */
bool command_parse(GOptionContext *context, int argc, char **argv, char ***operands, char ***launch,
                   GError **error);

/* The value of -d, which must be more than 0. If `text` is NULL, `duration_ns` stays as it is. */
bool command_parse_duration(const char *text, int64_t *duration_ns, GError **error);
