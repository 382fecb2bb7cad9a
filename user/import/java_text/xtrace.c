/* Method traces of IBM's and OpenJ9's -Xtrace: what TraceFormat makes of a .trc file, old or new, and what
 * print=mt and iprint=mt write. All have "TIME THREAD mt.N", and then the method after a > or a <. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/interner.h"
#include "base/notice.h"
#include "import/format.h"
#include "import/java_text/java_frame.h"
#include "import/samples/memo.h"
#include "profile/model/calls.h"

#define HOUR_NS (3600 * NS_PER_S)
#define DAY_NS (24 * HOUR_NS)

enum {
    MAX_DAYS = 36500
};

enum point_kind {
    POINT_OTHER,
    POINT_ENTRY,
    POINT_EXIT,
    POINT_EXCEPTION,
    POINT_GAP, /* the thread ended, or some of its trace was lost */
};

struct point {
    enum point_kind kind;
    int64_t time_of_day_ns;
    uint64_t thread;
    struct substring method; /* with its descriptor */
};

struct file {
    struct source *source;
    bool in_header, in_thread_list;
    string_id jvm_started;
    struct point point; /* read but not yet used */
};

struct thread {
    struct call_thread *calls;
    string_id name;
    int64_t day_ns, last_time_of_day_ns;
    const struct file *last_file;
};

struct xtrace {
    struct profile *profile;
    struct interner *addresses; /* numbered like `threads` */
    GArray *threads;
    struct memo *known_methods;
};

static bool parse_time_of_day(struct substring word, int64_t *time_ns)
{
    int64_t hours, minutes, seconds;
    if (!substring_take_number(&word, &hours) || !substring_take_prefix(&word, ":") ||
        !substring_take_number(&word, &minutes) || !substring_take_prefix(&word, ":") ||
        !substring_take_number(&word, &seconds) || hours > 23 || minutes > 59 || seconds > 60 ||
        !(substring_take_prefix(&word, ".") || substring_take_prefix(&word, ",")))
        return false;
    *time_ns = ((hours * 60 + minutes) * 60 + seconds) * NS_PER_S + substring_take_billionths(&word);
    return word.length == 0;
}

static enum point_kind method_point_kind(int64_t number)
{
    if (number <= 5)
        return POINT_ENTRY;
    if (number <= 11)
        return POINT_EXIT;
    return number <= 17 || (number >= 22 && number <= 27) ? POINT_EXCEPTION : POINT_OTHER;
}

/* A log may have put words of its own before the time. */
static bool take_time_and_thread(struct substring *line, struct point *point)
{
    for (const char *hex; (hex = substring_find(*line, "0x"));) {
        struct substring before = substring_trim_end(substring_between(line->text, hex));
        substring_take_suffix(&before, "*");
        *line = substring_between(hex + 2, substring_end(*line));
        if (parse_time_of_day(substring_take_last_word(&before), &point->time_of_day_ns))
            return substring_take_hex(line, &point->thread);
    }
    return false;
}

static bool parse_point(struct substring line, struct point *point)
{
    *point = (struct point){0};
    if (!take_time_and_thread(&line, point))
        return false;
    struct substring id = substring_take_word(&line), component = substring_take_field(&id, '.');
    int64_t number;
    if (!component.length || !substring_take_number(&id, &number))
        return false;
    if (substring_is(component, "dg") && (substring_find(line, "termination") ||
                                          substring_find(line, "lost") || substring_find(line, "discarded")))
        point->kind = POINT_GAP;
    else if (substring_is(component, "mt"))
        point->kind = method_point_kind(number);
    if (point->kind == POINT_OTHER || point->kind == POINT_GAP)
        return true;
    if (!substring_take_through(&line, point->kind == POINT_ENTRY ? ">" : "<"))
        return false;
    point->method = substring_take_word(&line);
    /* A line that was cut within the name would pair with nothing, or with the wrong call. */
    return substring_first(point->method, ')') && !substring_ends(point->method, ")");
}

