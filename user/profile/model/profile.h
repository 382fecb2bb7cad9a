/* The profile: what every source makes and every writer takes. Strings, frames, stacks and label sets are
 * kept once and named by small numbers that mean something only within their profile. A profile may be read
 * by several threads, or changed by one. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"
#include "profile/model/event.h"

/* 0 is the empty string, the empty stack and the empty label set. Frames, events and windows count from 0. */
typedef uint32_t string_id;
typedef uint32_t frame_id;
typedef uint32_t stack_id;
typedef uint32_t label_set_id;
typedef uint32_t event_id;
typedef uint32_t window_id;

/* How the code was made. This and the next are stored in recordings and databases: add at the end. */
enum frame_kind {
    FRAME_NATIVE, /* also where the input does not say */
    FRAME_CPP,
    FRAME_KERNEL,
    FRAME_COMPILED, /* a function that a runtime compiled, or is not known to have interpreted */
    FRAME_INTERPRETED,
    FRAME_JIT,    /* other generated code, such as stubs */
    FRAME_MARKER, /* not code: [incomplete], [read], -- */
    FRAME_KINDS,
};

/* Whose code it is. */
enum frame_runtime {
    RUNTIME_NONE, /* a marker; or not said, and then profile_add_frame goes by what the frame shows */
    RUNTIME_NATIVE,
    RUNTIME_KERNEL,
    RUNTIME_JVM,
    RUNTIME_GO,
    RUNTIME_PYTHON,
    RUNTIME_V8,
    RUNTIME_DOTNET,
    RUNTIME_GENERATED, /* by some other runtime */
    RUNTIME_RUBY,
    RUNTIME_PHP,
    RUNTIMES,
};

/* The runtimes that have a colour of their own: the name in a legend, OTLP's frame type, and the two ends of
 * the range of colours. */
// clang-format off
#define LANGUAGES(ROW)                                                                                       \
    ROW(PYTHON, "Python", "cpython", 0x7fb2f0, 0xaacdf7)                                                     \
    ROW(V8, "JavaScript", "v8js", 0xb5cf5a, 0xd0e28c)                                                        \
    ROW(RUBY, "Ruby", "ruby", 0xf08fbb, 0xf7b8d4)                                                            \
    ROW(PHP, "PHP", "php", 0xc9a27e, 0xdfc2a6)
// clang-format on

enum frame_flag {
    FRAME_INLINED = 1, /* into the frame before it */
    FRAME_UNNAMED = 2, /* the name is a stand-in such as [libfoo.so]; build ID and address say what it was */
    FRAME_UNREAD = 4,  /* unnamed because its file or process could not be read, not for want of symbols */
    FRAME_LINKED = 8,  /* its address is the one that the linker gave, as in symbol tables and DWARF */
};

/* Compared as bytes, so it has no padding. */
struct frame {
    /* Only of a frame that has no name, or may yet gain a line (symbolize/afterwards.h). Without FRAME_LINKED
     * it is the offset in its file, or the address in the process if it has no file. */
    uint64_t address;
    string_id name;      /* as shown by default: java.util.UUID.toString */
    string_id signature; /* what --signatures appends: (int, java.lang.String) */
    string_id file;      /* source file */
    string_id module;    /* the binary's path, or the kernel module */
    string_id build_id;  /* in hexadecimal */
    uint32_t line;
    uint32_t perf_map; /* the number of the one that may yet name it; 0 in every finished profile */
    uint8_t kind;      /* enum frame_kind */
    uint8_t runtime;   /* enum frame_runtime */
    uint16_t flags;    /* enum frame_flag */
};

static inline bool frame_is_java_method(const struct frame *frame)
{
    return frame->runtime == RUNTIME_JVM && frame->kind != FRAME_JIT;
}

#define IS_OF_LANGUAGE(NAME, ...) frame->runtime == RUNTIME_##NAME ||

/* Whether it is a function of one of the LANGUAGES. */
static inline bool frame_is_of_language(const struct frame *frame)
{
    return (LANGUAGES(IS_OF_LANGUAGE) false) && frame->kind != FRAME_JIT;
}

