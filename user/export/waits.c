/* The longest single waits, longest first: when, which thread, under which stack, and who ended it. */
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/notice.h"
#include "base/text.h"
#include "base/units.h"
#include "export/brief_stack.h"
#include "export/escape.h"
#include "export/writers.h"
#include "profile/views/idle.h"

/* So that one thread's regular naps do not fill the screen. */
#define FAIR_SHARE_OF_A_PLACE 2
/* A shorter wait takes no longer one's row. */
#define NOTABLE_NS NS_PER_MS

struct wait {
    const struct profile *profile;
    const struct naming *naming;
    const struct sample *sample;
    int64_t duration_ns;
    int64_t start_unix_ns; /* 0 if unknown */
    const frame_id *frames;
    size_t sleeper_depth; /* the `--` frame is next, if the waker is known */
    size_t depth;
};

static struct wait read_wait(const struct export_request *request, const struct sample *sample)
{
    const struct profile *profile = request->profile;
    const char *start = profile_label(profile, sample->labels, LABEL_WAIT_START);
    struct wait wait = {profile, &request->options->view.naming, sample, sample->values[MEASURE_TIME],
                        .start_unix_ns = start ? g_ascii_strtoll(start, NULL, 10) : 0};
    wait.frames = profile_stack(profile, sample->stack, &wait.depth);
    while (wait.sleeper_depth < wait.depth &&
           strcmp(profile_string(profile, profile_frame(profile, wait.frames[wait.sleeper_depth])->name),
                  MARKER_WAKER) != 0)
        wait.sleeper_depth++;
    return wait;
}

static int compare_waits(const void *left, const void *right)
{
    const struct wait *a = left, *b = right;
    if (a->duration_ns != b->duration_ns)
        return a->duration_ns > b->duration_ns ? -1 : 1;
    return (a->start_unix_ns > b->start_unix_ns) - (a->start_unix_ns < b->start_unix_ns);
}

/* RFC 3339, or NULL. */
static char *format_start(const struct wait *wait)
{
    return wait->start_unix_ns > 0 ? format_time(wait->start_unix_ns, 3) : NULL;
}

static void append_label(GString *text, const struct wait *wait, const char *before, const char *key)
{
    const char *value = profile_label(wait->profile, wait->sample->labels, key);
    if (value)
        text_append_printable(g_string_append(text, before), value, -1);
}

static void append_frame_line(GString *text, const struct wait *wait, size_t index)
{
    g_autoptr(GString) name = g_string_new(NULL);
    name_frame(name, wait->profile, wait->frames[index], wait->naming);
    g_string_append_printf(text, "        %s\n", name->str);
}

static bool is_pause(const struct wait *wait)
{
    return g_strcmp0(profile_label(wait->profile, wait->sample->labels, LABEL_STATE), STATE_PAUSE) == 0;
}

static void append_heading(GString *text, const struct wait *wait)
{
    g_autofree char *duration = format_duration(wait->duration_ns), *start = format_start(wait);
    g_string_append(text, duration);
    if (start)
        g_string_append_printf(text, "  from %s", start);
    append_label(text, wait, "  ", LABEL_PROCESS);
    append_label(text, wait, "  pid ", LABEL_PID);
    append_label(text, wait, "  thread ", LABEL_THREAD);
    append_label(text, wait, "  tid ", LABEL_TID);
    append_label(text, wait, "  ", LABEL_STATE);
}

static void append_brief(GString *text, const struct wait *wait)
{
    struct wakeup wakeup = wakeup_take_apart(wait->profile, wait->sample->stack);
    append_heading(text, wait);
    g_string_append(text, is_pause(wait) ? "\n    stopped the world for " : "\n    waiting in ");
    (is_pause(wait) ? brief_pause_append : brief_stack_append)(text, wait->profile, wakeup.sleeper,
                                                               wait->naming);
    if (brief_waker_is_known(&wakeup))
        brief_waker_append(g_string_append(text, "\n    woken by "), wait->profile, &wakeup, wait->naming);
    g_string_append(text, wakeup.kind == WAKER_IS_AWAITED ? ", and still so at the end\n" : "\n");
}

static void append_whole(GString *text, const struct wait *wait)
{
    append_heading(text, wait);
    if (is_pause(wait)) {
        g_string_append(text, "\n    stopped the world for\n");
        for (size_t i = 0; i < wait->depth; i++)
            append_frame_line(text, wait, i);
        return;
    }
    g_string_append(text, "\n    waiting in\n");
    for (size_t i = wait->sleeper_depth; i > 0; i--)
        append_frame_line(text, wait, i - 1);
    g_string_append(text,
                    wait->sleeper_depth + 1 < wait->depth ? "    woken by\n" : "    no waker recorded\n");
    for (size_t i = wait->sleeper_depth + 1; i < wait->depth; i++)
        append_frame_line(text, wait, i);
}

static void append_json_frames(GString *text, const struct wait *wait, const char *key, size_t first,
                               size_t end)
{
    g_autoptr(GString) name = g_string_new(NULL);
    g_string_append_printf(text, ", \"%s\": [", key);
    for (size_t i = first; i < end; i++) {
        name_frame(name, wait->profile, wait->frames[i], wait->naming);
        escape_json(g_string_append(text, i > first ? ", " : ""), name->str);
    }
    g_string_append_c(text, ']');
}

