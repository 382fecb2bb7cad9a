#include "runtime/hotspot/memory/counters.h"

#include <glib.h>
#include <string.h>

#include "base/clock.h"

#define MAGIC 0xcafec0c0
/* Far more than any JVM counts, and little enough that sums of a few do not overflow. */
#define MOST_COUNTED (INT64_MAX / 16)

enum {
    HEADER_ACCESSIBLE = 7,
    HEADER_USED = 8,
    HEADER_FIRST_ENTRY = 24,
    ENTRY_NAME = 4,
    ENTRY_DATA = 16,
    ENTRY_HEADER_BYTES = 20,
    FIRST_VERSION_WITH_TIMES_APART = 13,
};

#define COUNTER(name, member)                                                                                \
    {                                                                                                        \
        name, offsetof(struct counter_offsets, member)                                                       \
    }
#define COLLECTOR(n)                                                                                         \
    COUNTER("sun.gc.collector." #n ".name", collectors[n].name),                                             \
        COUNTER("sun.gc.collector." #n ".invocations", collectors[n].count),                                 \
        COUNTER("sun.gc.collector." #n ".time", collectors[n].time),                                         \
        COUNTER("sun.gc.collector." #n ".lastEntryTime", collectors[n].entered),                             \
        COUNTER("sun.gc.collector." #n ".lastExitTime", collectors[n].left)
#define SPACE(n, path)                                                                                       \
    COUNTER("sun.gc.generation." path ".name", spaces[n].name),                                              \
        COUNTER("sun.gc.generation." path ".used", spaces[n].used)

static const struct {
    const char *name;
    size_t member;
} wanted[] = {
    COUNTER("sun.os.hrt.frequency", frequency),
    COUNTER("sun.rt.safepoints", safepoints),
    COUNTER("sun.rt.safepointSyncTime", reaching),
    COUNTER("sun.rt.safepointTime", stopped),
    COUNTER("sun.gc.cause", cause),
    COUNTER("sun.gc.lastCause", last_cause),
    COLLECTOR(0),
    COLLECTOR(1),
    COLLECTOR(2),
    SPACE(0, "0.space.0"),
    SPACE(1, "0.space.1"),
    SPACE(2, "0.space.2"),
    SPACE(3, "1.space.0"),
};

static uint64_t integer_at(struct reader memory, uint64_t offset, size_t width)
{
    reader_seek(&memory, offset);
    return reader_le(&memory, width);
}

static void copy_text(struct reader memory, uint64_t offset, char text[JVM_CAUSE_BYTES])
{
    memset(text, 0, JVM_CAUSE_BYTES);
    reader_seek(&memory, offset);
    size_t length = offset ? MIN(reader_left(&memory), JVM_CAUSE_BYTES - 1) : 0;
    if (length)
        memcpy(text, reader_bytes(&memory, length), length);
}

size_t counters_size(struct reader header)
{
    uint64_t used = integer_at(header, HEADER_USED, 4);
    bool is_ready = integer_at(header, HEADER_ACCESSIBLE, 1) && reader_be(&header, 4) == MAGIC;
    return is_ready && used <= COUNTERS_MOST_BYTES ? used : 0;
}

bool counters_locate(struct reader memory, struct counter_offsets *offsets)
{
    *offsets = (struct counter_offsets){0};
    uint64_t size = reader_left(&memory), length;
    for (uint64_t entry = integer_at(memory, HEADER_FIRST_ENTRY, 4);
         (length = integer_at(memory, entry, 4)) >= ENTRY_HEADER_BYTES && entry + length <= size;
         entry += length) {
        char name[JVM_CAUSE_BYTES];
        copy_text(memory, entry + integer_at(memory, entry + ENTRY_NAME, 4), name);
        uint64_t data = integer_at(memory, entry + ENTRY_DATA, 4);
        for (size_t i = 0; i < G_N_ELEMENTS(wanted) && data < length; i++) {
            if (strcmp(name, wanted[i].name) != 0)
                continue;
            memcpy((char *)offsets + wanted[i].member, &(uint32_t){(uint32_t)(entry + data)}, 4);
            offsets->end = (uint32_t)(entry + length);
        }
    }
    return offsets->frequency && offsets->safepoints && offsets->reaching && offsets->stopped;
}

static int64_t count_at(struct reader memory, uint32_t offset)
{
    int64_t count = offset ? (int64_t)integer_at(memory, offset, 8) : 0;
    return CLAMP(count, 0, MOST_COUNTED);
}

static int64_t time_at(struct reader memory, uint32_t offset, int64_t ticks_per_s)
{
    __int128 time_ns = (__int128)count_at(memory, offset) * NS_PER_S / ticks_per_s;
    return (int64_t)MIN(time_ns, MOST_COUNTED);
}

/* The third is that of a concurrent cycle's pauses, under any collector that has one. */
static enum collector_habit habit_of(size_t number, const char *name)
{
    if (g_str_has_prefix(name, "Shenandoah"))
        return COLLECTOR_MIXES;
    if (g_str_has_prefix(name, "ZGC m"))
        return COLLECTOR_OVERLAPS;
    return number == 2 || name[0] == 'Z' || g_str_has_prefix(name, "CMS") ? COLLECTOR_CONCURRENT
                                                                          : COLLECTOR_STOPS;
}

void counters_tidy_cause(char cause[JVM_CAUSE_BYTES])
{
    cause[JVM_CAUSE_BYTES - 1] = '\0';
    if (strcmp(cause, "No GC") == 0)
        cause[0] = '\0';
}

bool counters_read(struct reader memory, const struct counter_offsets *offsets, unsigned version,
                   struct counters *counters)
{
    int64_t ticks_per_s = count_at(memory, offsets->frequency);
    if (!ticks_per_s)
        return false;
    *counters = (struct counters){.safepoints = count_at(memory, offsets->safepoints),
                                  .reaching_ns = time_at(memory, offsets->reaching, ticks_per_s),
                                  .stopped_ns = time_at(memory, offsets->stopped, ticks_per_s)};
    if (version < FIRST_VERSION_WITH_TIMES_APART)
        counters->stopped_ns -= counters->reaching_ns;
    copy_text(memory, offsets->cause, counters->cause);
    copy_text(memory, offsets->last_cause, counters->last_cause);
    counters_tidy_cause(counters->cause);
    counters_tidy_cause(counters->last_cause);
    for (size_t i = 0; i < JVM_COLLECTORS; i++) {
        struct collector_counts *collector = &counters->collectors[i];
        copy_text(memory, offsets->collectors[i].name, collector->name);
        collector->habit = habit_of(i, collector->name);
        collector->last_start_ns = time_at(memory, offsets->collectors[i].entered, ticks_per_s);
        collector->last_ns =
            time_at(memory, offsets->collectors[i].left, ticks_per_s) - collector->last_start_ns;
        collector->is_running = collector->last_ns < 0;
        collector->count = count_at(memory, offsets->collectors[i].count) - collector->is_running;
        collector->time_ns = time_at(memory, offsets->collectors[i].time, ticks_per_s);
    }
    for (size_t i = 0; i < COUNTERS_SPACES; i++) {
        char name[JVM_CAUSE_BYTES];
        copy_text(memory, offsets->spaces[i].name, name);
        counters->has_heap |= offsets->spaces[i].used != 0;
        if (strcmp(name, "eden") != 0)
            counters->heap_bytes += count_at(memory, offsets->spaces[i].used);
    }
    return true;
}
