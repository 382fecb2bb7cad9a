#include "export/findings.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "export/escape.h"

#define INDENT "   "

static void append_wrapped(GString *out, const char *text, const char *indent, size_t columns)
{
    g_auto(GStrv) words = g_strsplit(text, " ", -1);
    size_t used = strlen(indent);
    for (char **word = words; *word; word++) {
        size_t width = (size_t)g_utf8_strlen(*word, -1);
        if (word > words && columns && used + 1 + width > columns) {
            g_string_append(g_string_append_c(out, '\n'), indent);
            used = strlen(indent);
        } else if (word > words) {
            g_string_append_c(out, ' ');
            used++;
        }
        g_string_append(out, *word);
        used += width;
    }
    g_string_append_c(out, '\n');
}

void findings_append_text(GString *out, const struct explanation *explanation, size_t columns)
{
    for (size_t i = 0; i < explanation->count; i++) {
        g_string_append_printf(out, "%s%zu. ", i ? "\n" : "", i + 1);
        append_wrapped(out, explanation->findings[i].text, INDENT, columns);
        if (explanation->findings[i].command)
            g_string_append_printf(out, INDENT "$ %s\n", explanation->findings[i].command);
    }
    if (explanation->all_clear)
        append_wrapped(out, explanation->all_clear, "", columns);
    if (explanation->caveat)
        append_wrapped(g_string_append(out, explanation->count ? "\n" : ""), explanation->caveat, "",
                       columns);
}

static void append_key(GString *out, const char *key)
{
    g_string_append_printf(out, "%s\"%s\": ", out->str[out->len - 1] == '{' ? "" : ", ", key);
}

static void append_text(GString *out, const char *key, const char *text)
{
    append_key(out, key);
    if (text)
        escape_json(out, text);
    else
        g_string_append(out, "null");
}

static void append_list(GString *out, const char *key, char *const *texts)
{
    append_key(out, key);
    g_string_append_c(out, '[');
    for (char *const *text = texts; *text; text++)
        escape_json(g_string_append(out, text > texts ? ", " : ""), *text);
    g_string_append_c(out, ']');
}

static void append_place(GString *out, const struct finding_place *place)
{
    append_text(out, "process", place->process);
    append_text(out, "thread", place->thread);
    append_text(out, "frame", place->frame);
    append_list(out, "stack", place->stack);
}

/* The root of the chain, with those between it and the waiter. */
static void append_holder(GString *out, const struct finding *finding)
{
    append_place(g_string_append(out, ", \"holder\": {"), &finding->holders[finding->holder_count - 1]);
    g_string_append(out, ", \"through\": [");
    for (size_t i = 0; i + 1 < finding->holder_count; i++) {
        append_place(g_string_append(out, i ? ", {" : "{"), &finding->holders[i]);
        g_string_append_c(out, '}');
    }
    g_string_append(out, "]}");
}

static void append_finding(GString *out, const struct finding *finding)
{
    append_text(g_string_append_c(out, '{'), "kind", finding_kind_name(finding->kind));
    append_text(out, "text", finding->text);
    g_string_append_printf(out, ", \"share\": %.4f", finding->share);
    if (finding->measure == MEASURE_BYTES)
        g_string_append_printf(out, ", \"bytes\": %" PRId64, finding->amount);
    else if (finding->measure == MEASURE_COUNT)
        g_string_append_printf(out, ", \"seconds\": null, \"samples\": %" PRId64, finding->amount);
    else
        g_string_append_printf(out, ", \"seconds\": %.6f", (double)finding->amount / NS_PER_S);
    append_place(out, &finding->place);
    if (finding->holder_count)
        append_holder(out, finding);
    append_text(out, "command", finding->command);
    append_text(g_string_append(out, ", \"evidence\": {"), "event", finding->evidence.event);
    append_text(out, "measure", finding->evidence.measure);
    append_list(out, "where", finding->evidence.where);
    append_text(out, "frame", finding->evidence.frame);
    g_string_append(out, "}}");
}

void findings_append_json(GString *out, const struct explanation *explanation)
{
    g_string_append_c(out, '[');
    for (size_t i = 0; i < explanation->count; i++)
        append_finding(g_string_append(out, i ? ",\n  " : "\n  "), &explanation->findings[i]);
    g_string_append(out, explanation->count ? "\n]" : "]");
}

void explanation_append_json(GString *out, const struct explanation *explanation)
{
    findings_append_json(g_string_append(out, "{\"findings\": "), explanation);
    append_text(out, "all_clear", explanation->all_clear);
    append_list(out, "lacking", explanation->lacking);
    append_text(out, "caveat", explanation->caveat);
    g_string_append_c(out, '}');
}
