#include "cli/output/output.h"

#include <string.h>
#include <sys/stat.h>

#include "base/atomic_file.h"
#include "base/notice.h"
#include "cli/output/notices.h"
#include "cli/output/top_ten.h"
#include "export/escape.h"
#include "export/lines/source_search.h"
#include "include/capture_types.h"
#include "profile/views/selection.h"

#define STANDARD_OUTPUT "-"
#define EVENT_PLACEHOLDER "%e"
#define TERMINAL_ROWS 30

struct output_options {
    GPtrArray *paths;
    GPtrArray *source_folders; /* with a NULL after its end */
    GArray *inputs;            /* struct stat, of the files that must not be written over */
    const struct export_format *format;
    const struct export_format *default_format;
    bool has_limit;
    struct export_options export;
};

struct output_options *output_options_create(void)
{
    struct output_options *options = g_new0(struct output_options, 1);
    options->paths = g_ptr_array_new_with_free_func(g_free);
    options->source_folders = g_ptr_array_new_null_terminated(1, g_free, TRUE);
    options->inputs = g_array_new(FALSE, FALSE, sizeof(struct stat));
    return options;
}

void output_options_destroy(struct output_options *options)
{
    if (!options)
        return;
    g_ptr_array_unref(options->paths);
    g_ptr_array_unref(options->source_folders);
    g_array_unref(options->inputs);
    export_options_clear(&options->export);
    g_free(options);
}

static gboolean take_option(const char *spelling, const char *value, void *data, GError **error)
{
    struct output_options *options = data;
    const char *name = spelling + strspn(spelling, "-");
    if (strcmp(name, "o") == 0 || strcmp(name, "output") == 0) {
        output_add_file(options, value);
        return TRUE;
    }
    if (strcmp(name, "source") == 0) {
        g_ptr_array_add(options->source_folders, g_strdup(value));
        return source_folders_check((char *[]){(char *)value, NULL}, error);
    }
    if (strcmp(name, "format") == 0) {
        options->format = export_format_find(value, error);
        return options->format != NULL;
    }
    options->has_limit |= strcmp(name, "limit") == 0;
    return export_options_set(&options->export, name, value, error);
}

static void add_entry(GOptionGroup *group, char short_name, const struct export_option *option)
{
    GOptionEntry entries[] = {
        {option->name, short_name, option->argument ? G_OPTION_FLAG_FILENAME : G_OPTION_FLAG_NO_ARG,
         G_OPTION_ARG_CALLBACK, take_option, option->help, option->argument},
        G_OPTION_ENTRY_NULL,
    };
    g_option_group_add_entries(group, entries);
}

GOptionGroup *output_options_group(struct output_options *options)
{
    GOptionGroup *group =
        g_option_group_new("output", "Output Options:", "Show output and view options", options, NULL);
    add_entry(group, 'o',
              &(struct export_option){"output", "FILE",
                                      "Write a .html, .svg, .folded, .pb.gz or .trace.json file; %e stands "
                                      "for the event (may repeat)"});
    add_entry(
        group, 0,
        &(struct export_option){"format", "FORMAT",
                                "folded, svg, html, pprof, trace, top, source, methods, waiters or waits"});
    add_entry(group, 0, &(struct export_option){"source", "DIR", SOURCE_FOLDER_HELP});
    for (size_t i = 0; export_option_at(i); i++)
        add_entry(group, 0, export_option_at(i));
    return group;
}

struct export_options *output_export_options(struct output_options *options)
{
    return &options->export;
}

bool output_has_files(const struct output_options *options)
{
    return options->paths->len > 0;
}

const char *output_recording(const struct output_options *options)
{
    for (guint i = 0; !options->format && i < options->paths->len; i++) {
        const char *path = options->paths->pdata[i];
        if (g_str_has_suffix(path, ".pb.gz") && !strchr(path, '%'))
            return path;
    }
    return NULL;
}

bool output_has_format(const struct output_options *options)
{
    return options->format || options->export.json;
}

void output_add_file(struct output_options *options, const char *path)
{
    g_ptr_array_add(options->paths, g_strdup(path));
}

void output_set_default_format(struct output_options *options, const char *name)
{
    options->default_format = export_format_find(name, NULL);
}

