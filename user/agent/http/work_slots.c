#include "agent/http/work_slots.h"

#include <glib.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/lock.h"

enum {
    SLOT_COUNT = 2,
    PATIENCE_S = 10,
    NICENESS = 10,
};

struct slot {
    pid_t thread; /* 0 when free */
    clockid_t clock;
    int64_t cpu_at_entry_ns;
};

struct work_slots {
    bool gives_way;
    GMutex lock;
    GCond freed;
    struct slot slots[SLOT_COUNT];
    int64_t finished_cpu_ns;
};

struct work_slots *work_slots_create(bool gives_way)
{
    struct work_slots *slots = g_new0(struct work_slots, 1);
    slots->gives_way = gives_way;
    g_mutex_init(&slots->lock);
    g_cond_init(&slots->freed);
    return slots;
}

void work_slots_destroy(struct work_slots *slots)
{
    if (!slots)
        return;
    g_mutex_clear(&slots->lock);
    g_cond_clear(&slots->freed);
    g_free(slots);
}

static struct slot *slot_of(struct work_slots *slots, pid_t thread)
{
    for (size_t i = 0; i < SLOT_COUNT; i++) {
        if (slots->slots[i].thread == thread)
            return &slots->slots[i];
    }
    return NULL;
}

static int64_t spent_ns(const struct slot *slot)
{
    return slot->thread ? clock_read_ns(slot->clock) - slot->cpu_at_entry_ns : 0;
}

bool work_slots_enter(struct work_slots *slots)
{
    int64_t deadline_us = g_get_monotonic_time() + PATIENCE_S * G_TIME_SPAN_SECOND;
    LOCK_FOR_SCOPE(&slots->lock);
    struct slot *slot;
    while (!(slot = slot_of(slots, 0))) {
        if (!g_cond_wait_until(&slots->freed, &slots->lock, deadline_us))
            return false;
    }
    slot->thread = gettid();
    pthread_getcpuclockid(pthread_self(), &slot->clock);
    slot->cpu_at_entry_ns = clock_read_ns(slot->clock);
    if (slots->gives_way)
        setpriority(PRIO_PROCESS, (id_t)slot->thread, MAX(NICENESS, getpriority(PRIO_PROCESS, 0)));
    return true;
}

void work_slots_leave(struct work_slots *slots)
{
    /* Else one large query would stay in the agent's resident memory. */
    malloc_trim(0);
    LOCK_FOR_SCOPE(&slots->lock);
    struct slot *slot = slot_of(slots, gettid());
    slots->finished_cpu_ns += spent_ns(slot);
    slot->thread = 0;
    g_cond_signal(&slots->freed);
}

int64_t work_slots_cpu_ns(struct work_slots *slots)
{
    LOCK_FOR_SCOPE(&slots->lock);
    int64_t cpu_ns = slots->finished_cpu_ns;
    for (size_t i = 0; i < SLOT_COUNT; i++)
        cpu_ns += spent_ns(&slots->slots[i]);
    return cpu_ns;
}