static void append_json(GString *text, const struct wait *wait)
{
    static const char *const keys[] = {LABEL_PROCESS, LABEL_PID, LABEL_THREAD, LABEL_TID, LABEL_STATE};
    g_string_append_printf(text, "  {\"duration_ms\": %.3f", (double)wait->duration_ns / NS_PER_MS);
    g_autofree char *start = format_start(wait);
    if (start)
        g_string_append_printf(text, ", \"start\": \"%s\"", start);
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        const char *value = profile_label(wait->profile, wait->sample->labels, keys[i]);
        if (value) {
            g_string_append_printf(text, ", \"%s\": ", keys[i]);
            escape_json(text, value);
        }
    }
    append_json_frames(text, wait, "stack", 0, wait->sleeper_depth);
    append_json_frames(text, wait, "waker", wait->sleeper_depth + 1, wait->depth);
    g_string_append_c(text, '}');
}

/* Returns how many it took out, which is none if all are idle. */
static guint remove_idle(GArray *waits, const struct profile *profile)
{
    AUTO(idle_judge) judge = idle_judge_create(profile);
    guint all = waits->len, kept = 0;
    for (guint i = 0; i < all; i++) {
        struct wait wait = g_array_index(waits, struct wait, i);
        if (!idle_judge_stack(judge, wait.sample->stack))
            g_array_index(waits, struct wait, kept++) = wait;
    }
    return all - g_array_set_size(waits, kept ? kept : all)->len;
}

/* Takes the shortest waits out until `rows` are left, first those past their place's share. */
static void share_rows(GArray *waits, guint rows)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autofree bool *is_fair = g_new(bool, waits->len);
    guint fair = 0, kept = 0;
    for (guint i = 0; i < waits->len; i++) {
        const struct wait *wait = &g_array_index(waits, struct wait, i);
        GString *text = g_string_new(NULL);
        brief_stack_append(text, wait->profile, (struct frame_span){wait->frames, wait->sleeper_depth},
                           wait->naming);
        char *place = g_string_free(text, FALSE);
        guint longer = GPOINTER_TO_UINT(g_hash_table_lookup(seen, place));
        g_hash_table_insert(seen, place, GUINT_TO_POINTER(longer + 1));
        is_fair[i] = longer < FAIR_SHARE_OF_A_PLACE && wait->duration_ns >= NOTABLE_NS && fair < rows;
        fair += is_fair[i];
    }
    for (guint i = 0, spare = rows - fair; i < waits->len; i++) {
        if (!is_fair[i] && !spare)
            continue;
        spare -= !is_fair[i];
        g_array_index(waits, struct wait, kept++) = g_array_index(waits, struct wait, i);
    }
    g_array_set_size(waits, kept);
}

static void write_briefly(const struct export_request *request, GArray *waits, FILE *out)
{
    guint all = waits->len, rows = request->options->limit;
    guint idle = rows ? remove_idle(waits, request->profile) : 0;
    if (rows)
        share_rows(waits, rows);
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = 0; i < waits->len; i++) {
        append_brief(text, &g_array_index(waits, struct wait, i));
        writer_flush_if_large(text, out);
    }
    if (waits->len < all)
        g_string_append_printf(text, "%u of %u waits", waits->len, all);
    if (idle)
        g_string_append_printf(text, ", without %u for work", idle);
    g_string_append_printf(text, "%s--whole-stacks shows every frame\n",
                           waits->len < all ? "; --limit 0 shows all, and " : "");
    writer_flush(text, out);
}

bool waits_write(const struct export_request *request, FILE *out, GError **error)
{
    event_id event;
    if (!profile_find_event(request->profile, EVENT_LONGEST_WAITS, &event))
        return fail(error,
                    "the profile holds no single waits; record with -e offcpu, wall, wakeup or pause, as the "
                    "agent keeps none");
    int64_t missing = profile_event(request->profile, event)->lost[LOSS_RING_FULL];
    if (missing)
        notice("%" PRId64 " long waits are not in this list, as they came faster than they could be read",
               missing);
    g_autoptr(GArray) waits = g_array_new(FALSE, FALSE, sizeof(struct wait));
    size_t count;
    const struct sample *samples = profile_samples(request->profile, &count);
    for (size_t i = 0; i < count; i++) {
        if (samples[i].event == event) {
            struct wait wait = read_wait(request, &samples[i]);
            g_array_append_val(waits, wait);
        }
    }
    g_array_sort(waits, compare_waits);

    bool json = request->options->json;
    if (!json && !request->options->whole_stacks && waits->len) {
        write_briefly(request, waits, out);
        return true;
    }
    count = request->options->limit ? MIN(request->options->limit, waits->len) : waits->len;
    g_autoptr(GString) text = g_string_new(json    ? "[\n"
                                           : count ? ""
                                                   : "No recorded wait passes the filters.\n");
    for (size_t i = 0; i < count; i++) {
        if (i)
            g_string_append(text, json ? ",\n" : "\n");
        (json ? append_json : append_whole)(text, &g_array_index(waits, struct wait, i));
        writer_flush_if_large(text, out);
    }
    writer_flush(g_string_append(text, json ? "\n]\n" : ""), out);
    return true;
}
