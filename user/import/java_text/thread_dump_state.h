/* What the readers of HotSpot's and of javacores' lines share. One log may hold both kinds. */
#pragma once

#include "import/samples/frame_list.h"
#include "import/samples/memo.h"
#include "import/source/source.h"

struct dump {
    struct source *source;
    struct profile *profile;
    GHashTable *names;
    event_id event;
    struct memo *known_frames;
    bool in_report; /* a part that follows the threads: deadlocks, which repeat stacks, or the heap */
    bool in_javacore;
    uint64_t current_thread; /* which a javacore may list a second time */
    bool next_is_current;

    /* The thread in hand. */
    bool is_open, after_blank, frames_are_bare;
    size_t prefix_length; /* of what a log puts before each line */
    string_id name, tid, state;
    struct frame_list *stack;
    size_t carrier_depth; /* frames that were listed before those of a mounted virtual thread */
};

bool dump_split_header(struct substring line, struct substring *name, struct substring *fields);
void dump_begin_thread(struct dump *dump, struct substring name);
/* Decimal, or hexadecimal after 0x. */
void dump_read_tid(struct dump *dump, struct substring text);
bool dump_read_frame(struct dump *dump, struct substring text, bool *understood, GError **error);
void dump_end_thread(struct dump *dump);
/* The outer frames of the stack in hand are missing, or cannot be told from other text. */
bool dump_end_thread_early(struct dump *dump, const char *marker, GError **error);

bool hotspot_dump_matches(struct substring line);
bool hotspot_dump_read_line(struct dump *dump, struct substring whole, GError **error);

bool javacore_is_tag(struct substring word);
bool javacore_read_line(struct dump *dump, struct substring tag, struct substring rest, GError **error);
