#include "export/methods.h"

#include <jansson.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "export/slow_calls.h"

/* Of a table that is cut short, only so many methods have their calls listed. */
#define FEW_METHODS 3

static const int percentiles[] = {50, 90, 99};

static double to_ms(int64_t duration_ns)
{
    return (double)duration_ns / NS_PER_MS;
}

static int64_t mean_ns(const struct method_row *row)
{
    return row->count > 0 ? row->durations_ns / row->count : 0;
}

static double share_percent(const struct method_row *caller, const struct callee_row *callee)
{
    return caller->total_ns > 0 ? 100.0 * (double)callee->total_ns / (double)caller->total_ns : 0;
}

static json_t *method_to_json(const struct method_row *row, const struct slow_call_list *slowest)
{
    json_t *callees = json_array();
    for (guint i = 0; i < row->callees->len; i++) {
        const struct callee_row *callee = &g_array_index(row->callees, struct callee_row, i);
        json_array_append_new(
            callees, json_pack("{ss ss sI sf sf}", "name", callee->method->name, "signature",
                               callee->method->signature, "count", (json_int_t)callee->count, "total_ms",
                               to_ms(callee->total_ns), "percent", share_percent(row, callee)));
    }
    json_t *object =
        json_pack("{ss ss sI sf sf sf sf}", "name", row->name, "signature", row->signature, "count",
                  (json_int_t)row->count, "total_ms", to_ms(row->total_ns), "max_ms", to_ms(row->max_ns),
                  "mean_ms", to_ms(mean_ns(row)), "self_ms", to_ms(row->self_ns));
    for (size_t i = 0; i < G_N_ELEMENTS(percentiles); i++) {
        g_autofree char *key = g_strdup_printf("p%d_ms", percentiles[i]);
        int64_t duration_ns;
        if (method_row_percentile(row, percentiles[i], &duration_ns))
            json_object_set_new(object, key, json_real(to_ms(duration_ns)));
    }
    json_object_set_new(object, "exceptions", json_integer(row->exceptions));
    json_object_set_new(object, "entries_without_exit", json_integer(row->unfinished));
    json_object_set_new(object, "exits_without_entry", json_integer(row->unstarted));
    json_object_set_new(object, "callees", callees);
    json_object_set_new(object, "slowest", slow_call_list_to_json(slowest, row));
    return object;
}

static void write_json(const GPtrArray *rows, const struct slow_call_list *slowest, FILE *out)
{
    json_t *list = json_array();
    for (guint i = 0; i < rows->len; i++)
        json_array_append_new(list, method_to_json(rows->pdata[i], slowest));
    json_dumpf(list, out, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    fputc('\n', out);
    json_decref(list);
}

static void append_count(GString *line, int64_t count)
{
    g_autofree char *text = format_count(count);
    g_string_append_printf(line, "%11s", text);
}

static void append_ms(GString *line, int64_t duration_ns)
{
    /* A short native function would round to nothing. */
    if (duration_ns > 0 && duration_ns < 10 * NS_PER_US) {
        g_string_append_printf(line, " %13.6f", to_ms(duration_ns));
        return;
    }
    int64_t duration_us = add_saturating(MAX(duration_ns, 0), NS_PER_US / 2) / NS_PER_US;
    g_autofree char *whole = format_count(duration_us / 1000);
    g_string_append_printf(line, " %9s.%03d", whole, (int)(duration_us % 1000));
}

static void append_name(GString *line, const struct method_row *row)
{
    text_append_printable(line, row->name, -1);
    if (row->overloaded)
        text_append_printable(line, row->signature, -1);
}

static void append_remark(GString *line, int64_t count, const char *what)
{
    g_autofree char *text = format_count(count);
    if (count)
        g_string_append_printf(line, "  [%s %s]", text, what);
}

static void append_method(GString *text, const struct method_row *row)
{
    int64_t p99_ns;
    append_count(text, row->count);
    append_ms(text, row->total_ns);
    append_ms(text, row->max_ns);
    append_ms(text, mean_ns(row));
    append_ms(text, row->self_ns);
    if (method_row_percentile(row, 99, &p99_ns))
        append_ms(text, p99_ns);
    else
        g_string_append_printf(text, "%14s", "-");
    g_string_append(text, "  ");
    append_name(text, row);
    append_remark(text, row->exceptions, "by exception");
    append_remark(text, row->unfinished, "with no exit");
    append_remark(text, row->unstarted, "with no entry");
    g_string_append_c(text, '\n');
    for (guint i = 0; i < row->callees->len; i++) {
        const struct callee_row *callee = &g_array_index(row->callees, struct callee_row, i);
        append_count(text, callee->count);
        append_ms(text, callee->total_ns);
        g_string_append_printf(text, "%*s%5.1f%% in ", 4 * 14 + 4, "", share_percent(row, callee));
        append_name(text, callee->method);
        g_string_append_c(text, '\n');
    }
}

static void write_table(const GPtrArray *rows, FILE *out)
{
    fprintf(out, "%11s%14s%14s%14s%14s%14s  %s\n", "count", "total ms", "max ms", "mean ms", "self ms",
            "p99 ms", "method, and the share of each callee");
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = 0; i < rows->len; i++) {
        append_method(g_string_truncate(text, 0), rows->pdata[i]);
        fputs(text->str, out);
    }
}

static void write_slowest(const GPtrArray *rows, const struct slow_call_list *slowest, guint most, FILE *out)
{
    g_autoptr(GString) text = g_string_new(NULL);
    guint count = 0;
    for (guint i = 0; i < rows->len; i++) {
        if (!slow_call_list_has(slowest, rows->pdata[i]) || count++ >= most)
            continue;
        append_name(g_string_assign(text, "\nThe slowest calls of "), rows->pdata[i]);
        slow_call_list_append(g_string_append_c(text, '\n'), slowest, rows->pdata[i]);
        fputs(text->str, out);
    }
    if (count > most)
        fputs("\n--limit 0 lists the slowest calls of every method\n", out);
}

bool export_top_methods(const struct profile *profile, const struct export_options *options, FILE *out,
                        GError **error)
{
    unsigned limit = options->limit;
    event_id event;
    if (!profile_find_event(profile, EVENT_CALL_FIGURES, &event))
        return fail(error, "the methods table needs timed calls, from 'hearth time' or an -Xtrace method "
                           "trace; for samples use --format top");
    g_autoptr(GPtrArray) rows = call_table_create(profile);
    g_autoptr(GPtrArray) shown = g_ptr_array_new();
    for (guint i = 0; i < rows->len && (!limit || i < limit); i++)
        g_ptr_array_add(shown, rows->pdata[i]);
    AUTO(slow_call_list) slowest = slow_call_list_create(profile, options);
    if (options->json) {
        write_json(shown, slowest, out);
        return true;
    }
    write_table(shown, out);
    if (shown->len < rows->len)
        fprintf(out, "the top %u of %u methods; --limit 0 shows all\n", shown->len, rows->len);
    write_slowest(shown, slowest, limit ? FEW_METHODS : G_MAXUINT, out);
    return true;
}
