/* The view options by name: one table serves the command line and the agent's query parameters. */
#include <math.h>
#include <string.h>

#include "export/export.h"
#include "export/palette.h"

struct option_row {
    struct export_option option;
    bool (*set)(const struct option_row *row, void *field, const char *value, GError **error);
    size_t offset;
    unsigned least, most; /* for whole numbers */
};

static bool set_flag(const struct option_row *row, void *field, const char *value, GError **error)
{
    static const char *const yes[] = {"", "1", "true", NULL}, *const no[] = {"0", "false", NULL};
    *(bool *)field = g_strv_contains(yes, value);
    return *(bool *)field || g_strv_contains(no, value) ||
           fail_usage(error, "%s is either true or false, not '%s'", row->option.name, value);
}

static bool set_text(G_GNUC_UNUSED const struct option_row *row, void *field, const char *value,
                     G_GNUC_UNUSED GError **error)
{
    g_free(*(char **)field);
    *(char **)field = g_strdup(value);
    return true;
}

static bool set_measure(const struct option_row *row, void *field, const char *value, GError **error)
{
    enum measure measure;
    if (!measure_from_name(value, &measure))
        return fail_usage(error, "'%s' is not a measure; choose count, time or bytes", value);
    return set_text(row, field, value, error);
}

static bool set_palette(const struct option_row *row, void *field, const char *value, GError **error)
{
    return palette_find(value, error) && set_text(row, field, value, error);
}

static bool set_number(const struct option_row *row, void *field, const char *value, GError **error)
{
    guint64 number;
    if (!g_ascii_string_to_unsigned(value, 10, row->least, row->most, &number, NULL))
        return fail_usage(error, "--%s takes a whole number from %u to %u, not '%s'", row->option.name,
                          row->least, row->most, value);
    *(unsigned *)field = number;
    return true;
}

static bool set_min_width(const struct option_row *row, void *field, const char *value, GError **error)
{
    struct graph_options *graph = field;
    char *end;
    double width = g_ascii_strtod(value, &end);
    if (end == value || !isfinite(width) || width < 0 || (*end && strcmp(end, "%") != 0))
        return fail_usage(error, "--%s takes pixels or a percentage, like 0.5 or 1%%, not '%s'",
                          row->option.name, value);
    graph->has_min_width = true;
    graph->min_width_is_percent = *end == '%';
    graph->min_width = width;
    return true;
}

static bool add_pattern(G_GNUC_UNUSED const struct option_row *row, void *field, const char *value,
                        GError **error)
{
    return filter_add_pattern(field, value, error);
}

static bool add_where(G_GNUC_UNUSED const struct option_row *row, void *field, const char *value,
                      GError **error)
{
    return filter_add_where(field, value, error);
}

#define AT(field) .offset = offsetof(struct export_options, field)

static const struct option_row rows[] = {
    {{"json", NULL, "Write a table as JSON"}, set_flag, AT(json)},
    {{"limit", "ROWS", "Show at most this many rows of a table (0: all)"},
     set_number,
     AT(limit),
     .most = G_MAXINT},
    {{"whole-stacks", NULL, "List waits and slow calls with every frame"}, set_flag, AT(whole_stacks)},
    {{"function", "NAME", "With --format source, list the lines of this function"}, set_text, AT(function)},
    {{"measure", "count|time|bytes", "What to add up, if not the event's default"},
     set_measure,
     AT(view.measure)},
    {{"threads", NULL, "Show the thread's name as the second frame"}, set_flag, AT(view.naming.threads)},
    {{"pids", NULL, "Show name-PID as the first frame"}, set_flag, AT(view.naming.pids)},
    {{"lines", NULL, "Show line numbers"}, set_flag, AT(view.naming.lines)},
    {{"signatures", NULL, "Show parameter types"}, set_flag, AT(view.naming.signatures)},
    {{"annotate", NULL, "Add _[k] to kernel, _[j] to JIT and _[i] to inlined frames"},
     set_flag,
     AT(view.naming.annotate)},
    {{"include", "REGEX", "Keep only stacks with a matching frame (may repeat)"},
     add_pattern,
     AT(filter.include)},
    {{"exclude", "REGEX", "Drop stacks with a matching frame (may repeat)"}, add_pattern, AT(filter.exclude)},
    {{"where", "KEY=VALUE", "Keep samples by label; * matches anything, != drops (may repeat)"},
     add_where,
     AT(filter)},
    {{"hide-idle", NULL, "Drop waits for work in thread pools and event loops"},
     set_flag,
     AT(filter.hide_idle)},
    {{"hide-kernel", NULL, "Leave the kernel's frames out of stacks"}, set_flag, AT(filter.hide_kernel)},
    {{"hide-native", NULL, "Leave native and C++ frames out of stacks"}, set_flag, AT(filter.hide_native)},
    {{"reverse", NULL, "Merge stacks from the innermost frame"}, set_flag, AT(view.reverse)},
    {{"inverted", NULL, "Draw an icicle graph, with the root on top"}, set_flag, AT(graph.inverted)},
    {{"title", "TEXT", "The graph's title"}, set_text, AT(graph.title)},
    {{"subtitle", "TEXT", "A second line under the title"}, set_text, AT(graph.subtitle)},
    {{"width", "PIXELS", "The width of an SVG (1200)"},
     set_number,
     AT(graph.width_px),
     .least = 100,
     .most = 100000},
    {{"height", "PIXELS", "The height of each frame (16)"},
     set_number,
     AT(graph.frame_height_px),
     .least = 2,
     .most = 200},
    {{"minwidth", "PIXELS[%]", "Leave narrower frames out of a graph (0.1)"}, set_min_width, AT(graph)},
    {{"countname", "TEXT", "What to call the values"}, set_text, AT(graph.count_name)},
    {{"colors", "PALETTE", "java (by kind of frame), hot, io, mem, wakeup, chain or a colour"},
     set_palette,
     AT(graph.palette)},
};

const struct export_option *export_option_at(size_t index)
{
    return index < G_N_ELEMENTS(rows) ? &rows[index].option : NULL;
}

bool export_options_set(struct export_options *options, const char *name, const char *value, GError **error)
{
    for (const struct option_row *row = rows; row < rows + G_N_ELEMENTS(rows); row++) {
        if (strcmp(name, row->option.name) == 0)
            return row->set(row, (char *)options + row->offset, value ? value : "", error);
    }
    return fail_usage(error, "'%s' is not a view option", name);
}

void export_options_clear(struct export_options *options)
{
    g_free(options->function);
    g_free(options->view.measure);
    filter_clear(&options->filter);
    g_clear_pointer(&options->applied_where, g_ptr_array_unref);
    g_free(options->before_file);
    g_free(options->after_file);
    g_free(options->graph.title);
    g_free(options->graph.subtitle);
    g_free(options->graph.count_name);
    g_free(options->graph.palette);
    *options = (struct export_options){0};
}
