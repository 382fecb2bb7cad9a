/* The two kinds of line in perf script's text, in any choice of fields:
 *
 *     COMMAND PID[/TID] [CPU] TIME: PERIOD EVENT: PAYLOAD
 *             ADDRESS SYMBOL+OFFSET (MODULE)
 */
#pragma once

#include "import/source/substring.h"

/* Absent fields are empty, or negative. */
struct perf_header {
    struct substring command;
    struct substring ids;
    struct substring event;
    struct substring payload;
    int64_t time_ns;
    int64_t period;
    bool has_cpu;
    bool is_certain; /* other text is unlikely to look so */
};

struct perf_frame {
    struct substring address;
    struct substring symbol; /* without its offset */
    struct substring module;
};

bool perf_header_parse(struct substring line, struct perf_header *header);
bool perf_frame_parse(struct substring line, struct perf_frame *frame);

/* Without a call graph, the sampled frame ends the header line. Empty if there is none. */
struct substring perf_payload_frame(struct substring payload);

struct substring perf_symbol_without_offset(struct substring symbol);

/* What follows a frame line's address, which is all that its meaning depends on if the symbol is known. Empty
 * if the line does not begin with an address. */
static inline struct substring perf_after_address(struct substring line)
{
    const char *at = line.text, *end = substring_end(line);
    /* perf writes a tab and pads the address to 16 columns. */
    if (line.length > 18 && at[0] == '\t' && at[17] == ' ' && g_ascii_isxdigit(at[16]) &&
        (at[1] == ' ' || g_ascii_isxdigit(at[1])))
        return substring_between(at + 17, end);
    const char *address = at = substring_trim_start(line).text;
    while (at < end && g_ascii_isxdigit(*at))
        at++;
    return substring_between(at > address && at < end && is_blank(*at) ? at : end, end);
}
