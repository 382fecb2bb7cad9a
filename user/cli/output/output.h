/* The OUTPUT options that commands share: -o, --format, --json, --measure and the view options.
 *
 * `events` is always the NULL-terminated list of event names as the user chose them ("wall", not its parts;
 * "all" is understood), or NULL when the user chose none. */
#pragma once

#include "export/export.h"

struct output_options;

struct output_options *output_options_create(void);
void output_options_destroy(struct output_options *options);
DEFINE_AUTO(output_options, output_options_destroy)

/* For g_option_context_add_group, which takes it over. `options` must outlive the parsing. */
GOptionGroup *output_options_group(struct output_options *options);

/* The parsed view options, to read or to change. */
struct export_options *output_export_options(struct output_options *options);

/* Whether any -o was given or added. */
bool output_has_files(const struct output_options *options);
/* The first file that is a whole recording, or NULL. */
const char *output_recording(const struct output_options *options);
/* Whether --format or --json was given: without -o, the user then expects standard output. */
bool output_has_format(const struct output_options *options);
/* Whether no destination would show more than one event when the user has chosen none. */
bool output_shows_one_event(const struct output_options *options);
/* Whether every destination has the format of that name. */
bool output_writes_only(const struct output_options *options, const char *name);
/* Whether any has. */
bool output_writes(const struct output_options *options, const char *name);
void output_add_file(struct output_options *options, const char *path);
/* The format of standard output when neither -o nor --format is given, such as "methods". */
void output_set_default_format(struct output_options *options, const char *name);

/* The names in the values of -e, each of which may list several; NULL if there are none. */
char **output_split_events(char *const *lists);

/* Refuses, before any work is done, what could not be written afterwards. */
bool output_check(const struct output_options *options, const char *const *events, GError **error);

/* Refuses to write over one of the inputs, a NULL-terminated list: now, or for a name with %e when it is
 * written. */
bool output_spare_inputs(struct output_options *options, char *const *inputs, GError **error);

/* Writes every file; without any, standard output gets a table if it is a terminal, and else folded text.
 * When one file fails the others are still written. Without `events`, a format that holds one event takes the
 * default, and a notice lists the others. */
bool output_write(const struct output_options *options, const struct profile *profile,
                  const char *const *events, GError **error);

/* The same for the difference of two profiles. */
bool output_write_difference(const struct output_options *options, const struct profile *before,
                             const struct profile *after, const char *const *events, bool normalize,
                             GError **error);

/* The table of an event's ten hottest frames, under the view options. A NULL event is the default one.
 * For waits, stacks end at the frame that asked to wait. */
bool output_print_top_ten(const struct output_options *options, const struct profile *profile,
                          const char *event, FILE *out, GError **error);