static struct thread *thread_at(struct xtrace *xtrace, uint64_t address)
{
    uint32_t number = interner_add(xtrace->addresses, &address, sizeof(address));
    if (number == xtrace->threads->len) {
        g_autofree char *name = g_strdup_printf("0x%" PRIx64, address);
        struct thread thread = {call_thread_create(xtrace->profile),
                                .name = profile_intern(xtrace->profile, name)};
        g_array_append_val(xtrace->threads, thread);
    }
    return &g_array_index(xtrace->threads, struct thread, number);
}

static bool is_header_start(struct substring line)
{
    return substring_is(line, "Trace Summary");
}

static void read_header_line(struct xtrace *xtrace, struct file *file, struct substring line)
{
    uint64_t address;
    if (is_header_start(line)) {
        file->in_header = true;
    } else if (substring_starts(line, "Active Threads") || substring_starts(line, "Active threads")) {
        file->in_header = file->in_thread_list = true;
    } else if (file->in_thread_list && substring_starts(line, "0x") && substring_take_hex(&line, &address)) {
        if (substring_trim(line).length)
            thread_at(xtrace, address)->name = intern_substring(xtrace->profile, substring_trim(line));
    } else if (substring_take_prefix(&line, "JVM started")) {
        file->jvm_started = intern_substring(xtrace->profile, line);
    } else if (!file->in_header) {
        source_skip_line(file->source, source_line_number(file->source));
    }
}

static bool next_point(struct xtrace *xtrace, struct file *file)
{
    for (struct substring line; source_line(file->source, &line);) {
        if (parse_point(line, &file->point)) {
            file->in_header = file->in_thread_list = false;
            if (file->point.kind != POINT_OTHER)
                return true;
        } else if (substring_trim(line).length) {
            read_header_line(xtrace, file, substring_trim(line));
        }
    }
    return false;
}

static frame_id method_frame(struct xtrace *xtrace, struct substring method)
{
    size_t count;
    const frame_id *known = memo_find(xtrace->known_methods, method, &count);
    if (known)
        return *known;
    struct substring descriptor = method, name = substring_take_field(&descriptor, '(');
    struct frame frame = java_method_frame(xtrace->profile, substring_of(""), name,
                                           substring_between(substring_end(name), substring_end(method)));
    frame_id id = profile_add_frame(xtrace->profile, &frame);
    memo_add(xtrace->known_methods, &id, 1);
    return id;
}

/* Times have no date. A step back of over an hour is midnight, and one of under a second within a file is the
 * clock's jitter. Any other means that this is not what came next, so nothing is paired across it. */
static int64_t advance_clock(struct thread *thread, const struct file *file)
{
    int64_t back_ns = thread->last_time_of_day_ns - file->point.time_of_day_ns;
    bool other_run = thread->last_file && thread->last_file->jvm_started != file->jvm_started &&
                     thread->last_file->jvm_started && file->jvm_started;
    if (back_ns > HOUR_NS)
        thread->day_ns += DAY_NS;
    if (other_run || (back_ns <= HOUR_NS && back_ns > (thread->last_file == file ? NS_PER_S : 0))) {
        call_thread_abandon(thread->calls);
        /* The thread's own time must never run backwards. */
        thread->day_ns += MAX(back_ns, 0);
    } else if (back_ns > 0 && back_ns <= HOUR_NS) {
        return thread->day_ns + thread->last_time_of_day_ns;
    }
    thread->last_file = file;
    thread->last_time_of_day_ns = file->point.time_of_day_ns;
    return thread->day_ns + thread->last_time_of_day_ns;
}

static bool use_point(struct xtrace *xtrace, const struct file *file, GError **error)
{
    const struct point *point = &file->point;
    struct thread *thread = thread_at(xtrace, point->thread);
    if (point->kind == POINT_GAP) {
        call_thread_abandon(thread->calls);
        return true;
    }
    int64_t time_ns = advance_clock(thread, file);
    if (time_ns > MAX_DAYS * DAY_NS)
        return fail(error, "the times are in no order");
    frame_id method = method_frame(xtrace, point->method);
    if (point->kind == POINT_ENTRY)
        return call_thread_enter(thread->calls, method, time_ns, error);
    call_thread_exit(thread->calls, method, time_ns, point->kind == POINT_EXCEPTION);
    return true;
}

