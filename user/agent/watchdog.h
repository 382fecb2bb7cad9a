/* Tells a service manager the agent's health by sd_notify's protocol, and keeps its watchdog from firing
 * unless a restart may help. */
#pragma once

#include "agent/routes/health.h"

struct watchdog;

/* NULL when the environment asks for none. The health must outlive it. */
struct watchdog *watchdog_start(struct health *health);
void watchdog_stop(struct watchdog *watchdog);
