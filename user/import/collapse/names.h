/* How stackcollapse-perf.pl cuts lines into fields and spells frames. It differs from import/perf/line.h in
 * odd cases, which a drop-in must keep. */
#pragma once

#include "import/collapse/collapse.h"

struct collapse_header {
    struct substring thread; /* the line up to the end of the IDs */
    struct substring command, pid, tid;
    struct substring event; /* empty if anything follows it, as a tracepoint's payload does */
    int64_t period;
};

bool collapse_parse_header(struct substring line, struct collapse_header *header);
void collapse_append_root(GString *out, const struct collapse_header *header,
                          const struct collapse_options *options);

/* Appends the line's frames, outermost first, each followed by ';'. False if it is no frame line. */
bool collapse_append_frames(GString *out, struct substring line, bool in_java,
                            const struct collapse_options *options);