char **output_split_events(char *const *lists)
{
    g_autofree char *joined = lists ? g_strjoinv(",", (char **)lists) : NULL;
    return joined && *joined ? g_strsplit(joined, ",", -1) : NULL;
}

/* Without files, standard output is the one destination. */
static size_t destination_count(const struct output_options *options)
{
    return MAX(options->paths->len, 1);
}

static const char *destination(const struct output_options *options, size_t index)
{
    return output_has_files(options) ? options->paths->pdata[index] : STANDARD_OUTPUT;
}

static bool is_terminal(const char *path)
{
    return strcmp(path, STANDARD_OUTPUT) == 0 && isatty(STDOUT_FILENO);
}

static const struct export_format *format_of(const struct output_options *options, const char *path,
                                             GError **error)
{
    const struct export_format *format = options->format ? options->format : export_format_of_path(path);
    if (format)
        return format;
    if (strcmp(path, STANDARD_OUTPUT) != 0 && !g_str_has_prefix(path, "/dev/") && !options->export.json) {
        error_set(error, HEARTH_ERROR_USAGE,
                  "the name %s does not tell its format; end it in .html, .svg, .folded, .pb.gz or "
                  ".trace.json, or give "
                  "--format",
                  path);
        return NULL;
    }
    if (options->default_format)
        return options->default_format;
    return export_format_find(options->export.json || is_terminal(path) ? "top" : "folded", error);
}

bool output_shows_one_event(const struct output_options *options)
{
    for (size_t i = 0; i < destination_count(options); i++) {
        const char *path = destination(options, i);
        const struct export_format *format = format_of(options, path, NULL);
        if (!format || !format->holds_one_event || format->has_own_default_event ||
            strstr(path, EVENT_PLACEHOLDER))
            return false;
    }
    return true;
}

static size_t count_with_format(const struct output_options *options, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < destination_count(options); i++) {
        const struct export_format *format = format_of(options, destination(options, i), NULL);
        count += format && strcmp(format->name, name) == 0;
    }
    return count;
}

bool output_writes_only(const struct output_options *options, const char *name)
{
    return count_with_format(options, name) == destination_count(options);
}

bool output_writes(const struct output_options *options, const char *name)
{
    return count_with_format(options, name) > 0;
}