/* A later release may add runtimes. */
static inline uint8_t frame_known_runtime(uint64_t stored)
{
    return stored < RUNTIMES ? (uint8_t)stored : RUNTIME_NONE;
}

/* The store and ClickHouse keep the runtime in one byte with the flags, above them, so that agents of
 * different releases can share tables. */
#define STORED_RUNTIME_SHIFT 4
#define STORED_FLAGS (FRAME_INLINED | FRAME_UNNAMED | FRAME_LINKED)
_Static_assert(RUNTIMES << STORED_RUNTIME_SHIFT <= 256, "a runtime is stored in four bits");

static inline uint8_t frame_stored_bits(const struct frame *frame)
{
    return (uint8_t)(frame->runtime << STORED_RUNTIME_SHIFT | (frame->flags & STORED_FLAGS));
}

static inline void frame_set_stored_bits(struct frame *frame, uint64_t bits)
{
    frame->flags = bits & STORED_FLAGS;
    frame->runtime = frame_known_runtime(bits >> STORED_RUNTIME_SHIFT);
}

#define MARKER_INCOMPLETE "[incomplete]"
#define MARKER_TRUNCATED "[truncated]"
#define MARKER_LOST "[lost]"
#define MARKER_NOT_SAMPLED "[not sampled]"
#define MARKER_MISSING_SUFFIX " frames missing]" /* as in [Python frames missing] */
#define MARKER_NATIVE_MISSING "[native" MARKER_MISSING_SUFFIX
#define MARKER_TURN_PREFIX "[waiting for the " /* the lock that lets one thread run an interpreter */
#define MARKER_GIL_WAIT MARKER_TURN_PREFIX "GIL]"
#define MARKER_RUNNING "[running]" /* a goroutine whose stack is in use */
#define MARKER_TIME_TO_SAFEPOINT "[time to safepoint]"
#define MARKER_KIND_NOT_KNOWN "[kind not known]" /* of a pause, as is the next */
#define MARKER_CAUSE_NOT_KNOWN "[cause not known]"
#define MARKER_THROTTLED "[throttled]"
#define MARKER_WAKER "--"
#define NAME_UNKNOWN "[unknown]"

struct label {
    string_id key;
    string_id value;
};

/* The process and the thread are labels, not frames: views put them at the root. */
#define LABEL_PROCESS "process"
#define LABEL_PID "pid"
#define LABEL_THREAD "thread"
#define LABEL_TID "tid"
#define LABEL_HOST "host"
#define LABEL_STATE "state"
#define LABEL_WAIT_REASON "wait_reason"
#define LABEL_LABELS_LOST "labels_lost" /* why a program's own labels are not all there */
#define LABEL_WAIT_START "wait_start"   /* Unix nanoseconds */
#define LABEL_CONNECTION "connection"   /* who opened the one that a TCP send or receive used */
#define CONNECTION_OPENED "opened"
#define CONNECTION_ACCEPTED "accepted"
#define TASK_STATE_RUNNABLE "runnable"
#define STATE_PAUSE "pause" /* of a single wait that is a stop of the world */

struct window {
    int64_t start_unix_ns;
    int64_t duration_ns;
};

struct sample {
    event_id event;
    stack_id stack;
    label_set_id labels;
    window_id window; /* 0 in a profile without windows */
    int64_t values[MEASURE_KINDS];
};

struct profile;

struct profile *profile_create(void);
void profile_destroy(struct profile *profile);
DEFINE_AUTO(profile, profile_destroy)
size_t profile_memory_bytes(const struct profile *profile);

/* Strings are always valid UTF-8 with no NUL: other bytes are kept as \xNN. They may still hold any other
 * character, so each writer escapes for its own medium. NULL is the empty string. */
string_id profile_intern(struct profile *profile, const char *text);
string_id profile_intern_bytes(struct profile *profile, const char *text, size_t length);
bool profile_find_string(const struct profile *profile, const char *text, string_id *id);
const char *profile_string(const struct profile *profile, string_id id);
uint32_t profile_string_count(const struct profile *profile);

