/* Takes from the kernel what it has counted up to now. That needs no table and no name, so a window ends on
 * time however far behind the naming is. Any thread may cut; the cuts queue up in order. */
#pragma once

#include "capture/drain/count_maps.h"
#include "capture/drain/sleepers.h"

enum cut_kind {
    CUT_COUNTS,   /* only to make room */
    CUT_SLEEPERS, /* only to begin timing those that are off the CPU */
    CUT_WINDOW,
    CUT_LAST_WINDOW, /* nothing is counted afterwards */
};

struct cut {
    enum cut_kind kind;
    int64_t time_ns;
    GArray *tallies;
    struct sleeper_scan *sleepers; /* or NULL */
};

void cut_destroy(struct cut *cut);
DEFINE_AUTO(cut, cut_destroy)

struct cutter {
    GMutex lock;
    const struct programs *programs;
    struct count_maps *count_maps;
    GQueue cuts;
};

void cutter_init(struct cutter *cutter, const struct programs *programs, struct count_maps *count_maps);
void cutter_clear(struct cutter *cutter);

bool cutter_cut(struct cutter *cutter, enum cut_kind kind, GError **error);
/* The oldest, or NULL. */
struct cut *cutter_next(struct cutter *cutter);
bool cutter_has_cuts(struct cutter *cutter);
