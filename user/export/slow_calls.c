#include "export/slow_calls.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "export/brief_stack.h"
#include "profile/analysis/own_code.h"
#include "profile/model/slow_calls.h"

enum {
    BRIEF_PARTS = 4, /* lines for one call */
    LEAST_PERCENT = 2,
};

struct slow_call_list {
    const struct profile *profile;
    const struct export_options *options;
    GArray *calls;
    GHashTable *firsts; /* name and signature to the index of that method's first call */
    GHashTable *parts;
};

static char *key_of(const struct slow_call_list *list, const struct slow_call *call)
{
    const struct frame *method = profile_frame(list->profile, call->method);
    return g_strconcat(profile_string(list->profile, method->name), "\n",
                       profile_string(list->profile, method->signature), NULL);
}

struct slow_call_list *slow_call_list_create(const struct profile *profile,
                                             const struct export_options *options)
{
    struct slow_call_list *list = g_new(struct slow_call_list, 1);
    *list = (struct slow_call_list){profile, options, slow_calls_list(profile),
                                    g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                                    slow_calls_index_parts(profile)};
    for (guint i = list->calls->len; i-- > 0;)
        g_hash_table_insert(list->firsts, key_of(list, &g_array_index(list->calls, struct slow_call, i)),
                            GUINT_TO_POINTER(i));
    return list;
}

void slow_call_list_destroy(struct slow_call_list *list)
{
    if (!list)
        return;
    g_array_unref(list->calls);
    g_hash_table_unref(list->firsts);
    g_hash_table_unref(list->parts);
    g_free(list);
}

/* The method's call of that rank, or NULL. */
static const struct slow_call *call_at(const struct slow_call_list *list, const struct method_row *row,
                                       guint rank)
{
    g_autofree char *wanted = g_strconcat(row->name, "\n", row->signature, NULL);
    void *first;
    if (!g_hash_table_lookup_extended(list->firsts, wanted, NULL, &first) ||
        GPOINTER_TO_UINT(first) + rank >= list->calls->len)
        return NULL;
    const struct slow_call *call =
        &g_array_index(list->calls, struct slow_call, GPOINTER_TO_UINT(first) + rank);
    g_autofree char *key = key_of(list, call);
    return strcmp(key, wanted) == 0 ? call : NULL;
}

bool slow_call_list_has(const struct slow_call_list *list, const struct method_row *row)
{
    return call_at(list, row, 0);
}

static const char *const state_words[CALL_STATES] = {
    [CALL_RUNNING] = "on a CPU",
    [CALL_RUNNABLE] = "waiting for a CPU",
    [CALL_THROTTLED] = "held at its CPU limit",
    [CALL_BLOCKED] = "blocked",
    [CALL_PAUSED] = "paused by the JVM",
    [CALL_UNKNOWN] = "not known",
};

/* Parts that read alike are one line. */
struct line {
    char *text;
    enum call_state state;
    int64_t duration_ns;
};

static void append_frames(GString *text, const struct slow_call_list *list, struct frame_span span)
{
    g_autoptr(GString) name = g_string_new(NULL);
    for (size_t i = span.depth; i-- > 0;) {
        name_frame(name, list->profile, span.frames[i], &list->options->view.naming);
        g_string_append_printf(text, "\n%24s%s", "", name->str);
    }
}

/* The frames from the method's on, if the stack has that. */
static struct frame_span within_method(const struct profile *profile, struct frame_span stack,
                                       frame_id method)
{
    for (size_t i = 0; i < stack.depth; i++) {
        if (profile_frame(profile, stack.frames[i])->name == profile_frame(profile, method)->name)
            return (struct frame_span){stack.frames + i, stack.depth - i};
    }
    return stack;
}