frame_id profile_add_frame(struct profile *profile, const struct frame *frame);
frame_id profile_add_named_frame(struct profile *profile, const char *name, enum frame_kind kind);
const struct frame *profile_frame(const struct profile *profile, frame_id id);
uint32_t profile_frame_count(const struct profile *profile);

/* Outermost frame first. */
stack_id profile_add_stack(struct profile *profile, const frame_id *frames, size_t depth);
/* Much quicker, for a source that keeps each stack once itself. The stack must not be empty. */
stack_id profile_append_stack(struct profile *profile, const frame_id *frames, size_t depth);
const frame_id *profile_stack(const struct profile *profile, stack_id id, size_t *depth);
uint32_t profile_stack_count(const struct profile *profile);

/* The set `base` with `key` set to `value`; an empty value removes the key. */
label_set_id profile_with_label(struct profile *profile, label_set_id base, const char *key,
                                const char *value);
/* In any order; of two with one key the later wins. */
label_set_id profile_add_labels(struct profile *profile, const struct label *labels, size_t count);
/* Ordered by the keys' text. */
const struct label *profile_labels(const struct profile *profile, label_set_id id, size_t *count);
/* NULL when the set lacks the key. */
const char *profile_label(const struct profile *profile, label_set_id id, const char *key);
uint32_t profile_label_set_count(const struct profile *profile);

/* Copies the description; if there is an event of that name already, that one stays as it is. Pointers to
 * events stay valid. */
event_id profile_add_event(struct profile *profile, const struct event *event);
bool profile_find_event(const struct profile *profile, const char *name, event_id *id);
const struct event *profile_event(const struct profile *profile, event_id id);
struct event *profile_edit_event(struct profile *profile, event_id id);
uint32_t profile_event_count(const struct profile *profile);

/* Windows are kept once too, in order of arrival. */
window_id profile_add_window(struct profile *profile, struct window window);
struct window profile_window(const struct profile *profile, window_id id);
uint32_t profile_window_count(const struct profile *profile);
/* From the earliest window's start to the latest one's end; zero without windows. */
struct window profile_time_range(const struct profile *profile);

/* Adds to the sample with the same event, stack, labels and window. Sums saturate. */
void profile_add_sample(struct profile *profile, const struct sample *sample);
/* Much quicker, for a source that knows that there is no such sample yet. */
void profile_append_sample(struct profile *profile, const struct sample *sample);
const struct sample *profile_samples(const struct profile *profile, size_t *count);
/* Of a level, at the end (profile/model/level.h). */
int64_t profile_total(const struct profile *profile, event_id event, enum measure measure);
/* Multiplies one measure of an event's samples. */
void profile_scale(struct profile *profile, event_id event, enum measure measure, int64_t factor);
/* For an event that was recorded for a part of the time: multiplies its samples and losses, and marks it as
 * weighted. */
void profile_extrapolate(struct profile *profile, event_id event, double factor);

/* Facts about the whole profile, kept as a label set: "command", "host", "kernel", "version". */
void profile_set_fact(struct profile *profile, const char *key, const char *value);
label_set_id profile_facts(const struct profile *profile);
#define FACT_PROBE_COST "probe_cost" /* "1,200 hits took about 1.1 ms" */
#define FACT_LEFT_OUT "left_out"     /* the target's children that were not recorded: "4 child processes" */
#define FACT_HOSTS "hosts"           /* how many a fleet's profile adds up */
/* Of the CPU time on those CPUs that the target waited for, the percentage that went to other processes. */
#define FACT_NEIGHBOURS_PERCENT "neighbours_percent"
/* Without runq: the time for which the target's cgroup was at its CPU limit, added up over CPUs. */
#define FACT_THROTTLED_PERCENT "throttled_percent"
#define FACT_RESIDENT_GROWTH "resident_growth" /* the bytes of anonymous memory that the target gained */

static inline int64_t add_saturating(int64_t a, int64_t b)
{
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? (b < 0 ? INT64_MIN : INT64_MAX) : sum;
}

static inline int64_t multiply_saturating(int64_t a, int64_t b)
{
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? ((a < 0) != (b < 0) ? INT64_MIN : INT64_MAX) : product;
}
