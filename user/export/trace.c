/* The timeline as Chrome's trace events, which Perfetto opens. */
#include <inttypes.h>

#include "base/clock.h"
#include "export/brief_stack.h"
#include "export/escape.h"
#include "export/writers.h"
#include "profile/model/timeline.h"

/* Times are read as floating-point microseconds, and Perfetto drops a slice that rounding has made overlap
 * the next. Eighths of a microsecond are exact. */
#define GRAIN_NS 125
/* The format has no table of stacks that Perfetto reads, so each event spells its own out. */
#define WHOLE_STACKS_MAX_BYTES (64 << 20)
/* When whole stacks are given out, a tick counts as a slice of this length. */
#define TICK_WORTH_NS NS_PER_MS
/* Above any that Linux gives. */
#define FIRST_MADE_UP_TID (1U << 23)

struct track {
    uint32_t pid, tid;
};

/* As JSON strings. */
struct stack_texts {
    char *whole, *brief;
};

struct trace {
    const struct profile *profile;
    const struct timeline *timeline;
    const struct naming *naming;
    FILE *out;
    GString *text;
    bool has_events;
    int64_t start_unix_ns;
    int64_t shortest_whole_ns;  /* a shorter slice has only its stacks' brief forms */
    struct track *tracks;       /* by lane */
    struct stack_texts *stacks; /* by stack, as they are needed */
};

static char *as_json(const char *text)
{
    GString *json = g_string_new(NULL);
    escape_json(json, text);
    return g_string_free(json, FALSE);
}

static const char *whole_text(struct trace *trace, stack_id stack)
{
    if (trace->stacks[stack].whole)
        return trace->stacks[stack].whole;
    size_t depth;
    const frame_id *frames = profile_stack(trace->profile, stack, &depth);
    g_autoptr(GString) text = g_string_new(NULL), name = g_string_new(NULL);
    for (size_t i = depth; i-- > 0;) {
        name_frame(name, trace->profile, frames[i], trace->naming);
        g_string_append(g_string_append(text, name->str), i ? "\n" : "");
    }
    return trace->stacks[stack].whole = as_json(text->str);
}

static const char *brief_text(struct trace *trace, stack_id stack)
{
    if (trace->stacks[stack].brief)
        return trace->stacks[stack].brief;
    size_t depth;
    const frame_id *frames = profile_stack(trace->profile, stack, &depth);
    g_autoptr(GString) text = g_string_new(NULL);
    if (depth)
        brief_stack_append(text, trace->profile, (struct frame_span){frames, depth}, trace->naming);
    return trace->stacks[stack].brief = as_json(text->str);
}

static void weigh_stack(size_t *bytes_by_power, const struct profile *profile, size_t *stack_bytes,
                        stack_id stack, int64_t duration_ns)
{
    size_t depth;
    const frame_id *frames = profile_stack(profile, stack, &depth);
    for (size_t i = stack_bytes[stack] ? depth : 0; i < depth; i++)
        stack_bytes[stack] +=
            strlen(profile_string(profile, profile_frame(profile, frames[i])->name)) + strlen("\\u000a");
    bytes_by_power[g_bit_storage((gulong)duration_ns) - 1] += stack_bytes[stack];
}

/* The least power of two from which on all slices' whole stacks fit. */
static int64_t find_shortest_whole_ns(const struct profile *profile, const struct timeline *timeline)
{
    size_t bytes_by_power[63] = {0}, count;
    g_autofree size_t *stack_bytes = g_new0(size_t, profile_stack_count(profile));
    for (lane_id lane = 0; lane < timeline_lane_count(timeline); lane++) {
        const struct slice *slices = timeline_slices(timeline, lane, &count);
        for (size_t i = 0; i < count; i++) {
            weigh_stack(bytes_by_power, profile, stack_bytes, slices[i].stack, slices[i].duration_ns);
            weigh_stack(bytes_by_power, profile, stack_bytes, slices[i].waker_stack, slices[i].duration_ns);
        }
        const struct tick *ticks = timeline_ticks(timeline, lane, &count);
        for (size_t i = 0; i < count; i++)
            weigh_stack(bytes_by_power, profile, stack_bytes, ticks[i].stack, TICK_WORTH_NS);
    }
    int power = 62;
    for (size_t bytes = 0; power && (bytes += bytes_by_power[power - 1]) <= WHOLE_STACKS_MAX_BYTES;)
        power--;
    return INT64_C(1) << power;
}

static const char *label_of(const struct trace *trace, lane_id lane, const char *key)
{
    const char *value = profile_label(trace->profile, timeline_labels(trace->timeline, lane), key);
    return value ? value : NAME_UNKNOWN;
}

static uint32_t id_of(const struct trace *trace, lane_id lane, const char *key)
{
    return (uint32_t)MIN(g_ascii_strtoull(label_of(trace, lane, key), NULL, 10), FIRST_MADE_UP_TID - 1);
}

static int64_t grains_at(const struct trace *trace, int64_t unix_ns)
{
    return (unix_ns - trace->start_unix_ns) / GRAIN_NS;
}