static int compare_first_times(const void *left, const void *right, G_GNUC_UNUSED void *unused)
{
    const struct file *a = left, *b = right;
    return (a->point.time_of_day_ns > b->point.time_of_day_ns) -
           (a->point.time_of_day_ns < b->point.time_of_day_ns);
}

/* Rotation reuses names, so files go by their first times. On the clock's circle, the oldest is the one after
 * the widest gap. */
static size_t sort_and_find_oldest(struct file *files, size_t count)
{
    g_qsort_with_data(files, (int)count, sizeof(*files), compare_first_times, NULL);
    size_t oldest = 0;
    int64_t widest_ns = files[0].point.time_of_day_ns + DAY_NS - files[count - 1].point.time_of_day_ns;
    for (size_t i = 1; i < count; i++) {
        int64_t gap_ns = files[i].point.time_of_day_ns - files[i - 1].point.time_of_day_ns;
        if (gap_ns > widest_ns) {
            widest_ns = gap_ns;
            oldest = i;
        }
    }
    return oldest;
}

static bool fail_in_file(const struct file *file, GError **error)
{
    g_prefix_error(error, "%s: ", source_name(file->source));
    return false;
}

static bool read_files(struct xtrace *xtrace, struct file *files, size_t count, GError **error)
{
    for (size_t i = 0; i < count; i++) {
        if (next_point(xtrace, &files[i]))
            continue;
        if (source_check(files[i].source, error))
            error_set(error, HEARTH_ERROR_FAILED,
                      "this -Xtrace text has no method entries or exits; trace with "
                      "-Xtrace:methods={pkg/Class.*},maximal=mt");
        return fail_in_file(&files[i], error);
    }
    size_t oldest = sort_and_find_oldest(files, count);
    for (size_t i = 0; i < count; i++) {
        struct file *file = &files[(oldest + i) % count];
        do {
            if (!use_point(xtrace, file, error))
                return fail_at_line(file->source, error) || fail_in_file(file, error);
        } while (next_point(xtrace, file));
        if (!source_check(file->source, error))
            return fail_in_file(file, error);
    }
    return true;
}

static bool report_unpaired(const struct profile *profile, const char *name, GError **error)
{
    int64_t unfinished = calls_figure_count(profile, FIGURE_UNFINISHED);
    int64_t unstarted = calls_figure_count(profile, FIGURE_UNSTARTED);
    g_autofree char *counts =
        g_strdup_printf("%" PRId64 " %s with no exit and %" PRId64 " %s with no entry", unfinished,
                        unfinished == 1 ? "entry" : "entries", unstarted, unstarted == 1 ? "exit" : "exits");
    if (!calls_figure_count(profile, FIGURE_TOTAL))
        return fail(error, "%s: no call can be timed, as the trace has only %s", name, counts);
    if (unfinished || unstarted)
        notice("%s: %s are not timed; --format methods shows which", name, counts);
    return true;
}

static bool xtrace_read(struct source **sources, size_t count, struct profile *profile, GError **error)
{
    AUTO(interner) addresses = interner_create();
    AUTO(memo) known_methods = memo_create();
    g_autoptr(GArray) threads = g_array_new(FALSE, FALSE, sizeof(struct thread));
    g_autofree struct file *files = g_new0(struct file, count);
    for (size_t i = 0; i < count; i++)
        files[i].source = sources[i];
    bool succeeded =
        read_files(&(struct xtrace){profile, addresses, threads, known_methods}, files, count, error);
    for (guint i = 0; i < threads->len; i++) {
        const struct thread *thread = &g_array_index(threads, struct thread, i);
        if (succeeded)
            call_thread_finish(thread->calls, profile_with_label(profile, 0, LABEL_THREAD,
                                                                 profile_string(profile, thread->name)));
        call_thread_destroy(thread->calls);
    }
    return succeeded &&
           report_unpaired(profile, count == 1 ? source_name(sources[0]) : "the -Xtrace files", error);
}

static bool xtrace_matches(struct substring line)
{
    struct point point;
    return is_header_start(substring_trim(line)) ||
           (substring_find(line, "mt.") && parse_point(line, &point));
}

const struct import_format xtrace_format = {
    .name = "-Xtrace text",
    .matches_line = xtrace_matches,
    .read_together = xtrace_read,
};
