/* The services that are offered to scrapers, each in a numbered place. Every process name may be a service,
 * so the places go to those that cost most, and one target stands for all the others. */
#pragma once

#include "base/clock.h"
#include "profile/model/profile.h"

#define MOST_TARGETS 128
#define TARGET_FOR_OTHERS 0 /* the place */
#define SERVICE_OF_OTHERS "[other]"
/* How long a service stays without a sample, and how long samples wait for their scraper. */
#define SCRAPE_PATIENCE_NS (900 * NS_PER_S)

struct scrape_target {
    char *service;   /* NULL in a free place */
    char *namespace; /* empty outside Kubernetes */
    uint64_t serial; /* changes whenever the place passes to another service, or to none */
    double cost_ns;  /* of late */
    int64_t seen_ns;
};

struct targets {
    struct scrape_target places[MOST_TARGETS];
    const GPtrArray *labels;
    int64_t updated_ns;
};

/* `labels` are as for agent/slice.h, and must outlive it. */
void targets_init(struct targets *targets, const GPtrArray *labels);
void targets_clear(struct targets *targets);

/* The place, or -1. */
int targets_find(const struct targets *targets, const char *service, const char *namespace);

/* Gives a target of the agent's last run a place again. */
void targets_restore(struct targets *targets, const struct scrape_target *former, int64_t now_ns);

/* Gives out the places anew, by the slice's samples of `event`. Returns the place for each of its label sets.
 */
uint8_t *targets_update(struct targets *targets, const struct profile *slice, event_id event, int64_t now_ns);
