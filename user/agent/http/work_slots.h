/* A few places for the threads that answer costly requests: bounds how many work at once, and keeps account
 * of their CPU time. Safe from any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct work_slots;

/* With `gives_way`, a thread that enters keeps a low priority for good. */
struct work_slots *work_slots_create(bool gives_way);
void work_slots_destroy(struct work_slots *slots);

/* False if no place came free in a few seconds. */
bool work_slots_enter(struct work_slots *slots);
void work_slots_leave(struct work_slots *slots);

/* Spent in the slots so far, work under way included. */
int64_t work_slots_cpu_ns(struct work_slots *slots);
