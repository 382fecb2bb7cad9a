/* What scrapes.c shares with restart.c. The functions want the lock held. */
#pragma once

#include "agent/scrape/scrapes.h"
#include "agent/slice.h"

struct sum {
    struct profile *samples; /* NULL while there are none; has no window */
    int64_t start_ns;
    uint64_t serial; /* of the target that it is of */
};

struct scraper {
    char *name; /* NULL in a free place */
    int64_t heard_ns;
    struct sum sums[MOST_TARGETS];
};

struct scrapes {
    GMutex lock;
    size_t most_waiting_bytes;
    struct targets targets;
    struct scraper scrapers[MOST_SCRAPERS];
    struct calendar calendar;
    struct event cpu;
    int64_t last_cut_ns;
    int64_t dropped_samples, shortened_samples, interruptions;
    bool told_of_memory;
    bool has_unsaved_scraper;

    GMutex file_lock; /* taken before the other */
    char *path;       /* NULL until scrapes_restore */
};

struct scraper *scrapes_find_or_add(struct scrapes *scrapes, const char *name, int64_t now_ns,
                                    GError **error);

/* Adds a profile of one window to what waits. It is dropped and counted if it is too old, or if `scraper` is
 * NULL. */
void scrapes_put_back(struct scrapes *scrapes, struct scraper *scraper, const char *service,
                      const char *namespace, const struct profile *profile);

/* What turns a monotonic time into a Unix time. */
static inline int64_t scrapes_offset_ns(struct scrapes *scrapes)
{
    return calendar_window(&scrapes->calendar, 0, 0).start_unix_ns;
}

/* At most that of the last cut, as the date may have been set back. */
static inline int64_t scrapes_monotonic_ns(struct scrapes *scrapes, int64_t unix_ns)
{
    int64_t offset_ns = scrapes_offset_ns(scrapes);
    return CLAMP(unix_ns, 0, scrapes->last_cut_ns + offset_ns) - offset_ns;
}
