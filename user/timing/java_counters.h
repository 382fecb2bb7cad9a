/* Reads what the Java agent has counted. The JVM's user can write the file, so nothing in it is trusted.
 *
 * It is made of little-endian words of 8 bytes. The header is: magic, state, bytes used, PID, calls lost.
 * Each record then begins with its kind (and in the high half, its length in words) and its subject:
 *
 *     kind        subject          the rest
 *     METHOD                       "class.method(parameters)"
 *     PATH        METHOD's offset  the parent's offset or 0, then struct path_counts
 *     OCTAVE      PATH's offset    the octave's number, then DURATION_STEPS counts
 *     SLOW        METHOD's offset  the duration or 0, the monotonic start, the thread's number, its name
 *     NAMESPACE   an inode         nothing. It is the PID namespace of those numbers; -1 is a virtual thread.
 *     MATCHED     a name's number
 *     CANDIDATE                    "class.method" or "class.", to suggest
 *     NOTICE, FAILURE              a message
 */
#pragma once

#include "profile/model/profile.h"
#include "timing/thread_ids.h"

enum java_agent_state {
    JAVA_AGENT_STARTING,
    JAVA_AGENT_RUNNING,
    JAVA_AGENT_RESTORED,
    JAVA_AGENT_FAILED,
};

/* Reads the header alone. The PID is the JVM's own view of it. */
enum java_agent_state java_counters_state(int fd, int64_t *pid);
/* All that is in use, or NULL. */
GBytes *java_counters_read(int fd);

/* Marks the names that are matched, and offers candidates to the others. Fails if the agent did. */
bool java_counters_check(GBytes *counters, GPtrArray *names, GError **error);

/* A path takes 72 bytes of the file and up to 32 KiB as a stack, so the file's size is no bound. */
#define JAVA_FIGURES_BYTES ((size_t)256 << 20)

/* Adds the figures to the profile, and passes the agent's notices on. Takes about what that costs in memory
 * from `room_bytes`, and says what it leaves out for want of it. */
void java_counters_add(GBytes *counters, struct profile *profile, label_set_id labels,
                       const struct thread_ids *threads, size_t *room_bytes);

/* As timing_slow_stretches. */
void java_counters_list_slow_stretches(GBytes *counters, pid_t pid, const struct thread_ids *threads,
                                       GArray *stretches);
