/* Full thread names from thread dumps, for inputs that have only thread IDs or the kernel's 15 characters. */
#pragma once

#include "import/source/source.h"
#include "profile/model/profile.h"

struct thread_names;

struct thread_names *thread_names_create(void);
void thread_names_destroy(struct thread_names *names);
DEFINE_AUTO(thread_names, thread_names_destroy)

/* Adds every thread of the thread dumps or javacores in the source, those without a Java stack too. Of two
 * names for one ID the later wins. */
bool thread_names_read(struct thread_names *names, struct source *source, GError **error);

/* A copy of the profile in which samples with a known LABEL_TID have that LABEL_THREAD. */
struct profile *thread_names_apply(const struct thread_names *names, const struct profile *profile,
                                   size_t *named_samples);
