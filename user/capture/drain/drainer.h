/* Takes from the kernel what it has counted up to now. That needs no table and no name, so a window ends on
 * time however far behind the naming is. Any thread may drain; the drains queue up in order. */
#pragma once

#include "capture/drain/count_maps.h"
#include "capture/drain/sleepers.h"

enum drain_kind {
    DRAIN_COUNTS,   /* only to make room */
    DRAIN_SLEEPERS, /* only to begin or end the timing of those that are off the CPU */
    DRAIN_WINDOW,
    DRAIN_PROFILE,     /* ends a window too, and later ones wait until the profile has been taken */
    DRAIN_LAST_WINDOW, /* nothing is counted afterwards */
};

struct drain {
    enum drain_kind kind;
    int64_t time_ns;
    GArray *tallies;
    struct sleeper_scan *sleepers; /* or NULL */
};

void drain_destroy(struct drain *drain);
DEFINE_AUTO(drain, drain_destroy)

struct drainer {
    GMutex lock;
    const struct programs *programs;
    struct count_maps *count_maps;
    size_t sleeper_bytes;
    GQueue drains;
};

void drainer_init(struct drainer *drainer, const struct programs *programs, struct count_maps *count_maps,
                  size_t sleeper_bytes);
void drainer_clear(struct drainer *drainer);

bool drainer_drain(struct drainer *drainer, enum drain_kind kind, GError **error);
/* Gives the oldest, or NULL. False while another thread is draining. */
bool drainer_try_next(struct drainer *drainer, struct drain **drain);
bool drainer_has_drains(struct drainer *drainer);
