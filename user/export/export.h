/* Writes a profile in any format, to any stream. For the command line see cli/output/output.h. */
#pragma once

#include <stdio.h>

#include "profile/views/filter.h"
#include "profile/views/view.h"

/* How a graph looks. Zero and NULL leave the choice to the event. */
struct graph_options {
    char *title;
    char *subtitle;
    char *count_name;
    char *palette;
    unsigned width_px;
    unsigned frame_height_px;
    bool has_min_width;
    bool min_width_is_percent;
    double min_width; /* pixels, or a percentage */
    bool inverted;
};

/* All zero gives the defaults: `g_auto(ExportOptions) options = {0};`. */
typedef struct export_options {
    struct view_options view;
    struct filter filter;
    struct graph_options graph;
    /* For headings: the conditions that the profile's source has applied, and the inputs of a difference. */
    GPtrArray *applied_where;
    char *before_file, *after_file;
    bool json;         /* tables as JSON */
    bool whole_stacks; /* in tables that show only the application's frames otherwise */
    char *function;    /* the one whose lines are listed */
    unsigned limit;    /* the most rows of a table; 0: all */
} ExportOptions;

void export_options_clear(struct export_options *options);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ExportOptions, export_options_clear)

/* The options by name, as the command line spells them without the dashes. */
struct export_option {
    const char *name;
    const char *argument; /* NULL for a flag */
    const char *help;
};
const struct export_option *export_option_at(size_t index); /* NULL after the last */

/* A flag's value is NULL, "", "1" or "true" to set it, and "0" or "false" to clear it. An unknown name or a
 * bad value is a usage error. */
bool export_options_set(struct export_options *options, const char *name, const char *value, GError **error);

/* What to write. */
struct export_request {
    const struct profile *profile;
    const char *event; /* NULL: the default. Formats that hold every event show this one first. */
    const struct export_options *options;
    const struct profile *before; /* makes it a difference, of which `profile` is the after */
    bool normalize;
    char *const *source_folders; /* the only ones from which source text is read; may be NULL */
};

struct export_format {
    const char *name;      /* folded, svg, html, pprof, trace, top, source, methods, waiters, waits, data */
    const char *extension; /* or NULL */
    const char *content_type;
    bool holds_one_event;
    bool has_own_default_event;
    bool is_table;       /* so it has a JSON form */
    unsigned brief_rows; /* how many fit a screen, if it shows no more unless asked */
    bool is_binary;
    bool shows_difference;
    /* Takes profiles that are filtered already: call export_write. */
    bool (*write)(const struct export_request *request, FILE *out, GError **error);
};

/* An unknown name is a usage error that lists the formats. */
const struct export_format *export_format_find(const char *name, GError **error);
/* By the path's extension, or NULL. */
const struct export_format *export_format_of_path(const char *path);

/* Applies the filter, then writes. Nothing is written on failure; write errors stay on the stream. */
bool export_write(const struct export_format *format, const struct export_request *request, FILE *out,
                  GError **error);
GBytes *export_to_bytes(const struct export_format *format, const struct export_request *request,
                        GError **error);

/* Adds to the list, as in "offcpu, runq", those of the events that the format would write whose stacks are
 * sampled. */
void export_list_sampled(const struct export_format *format, const struct export_request *request,
                         GString *list);
/* A notice of such a list, unless it is empty. */
void export_tell_of_sampling(const char *list);

/* The view that the request asks for, without its filter. For the call tree pass it to profile/views/tree.h.
 */
struct view *export_view(const struct export_request *request, GError **error);
