/* Recognises threads that wait for work, as opposed to threads that are kept from it. */
#pragma once

#include "profile/model/profile.h"

struct idle_judge;

/* The profile must outlive the judge, and gain no frames meanwhile. */
struct idle_judge *idle_judge_create(const struct profile *profile);
void idle_judge_destroy(struct idle_judge *judge);
DEFINE_AUTO(idle_judge, idle_judge_destroy)

/* Looks only at the sleeper, not at a waker's frames. */
bool idle_judge_stack(const struct idle_judge *judge, stack_id stack);