static void append_microseconds(GString *text, const char *key, int64_t grains)
{
    int64_t ns = grains * GRAIN_NS;
    g_string_append_printf(text, ",\"%s\":%" PRId64 ".%03d", key, ns / NS_PER_US, (int)(ns % NS_PER_US));
}

static void begin_event(struct trace *trace, char phase, lane_id lane)
{
    writer_flush_if_large(trace->text, trace->out);
    g_string_append_printf(trace->text, "%s{\"ph\":\"%c\",\"pid\":%u,\"tid\":%u",
                           trace->has_events ? ",\n" : "", phase, trace->tracks[lane].pid,
                           trace->tracks[lane].tid);
    trace->has_events = true;
}

static void put_name(struct trace *trace, lane_id lane, const char *key)
{
    begin_event(trace, 'M', lane);
    g_string_append_printf(trace->text, ",\"name\":\"%s_name\",\"args\":{\"name\":", key);
    escape_json(trace->text, label_of(trace, lane, key));
    g_string_append(trace->text, "}}");
}

/* A lane whose thread ID is missing, or is another lane's too, gets one that is made up. */
static void put_tracks(struct trace *trace)
{
    g_autoptr(GHashTable) pids = g_hash_table_new(NULL, NULL), tids = g_hash_table_new(NULL, NULL);
    for (lane_id lane = 0; lane < timeline_lane_count(trace->timeline); lane++) {
        size_t slice_count, tick_count;
        timeline_slices(trace->timeline, lane, &slice_count);
        timeline_ticks(trace->timeline, lane, &tick_count);
        if (!slice_count && !tick_count)
            continue;
        uint32_t pid = id_of(trace, lane, LABEL_PID), tid = id_of(trace, lane, LABEL_TID);
        bool is_own = tid && g_hash_table_add(tids, GUINT_TO_POINTER(tid));
        trace->tracks[lane] = (struct track){pid, is_own ? tid : FIRST_MADE_UP_TID + lane};
        if (g_hash_table_add(pids, GUINT_TO_POINTER(pid)))
            put_name(trace, lane, LABEL_PROCESS);
        put_name(trace, lane, LABEL_THREAD);
    }
}

static void append_stack(struct trace *trace, const char *key, stack_id stack, int64_t duration_ns)
{
    if (!stack)
        return;
    bool is_whole = duration_ns >= trace->shortest_whole_ns;
    g_string_append_printf(trace->text, ",\"%s%s\":", is_whole ? "" : "brief_", key);
    g_string_append(trace->text, is_whole ? whole_text(trace, stack) : brief_text(trace, stack));
}

static void append_waker(struct trace *trace, const struct slice *slice)
{
    if (slice->waker == INTERRUPT_WAKER) {
        g_string_append(trace->text, ",\"waker\":\"[interrupt]\"");
    } else if (slice->waker != NO_WAKER) {
        escape_json(g_string_append(trace->text, ",\"waker\":"), label_of(trace, slice->waker, LABEL_THREAD));
        g_string_append_printf(trace->text, ",\"waker_pid\":%u,\"waker_tid\":%u",
                               id_of(trace, slice->waker, LABEL_PID), id_of(trace, slice->waker, LABEL_TID));
    }
    append_stack(trace, "waker_stack", slice->waker_stack, slice->duration_ns);
}

static void put_slice(struct trace *trace, lane_id lane, const struct slice *slice)
{
    GString *text = trace->text;
    int64_t start = grains_at(trace, slice->start_unix_ns), end = grains_at(trace, slice_end_ns(slice));
    if (start == end)
        return;
    begin_event(trace, 'X', lane);
    append_microseconds(text, "ts", start);
    append_microseconds(text, "dur", end - start);
    const char *state = slice_state_name(slice->state),
               *kind = slice_is_blocked(slice->state) ? "blocked" : state;
    g_string_append_printf(text, ",\"cat\":\"%s\",\"name\":\"%s", kind, kind);
    if (slice->stack && !slice_is_runnable(slice->state))
        g_string_append(g_string_append(text, ": "), brief_text(trace, slice->stack) + 1);
    else
        g_string_append_c(text, '"');
    g_string_append_printf(text, ",\"args\":{\"state\":\"%s\"", state);
    append_stack(trace, "stack", slice->stack, slice->duration_ns);
    append_waker(trace, slice);
    if (slice->state == SLICE_MERGED) {
        g_string_append_printf(text, ",\"slices\":%u", slice->count);
        append_microseconds(text, "running_us", slice->times.running_ns / GRAIN_NS);
        append_microseconds(text, "runnable_us", slice->times.runnable_ns / GRAIN_NS);
        append_microseconds(text, "blocked_us", slice->times.blocked_ns / GRAIN_NS);
    }
    g_string_append(text, "}}");
}

