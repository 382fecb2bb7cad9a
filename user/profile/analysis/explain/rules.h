/* The rules. Each adds drafts for one program. `least_load` is its threshold from the table in explain.c: how
 * many threads the cost must amount to, on average. */
#pragma once

#include "profile/analysis/explain/draft.h"

typedef void rule_function(struct inquiry *inquiry, const struct program *program, double least_load);

rule_function rule_hot_function, rule_cpu_limit, rule_busy_neighbour; /* rule_cpu.c */
rule_function rule_lock;                                              /* rule_lock.c */
rule_function rule_disk, rule_faults, rule_slow_peer, rule_sleep;     /* rule_waits.c */
rule_function rule_handoff;                                           /* rule_handoff.c */
rule_function rule_collector, rule_allocation;                        /* rule_memory.c */
rule_function rule_leak;                                              /* rule_leak.c */

/* Whether a site of ACTIVITY_SOCKET or ACTIVITY_PARKED waits for a reply, and not for the next request. */
bool site_awaits_peer(const struct survey *survey, const struct site *site);
/* A thread that waits once, from the start to the end, has nothing to do. */
bool site_is_repeated(const struct site *site);

/* Puts each cause before its symptoms, drops those that add nothing, and sorts the drafts. */
void rank_drafts(struct inquiry *inquiry);