static char *describe_part(const struct slow_call_list *list, const struct slow_call *call,
                           const struct call_part *part)
{
    const struct naming *naming = &list->options->view.naming;
    GString *text = g_string_new(state_words[part->state]);
    struct frame_span stack = part->stacks.sleeper;
    const char *task = profile_label(list->profile, call->labels, LABEL_CALL_IN);
    if (part->state == CALL_UNKNOWN && task)
        g_string_append(text, ", since it shares threads with others");
    else if (part->state == CALL_PAUSED)
        brief_pause_append(g_string_append(text, " for "), list->profile, stack, naming);
    else if (list->options->whole_stacks)
        append_frames(text, list, stack);
    else if (stack.depth)
        brief_stack_append(g_string_append(text, " in "), list->profile,
                           within_method(list->profile, stack, call->method), naming);
    if (!brief_waker_is_known(&part->stacks))
        return g_string_free(text, FALSE);
    struct wakeup waker = part->stacks;
    /* A server's processes, and threads that were given no name, are told apart only by number. */
    if (part->waker_tid && g_strcmp0(waker.waker_thread, waker.waker_process) == 0)
        g_snprintf(waker.waker_thread, sizeof(waker.waker_thread), "%.64s (tid %.16s)", waker.waker_process,
                   part->waker_tid);
    if (list->options->whole_stacks) {
        waker.waker.depth = 0;
        g_string_append_printf(text, "\n%20swoken by ", "");
    } else {
        g_string_append(text, ", woken by ");
    }
    brief_waker_append(text, list->profile, &waker, naming);
    if (list->options->whole_stacks)
        append_frames(text, list, part->stacks.waker);
    return g_string_free(text, FALSE);
}

static void clear_line(void *line)
{
    g_free(((struct line *)line)->text);
}

static int compare_lines(const void *left, const void *right)
{
    const struct line *a = left, *b = right;
    return (a->duration_ns < b->duration_ns) - (a->duration_ns > b->duration_ns);
}

static GArray *lines_of(const struct slow_call_list *list, const struct slow_call *call)
{
    g_autoptr(GArray) parts = slow_call_parts(list->parts, list->profile, call);
    g_autoptr(GHashTable) places = g_hash_table_new(g_str_hash, g_str_equal);
    GArray *lines = g_array_new(FALSE, FALSE, sizeof(struct line));
    g_array_set_clear_func(lines, clear_line);
    for (guint i = 0; i < parts->len; i++) {
        const struct call_part *part = &g_array_index(parts, struct call_part, i);
        g_autofree char *text = describe_part(list, call, part);
        void *place = GUINT_TO_POINTER(lines->len);
        if (g_hash_table_contains(places, text)) {
            place = g_hash_table_lookup(places, text);
        } else {
            g_hash_table_insert(places, text, place);
            g_array_append_vals(lines, &(struct line){g_steal_pointer(&text), part->state, 0}, 1);
        }
        g_array_index(lines, struct line, GPOINTER_TO_UINT(place)).duration_ns += part->duration_ns;
    }
    g_array_sort(lines, compare_lines);
    return lines;
}

static double percent_of(const struct slow_call *call, int64_t duration_ns)
{
    return 100 * (double)duration_ns / (double)MAX(call->duration_ns, 1);
}

static void append_line(GString *text, const struct slow_call *call, int64_t duration_ns, const char *what)
{
    g_autofree char *duration = format_duration(duration_ns);
    g_string_append_printf(text, "%13s %3.0f%%  %s\n", duration, percent_of(call, duration_ns), what);
}

/* What has no line of its own is added up by state, and what is still small then, all together. */
static void append_rest(GString *text, const struct slow_call *call, const int64_t *rests_ns)
{
    int64_t small_ns = 0;
    for (enum call_state state = 0; state < CALL_STATES; state++) {
        g_autofree char *what = g_strconcat(state_words[state], ", in other parts", NULL);
        if (percent_of(call, rests_ns[state]) >= LEAST_PERCENT)
            append_line(text, call, rests_ns[state], what);
        else
            small_ns += rests_ns[state];
    }
    if (small_ns)
        append_line(text, call, small_ns, "smaller parts");
}

static void append_parts(GString *text, const struct slow_call_list *list, const struct slow_call *call)
{
    g_autoptr(GArray) lines = lines_of(list, call);
    int64_t rests_ns[CALL_STATES] = {0};
    for (guint i = 0; i < lines->len; i++) {
        const struct line *line = &g_array_index(lines, struct line, i);
        if (list->options->whole_stacks ||
            (i < BRIEF_PARTS && percent_of(call, line->duration_ns) >= LEAST_PERCENT))
            append_line(text, call, line->duration_ns, line->text);
        else
            rests_ns[line->state] += line->duration_ns;
    }
    append_rest(text, call, rests_ns);
}

static void append_label(GString *text, const struct slow_call_list *list, const struct slow_call *call,
                         const char *before, const char *key)
{
    const char *value = profile_label(list->profile, call->labels, key);
    if (value)
        text_append_printable(g_string_append(text, before), value, -1);
}