static void put_tick(struct trace *trace, lane_id lane, const struct tick *tick)
{
    begin_event(trace, 'i', lane);
    append_microseconds(trace->text, "ts", grains_at(trace, tick->time_unix_ns));
    g_string_append_printf(trace->text, ",\"s\":\"t\",\"cat\":\"cpu\",\"name\":%s,\"args\":{\"samples\":%u",
                           brief_text(trace, tick->stack), tick->count);
    append_stack(trace, "stack", tick->stack, TICK_WORTH_NS);
    g_string_append(trace->text, "}}");
}

static bool has_slice_at(const struct trace *trace, lane_id lane, int64_t grains)
{
    size_t count;
    struct window moment = {trace->start_unix_ns + (grains + 1) * GRAIN_NS - 1, 1};
    return lane < timeline_lane_count(trace->timeline) &&
           timeline_slices_in(trace->timeline, lane, moment, &count);
}

/* Perfetto binds each end of an arrow to the innermost event that is open there, and draws it from that
 * event. So the waking is an event too. The second end must come after the first. */
static void put_arrow(struct trace *trace, lane_id lane, const struct slice *slice, size_t id)
{
    int64_t woken = grains_at(trace, slice_end_ns(slice));
    if (!has_slice_at(trace, slice->waker, woken) || !has_slice_at(trace, lane, woken + 1))
        return;
    begin_event(trace, 'i', slice->waker);
    append_microseconds(trace->text, "ts", woken);
    g_string_append(trace->text, ",\"s\":\"t\",\"cat\":\"wakeup\",\"name\":\"wakeup\"}");
    for (int end = 0; end < 2; end++) {
        begin_event(trace, end ? 'f' : 's', end ? lane : slice->waker);
        append_microseconds(trace->text, "ts", woken + end);
        g_string_append_printf(trace->text, ",\"cat\":\"wakeup\",\"name\":\"wakeup\",\"id\":%zu%s}", id,
                               end ? ",\"bp\":\"e\"" : "");
    }
}

/* Of events at one time, the earlier in the file is read first. So slices go before what lies in them. */
static void put_lanes(struct trace *trace)
{
    size_t count, arrows = 0;
    for (lane_id lane = 0; lane < timeline_lane_count(trace->timeline); lane++) {
        const struct slice *slices = timeline_slices(trace->timeline, lane, &count);
        for (size_t i = 0; i < count; i++)
            put_slice(trace, lane, &slices[i]);
    }
    for (lane_id lane = 0; lane < timeline_lane_count(trace->timeline); lane++) {
        const struct slice *slices = timeline_slices(trace->timeline, lane, &count);
        for (size_t i = 0; i < count; i++)
            put_arrow(trace, lane, &slices[i], ++arrows);
        const struct tick *ticks = timeline_ticks(trace->timeline, lane, &count);
        for (size_t i = 0; i < count; i++)
            put_tick(trace, lane, &ticks[i]);
    }
}

/* That of the first window, unless a lane begins earlier. */
static int64_t find_start_unix_ns(const struct profile *profile, const struct timeline *timeline)
{
    int64_t start_ns = profile_window_count(profile) ? profile_time_range(profile).start_unix_ns : INT64_MAX;
    start_ns = CLAMP(start_ns, 0, TIMELINE_LAST_NS);
    for (lane_id lane = 0; lane < timeline_lane_count(timeline); lane++) {
        size_t count;
        const struct slice *slices = timeline_slices(timeline, lane, &count);
        start_ns = count ? MIN(start_ns, slices->start_unix_ns) : start_ns;
        const struct tick *ticks = timeline_ticks(timeline, lane, &count);
        start_ns = count ? MIN(start_ns, ticks->time_unix_ns) : start_ns;
    }
    return start_ns;
}

bool trace_write(const struct export_request *request, FILE *out, GError **error)
{
    const struct profile *profile = request->profile;
    const struct timeline *timeline = profile_timeline(profile);
    if (!timeline)
        return fail(error,
                    "the profile has no timeline; 'hearth record' keeps one with -e wall, offcpu, runq, "
                    "wakeup or lock, and the agent keeps none");
    g_autoptr(GString) text = g_string_new("{\"traceEvents\":[\n");
    g_autofree struct track *tracks = g_new0(struct track, timeline_lane_count(timeline) + 1);
    g_autofree struct stack_texts *stacks = g_new0(struct stack_texts, profile_stack_count(profile));
    struct trace trace = {profile,
                          timeline,
                          &request->options->view.naming,
                          out,
                          text,
                          .start_unix_ns = find_start_unix_ns(profile, timeline),
                          .shortest_whole_ns = find_shortest_whole_ns(profile, timeline),
                          .tracks = tracks,
                          .stacks = stacks};
    put_tracks(&trace);
    put_lanes(&trace);
    g_string_append_printf(
        text, "\n],\"displayTimeUnit\":\"ms\",\"otherData\":{\"start_unix_ns\":\"%" PRId64 "\"}}\n",
        trace.start_unix_ns);
    writer_flush(text, out);
    for (stack_id id = 0; id < profile_stack_count(profile); id++) {
        g_free(stacks[id].whole);
        g_free(stacks[id].brief);
    }
    return true;
}
