/* The JDK tells of one stop of the world in up to four events, which may lie in different chunks, and of
 * which a recording may have any few. This gathers them, and makes `pause` of them at the end. */
#pragma once

#include "profile/model/profile.h"

enum jfr_pause_part {
    JFR_COLLECTOR_PAUSE, /* its name is the kind, and its ID the collection's */
    JFR_COLLECTION,      /* its name is the cause */
    JFR_OPERATION,       /* one at a safepoint: its name is the kind, and its ID the safepoint's */
    JFR_SAFEPOINT_BEGIN, /* the time to reach that safepoint */
};

struct jfr_pause_event {
    enum jfr_pause_part part;
    uint64_t id;
    int64_t start_ns, duration_ns;
    string_id name;
    window_id window;
};

struct jfr_pauses;

struct jfr_pauses *jfr_pauses_create(void);
void jfr_pauses_destroy(struct jfr_pauses *pauses);
DEFINE_AUTO(jfr_pauses, jfr_pauses_destroy)

void jfr_pauses_note(struct jfr_pauses *pauses, const struct jfr_pause_event *event);
/* Adds the event only if there was a pause. */
void jfr_pauses_finish(struct jfr_pauses *pauses, struct profile *profile);
