/* The CPU samples that wait for scrapers. Each scraper has a sum for each target, which every slice adds to
 * and a scrape takes away. So a scrape need not wait, and a scraper gets each sample once, whenever it asks.
 * Safe from any thread. Times are on the monotonic clock. */
#pragma once

#include "agent/scrape/targets.h"

#define MOST_SCRAPERS 8
#define MOST_WAITING_BYTES ((size_t)64 << 20)

struct scrapes;

/* `labels` are as for agent/slice.h, and must outlive it. */
struct scrapes *scrapes_create(const GPtrArray *labels, size_t most_waiting_bytes, int64_t now_ns);
void scrapes_destroy(struct scrapes *scrapes);
DEFINE_AUTO(scrapes, scrapes_destroy)

void scrapes_visit_targets(struct scrapes *scrapes,
                           void (*visit)(const struct scrape_target *target, void *data), void *data);

/* Keeps samples for the scraper from the last cut on, if that is not done already. Fails when there are too
 * many others. */
bool scrapes_expect(struct scrapes *scrapes, const char *scraper, int64_t now_ns, GError **error);

/* Expects the scraper, and takes what waits for it: a profile of one window. It has no samples for a target
 * that is not offered, as a scraper's list may be out of date. */
struct profile *scrapes_take(struct scrapes *scrapes, const char *scraper, const char *service,
                             const char *namespace, int64_t now_ns, GError **error);

/* What was taken, and could not be sent, waits again. */
void scrapes_give_back(struct scrapes *scrapes, const char *scraper, const char *service,
                       const char *namespace, const struct profile *profile, int64_t now_ns);
/* As agent/scrape/shortening.h counts them. */
void scrapes_note_shortened(struct scrapes *scrapes, const char *service, int64_t samples);

/* The hearth_scrape* families, in Prometheus's text format. */
void scrapes_append_metrics(struct scrapes *scrapes, GString *out);

/* For the recording thread: when a cut is wanted next, and every slice that it cuts. */
int64_t scrapes_deadline_ns(struct scrapes *scrapes);
void scrapes_add_slice(struct scrapes *scrapes, const struct profile *slice, int64_t cut_ns);
