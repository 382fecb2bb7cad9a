/* What a bundle holds of the target's processes: thread dumps, perf maps, build IDs and core dumps. Some of
 * it must be taken while they live, so it is gathered during the recording and written afterwards. */
#pragma once

#include "capture/capture.h"
#include "support/archive.h"

struct evidence;

/* A launched command must be held already. */
struct evidence *evidence_create(const struct capture_target *target);
void evidence_destroy(struct evidence *evidence);

/* Call first while a launched command is held, and then from time to time. A launched JVM may exit at any
 * moment, so it gets a first thread dump here. */
void evidence_look(struct evidence *evidence);
/* Call when the recording has ended: dumps the threads of every JVM that can be asked safely. */
void evidence_conclude(struct evidence *evidence);

/* OpenJ9's full thread names are known only from its javacores. Takes the profile, and gives it or a copy. */
struct profile *evidence_name_threads(const struct evidence *evidence, struct profile *profile);

/* Pauses each live process for a core dump, which passes through a private directory within `scratch`. */
void evidence_add_cores(struct evidence *evidence, struct bundle_archive *archive, const char *scratch);
void evidence_add(struct evidence *evidence, struct bundle_archive *archive, const struct profile *profile);