static char *path_for_event(const char *path, const char *event)
{
    /* An event's name may come from a file, or hold a probe's path: it must not lead to another folder. */
    g_autofree char *safe = g_strcanon(g_strdup(event), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-", '_');
    g_auto(GStrv) pieces = g_strsplit(path, EVENT_PLACEHOLDER, -1);
    return g_strjoinv(safe, pieces);
}

static bool has_all(const char *const *events)
{
    return events && g_strv_contains(events, "all");
}

static bool check_choice(const struct export_format *format, const char *path, const char *const *events,
                         GError **error)
{
    bool several = events && events[0] && (events[1] || has_all(events));
    if (several && format->holds_one_event && !format->is_table && !strstr(path, EVENT_PLACEHOLDER))
        return fail_usage(error,
                          "%s output holds one event; choose one with -e, or write a file for each with a "
                          "name like app.%%e%s",
                          format->name, format->extension);
    if (format->is_binary && is_terminal(path))
        return fail_usage(error, "%s output is not for a terminal; give -o FILE", format->name);
    return true;
}

static bool check_writable(const char *path, const char *const *events, GError **error)
{
    if (!strstr(path, EVENT_PLACEHOLDER))
        return atomic_file_check(path, error);
    /* Without names, only a folder that does not depend on them can be checked. */
    g_autofree char *folder = g_path_get_dirname(path);
    if (!events || has_all(events))
        return strstr(folder, EVENT_PLACEHOLDER) || atomic_file_check(path, error);
    for (; *events; events++) {
        g_autofree char *expanded = path_for_event(path, *events);
        if (!atomic_file_check(expanded, error))
            return false;
    }
    return true;
}

/* For the events that hearth records. Other events' measures are known only once their file is read. */
static bool check_measure(const char *measure, const char *const *events, GError **error)
{
    for (; events && *events; events++) {
        const struct event_kind *kind = event_kind_find(*events);
        enum measure chosen;
        if (kind && !selection_measure(&kind->event, measure, &chosen, error))
            return false;
    }
    return true;
}

static bool check_waits_recorded(const char *const *events, GError **error)
{
    const char *const *event = events;
    while (event && *event && !event_has_trait(*event, EVENT_HAS_SINGLE_WAITS))
        event++;
    return !events || has_all(events) || *event ||
           fail_usage(error, "--format waits needs -e offcpu, wall, wakeup or pause");
}

static bool comes_with_timeline(const char *event)
{
    const struct event_kind *kind = event_kind_find(event);
    return strcmp(event, "wall") == 0 ||
           (kind && kind->origin == EVENT_RECORDED && EVENT_BIT(kind->code) & WAIT_EVENTS);
}

static bool check_timeline_recorded(const char *const *events, GError **error)
{
    const char *const *event = events;
    while (event && *event && !comes_with_timeline(*event))
        event++;
    return !events || has_all(events) || *event ||
           fail_usage(error, "a trace is of the timeline, which needs -e wall, offcpu, runq, wakeup or lock");
}

bool output_check(const struct output_options *options, const char *const *events, GError **error)
{
    bool has_table = false, has_lines = false;
    for (size_t i = 0; i < destination_count(options); i++) {
        const char *path = destination(options, i);
        const struct export_format *format = format_of(options, path, error);
        if (!format || !check_choice(format, path, events, error) || !check_writable(path, events, error))
            return false;
        if (!format->is_binary && !check_measure(options->export.view.measure, events, error))
            return false;
        if (strcmp(format->name, "waits") == 0 && !check_waits_recorded(events, error))
            return false;
        if (strcmp(format->name, "trace") == 0 && !check_timeline_recorded(events, error))
            return false;
        has_table |= format->is_table;
        has_lines |= strcmp(format->name, "source") == 0;
    }
    if (options->export.function && !has_lines)
        return fail_usage(error, "--function is for --format source; to keep its stacks, use --include");
    return has_table || !options->export.json ||
           fail_usage(error,
                      "--json is for tables; use it with --format top, source, methods, waiters or waits");
}

static bool check_is_no_input(const struct output_options *options, const char *path, GError **error)
{
    struct stat output;
    if (strcmp(path, STANDARD_OUTPUT) == 0 || stat(path, &output) != 0 || !S_ISREG(output.st_mode))
        return true;
    for (guint i = 0; i < options->inputs->len; i++) {
        const struct stat *input = &g_array_index(options->inputs, struct stat, i);
        if (input->st_dev == output.st_dev && input->st_ino == output.st_ino)
            return fail_usage(error, "%s is an input, and would be replaced; give -o another name", path);
    }
    return true;
}

bool output_spare_inputs(struct output_options *options, char *const *inputs, GError **error)
{
    for (struct stat input; *inputs; inputs++) {
        if ((strcmp(*inputs, "-") == 0 ? fstat(STDIN_FILENO, &input) : stat(*inputs, &input)) == 0)
            g_array_append_val(options->inputs, input);
    }
    for (guint i = 0; i < options->paths->len; i++) {
        if (!check_is_no_input(options, options->paths->pdata[i], error))
            return false;
    }
    return true;
}

/* The tables of several events follow one another; in JSON they become an object with a key for each. */
static bool write_tables(const struct export_format *format, struct export_request request, char **events,
                         FILE *out, GError **error)
{
    bool json = request.options->json;
    for (size_t i = 0; events[i]; i++) {
        request.event = events[i];
        g_autoptr(GString) before = g_string_new(json ? (i ? "," : "{") : (i ? "\n" : ""));
        if (json) {
            escape_json(before, events[i]);
            g_string_append(before, ": ");
        }
        fputs(before->str, out);
        if (!export_write(format, &request, out, error))
            return false;
    }
    fputs(json ? "}\n" : "", out);
    return true;
}

/* What is said once all outputs are written. */
struct remarks {
    bool chose_default;
    GString *sampled; /* the events */
};

/* `events` has more than one name only for a table. */
static bool write_file(const struct export_format *format, struct export_request request, char **events,
                       const char *path, struct remarks *remarks, GError **error)
{
    AUTO(atomic_file) file = atomic_file_create(path, 0666, error);
    if (!file)
        return false;
    request.event = events[0];
    FILE *out = atomic_file_stream(file);
    bool written = events[0] && events[1] ? write_tables(format, request, events, out, error)
                                          : export_write(format, &request, out, error);
    for (size_t i = 0; i == 0 || (events[0] && events[i]); i++) {
        request.event = events[i];
        export_list_sampled(format, &request, remarks->sampled);
    }
    return written && atomic_file_commit(file, error);
}

/* With `all`, or with %e and no choice: each event that has the measure. */
static char **every_event(const struct export_request *request)
{
    g_auto(GStrv) names = selection_names(request->profile);
    g_autoptr(GStrvBuilder) kept = g_strv_builder_new();
    for (char **name = names; *name; name++) {
        struct selection selection;
        enum measure measure;
        if ((!request->before || selection_find(request->before, *name, &selection, NULL)) &&
            selection_find(request->profile, *name, &selection, NULL) &&
            selection_measure(&selection.event, request->options->view.measure, &measure, NULL))
            g_strv_builder_add(kept, *name);
    }
    return g_strv_builder_end(kept);
}

static bool write_destination(const struct output_options *options, struct export_request request,
                              const char *const *events, const char *path, struct remarks *remarks,
                              GError **error)
{
    const struct export_format *format = format_of(options, path, error);
    if (!format || !check_choice(format, path, events, error))
        return false;
    struct export_options export = options->export;
    if (!options->has_limit && !export.json && is_terminal(path) && !export.function)
        export.limit = TERMINAL_ROWS;
    if (!options->has_limit && !export.json && !export.whole_stacks && format->brief_rows)
        export.limit = format->brief_rows;
    request.options = &export;
    request.source_folders = (char **)options->source_folders->pdata;

    bool per_event = strstr(path, EVENT_PLACEHOLDER) != NULL;
    bool takes_every =
        (has_all(events) && format->holds_one_event) || (per_event && (!events || has_all(events)));
    g_auto(GStrv) names = takes_every ? every_event(&request) : NULL;
    if (takes_every && !names[0])
        return fail(error, "there is no event to write to %s", path);
    char **chosen = takes_every ? names : events && !has_all(events) ? (char **)events : (char *[]){NULL};
    if (!per_event) {
        remarks->chose_default |= !chosen[0] && format->holds_one_event && !format->has_own_default_event;
        return write_file(format, request, format->holds_one_event ? chosen : (char *[]){chosen[0], NULL},
                          path, remarks, error);
    }
    for (; *chosen; chosen++) {
        g_autofree char *expanded = path_for_event(path, *chosen);
        if (!check_is_no_input(options, expanded, error) ||
            !write_file(format, request, (char *[]){*chosen, NULL}, expanded, remarks, error))
            return false;
    }
    return true;
}

static bool write_all(const struct output_options *options, struct export_request request,
                      const char *const *events, GError **error)
{
    g_autoptr(GError) first = NULL;
    g_autoptr(GString) sampled = g_string_new(NULL);
    struct remarks remarks = {.sampled = sampled};
    for (size_t i = 0; i < destination_count(options); i++) {
        g_autoptr(GError) cause = NULL;
        if (write_destination(options, request, events && events[0] ? events : NULL, destination(options, i),
                              &remarks, &cause))
            continue;
        if (!first)
            first = g_steal_pointer(&cause);
        else if (strcmp(cause->message, first->message) != 0)
            notice("%s", cause->message);
    }
    if (first) {
        g_propagate_error(error, g_steal_pointer(&first));
        return false;
    }
    if (remarks.chose_default)
        output_notice_other_events(&request);
    export_tell_of_sampling(sampled->str);
    return true;
}

bool output_write(const struct output_options *options, const struct profile *profile,
                  const char *const *events, GError **error)
{
    return write_all(options, (struct export_request){.profile = profile}, events, error);
}

bool output_write_difference(const struct output_options *options, const struct profile *before,
                             const struct profile *after, const char *const *events, bool normalize,
                             GError **error)
{
    return write_all(options,
                     (struct export_request){.profile = after, .before = before, .normalize = normalize},
                     events, error);
}

bool output_print_top_ten(const struct output_options *options, const struct profile *profile,
                          const char *event, FILE *out, GError **error)
{
    return output_top_ten_print(&options->export, profile, event, out, error);
}
