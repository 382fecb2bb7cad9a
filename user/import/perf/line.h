/* The two kinds of line in perf script's text, in any choice of fields:
 *
 *     COMMAND PID[/TID] [CPU] TIME: PERIOD EVENT: PAYLOAD
 *             ADDRESS SYMBOL+OFFSET (MODULE)
 */
#pragma once

#include "import/source/span.h"

/* Absent fields are empty, or negative. */
struct perf_header {
    struct span command;
    struct span ids;
    struct span event;
    struct span payload;
    int64_t time_ns;
    int64_t period;
    bool has_cpu;
    bool is_certain; /* other text is unlikely to look so */
};

struct perf_frame {
    struct span address;
    struct span symbol; /* without its offset */
    struct span module;
};

bool perf_header_parse(struct span line, struct perf_header *header);
bool perf_frame_parse(struct span line, struct perf_frame *frame);

/* Without a call graph, the sampled frame ends the header line. Empty if there is none. */
struct span perf_payload_frame(struct span payload);

struct span perf_symbol_without_offset(struct span symbol);

/* What follows a frame line's address, which is all that its meaning depends on if the symbol is known. Empty
 * if the line does not begin with an address. */
static inline struct span perf_after_address(struct span line)
{
    const char *at = line.text, *end = span_end(line);
    /* perf writes a tab and pads the address to 16 columns. */
    if (line.length > 18 && at[0] == '\t' && at[17] == ' ' && g_ascii_isxdigit(at[16]) &&
        (at[1] == ' ' || g_ascii_isxdigit(at[1])))
        return span_between(at + 17, end);
    const char *address = at = span_trim_start(line).text;
    while (at < end && g_ascii_isxdigit(*at))
        at++;
    return span_between(at > address && at < end && is_blank(*at) ? at : end, end);
}
