/* What each sample says that a thread was doing. */
#pragma once

#include "profile/analysis/explain/survey.h"

struct reading {
    enum activity activity; /* ACTIVITIES if it only adds to its actor's time */
    double amount;
    bool is_actors_time;
    bool is_on_cpu;
    bool is_of_goroutine;
};

struct sample_reader;

struct sample_reader *sample_reader_create(const struct profile *profile, struct places *places);
void sample_reader_destroy(struct sample_reader *reader);
DEFINE_AUTO(sample_reader, sample_reader_destroy)

bool sample_reader_has_cpu_time(const struct sample_reader *reader);
/* Whether the rules have any use for the event. */
bool sample_reader_reads(const struct sample_reader *reader, event_id event);
/* False if the sample is of no use to the rules. */
bool sample_read(struct sample_reader *reader, const struct sample *sample, struct reading *reading);