void slow_call_list_append(GString *text, const struct slow_call_list *list, const struct method_row *row)
{
    const struct slow_call *call;
    for (guint rank = 0; (call = call_at(list, row, rank)); rank++) {
        g_autofree char *duration = format_duration(call->duration_ns);
        g_autofree char *start = format_time(call->start_unix_ns, 6);
        g_string_append_printf(text, "%9s  from %s", duration, start);
        append_label(text, list, call, "  pid ", LABEL_PID);
        append_label(text, list, call, "  thread ", LABEL_THREAD);
        append_label(text, list, call, "  tid ", LABEL_TID);
        append_label(text, list, call, "  in a ", LABEL_CALL_IN);
        append_parts(g_string_append_c(text, '\n'), list, call);
    }
}

static json_t *milliseconds(int64_t duration_ns)
{
    return json_real((double)duration_ns / NS_PER_MS);
}

static json_t *frames_to_json(const struct slow_call_list *list, struct frame_span span)
{
    json_t *names = json_array();
    g_autoptr(GString) name = g_string_new(NULL);
    for (size_t i = 0; i < span.depth; i++) {
        name_frame(name, list->profile, span.frames[i], &list->options->view.naming);
        json_array_append_new(names, json_string(name->str));
    }
    return names;
}

/* Sets the stack, and the innermost of the application's frames in it. */
static json_t *with_stack(json_t *object, const struct slow_call_list *list, struct frame_span span)
{
    frame_id own;
    g_autoptr(GString) name = g_string_new(NULL);
    if (own_frames(list->profile, span.frames, span.depth, &own, 1)) {
        name_frame(name, list->profile, own, &list->options->view.naming);
        json_object_set_new(object, "frame", json_string(name->str));
    }
    json_object_set_new(object, "stack", frames_to_json(list, span));
    return object;
}

static json_t *part_to_json(const struct slow_call_list *list, const struct call_part *part)
{
    json_t *object = json_pack("{ss so}", "state", call_state_name(part->state), "duration_ms",
                               milliseconds(part->duration_ns));
    with_stack(object, list, part->stacks.sleeper);
    if (!brief_waker_is_known(&part->stacks))
        return object;
    json_t *waker =
        part->stacks.kind == WAKER_IS_THREAD
            ? json_pack("{ss ss}", "process", part->stacks.waker_process, "thread", part->stacks.waker_thread)
            : json_pack("{sb}", "interrupt", true);
    if (part->waker_tid)
        json_object_set_new(waker, LABEL_TID, json_string(part->waker_tid));
    json_object_set_new(object, "waker", with_stack(waker, list, part->stacks.waker));
    return object;
}

static void set_parts(json_t *object, const struct slow_call_list *list, const struct slow_call *call)
{
    g_autoptr(GArray) parts = slow_call_parts(list->parts, list->profile, call);
    if (!parts->len)
        return;
    int64_t sums_ns[CALL_STATES] = {0};
    json_t *array = json_array();
    for (guint i = 0; i < parts->len; i++) {
        const struct call_part *part = &g_array_index(parts, struct call_part, i);
        sums_ns[part->state] += part->duration_ns;
        json_array_append_new(array, part_to_json(list, part));
    }
    for (enum call_state state = 0; state < CALL_STATES; state++) {
        g_autofree char *key = g_strconcat(call_state_name(state), "_ms", NULL);
        json_object_set_new(object, key, milliseconds(sums_ns[state]));
    }
    json_object_set_new(object, "parts", array);
}

json_t *slow_call_list_to_json(const struct slow_call_list *list, const struct method_row *row)
{
    static const char *const keys[] = {LABEL_PROCESS, LABEL_PID, LABEL_THREAD, LABEL_TID, LABEL_CALL_IN};
    json_t *calls = json_array();
    const struct slow_call *call;
    for (guint rank = 0; (call = call_at(list, row, rank)); rank++) {
        g_autofree char *start = format_time(call->start_unix_ns, 6);
        json_t *object = json_pack("{so ss}", "duration_ms", milliseconds(call->duration_ns), "start", start);
        for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
            const char *value = profile_label(list->profile, call->labels, keys[i]);
            if (value)
                json_object_set_new(object, keys[i], json_string(value));
        }
        set_parts(object, list, call);
        json_array_append_new(calls, object);
    }
    return calls;
}
