/* The agent: cuts what capture counts into windows and stores them, within its ceiling, while it serves and
 * pushes them.
 *
 *     agent_create -> agent_start -> (wait for agent_deadline_ns or agent_fd -> agent_step)* -> agent_stop
 */
#pragma once

#include "agent/settings.h"
#include "capture/capture.h"

struct agent;

/* Takes the store and the port, and loads the BPF programs. The settings must outlive the agent. */
struct agent *agent_create(const struct agent_settings *settings, const struct capture_target *target,
                           GError **error);
void agent_destroy(struct agent *agent);
DEFINE_AUTO(agent, agent_destroy)

const struct capture *agent_capture(const struct agent *agent);
/* Where it listens, or NULL. */
const char *agent_url(const struct agent *agent);

bool agent_start(struct agent *agent, GError **error);

/* On the monotonic clock. Ask again after each step. */
int64_t agent_deadline_ns(struct agent *agent);
int agent_fd(const struct agent *agent);
/* Does whatever is due. */
bool agent_step(struct agent *agent, GError **error);

/* Ends the open window and stores it. */
bool agent_stop(struct agent *agent, GError **error);
