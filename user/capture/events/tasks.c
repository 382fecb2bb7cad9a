/* tasks, which capture/drain/task_watcher.h reads from the targets' memory. */
#include "capture/load/event_source.h"

static const struct source_program programs[] = {{0}};

static const char *last_frame(const struct count_key *key)
{
    return key->detail == TASK_IS_RUNNING ? MARKER_RUNNING : NULL;
}

const struct event_source tasks_source = {
    .programs = programs, .paces_itself = true, .last_frame = last_frame};
