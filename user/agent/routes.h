/* What the agent serves. */
#pragma once

#include "agent/http.h"
#include "agent/live.h"
#include "agent/metrics.h"
#include "agent/push/push.h"
#include "agent/work_slots.h"
#include "capture/capture.h"

/* The parts of the agent that requests use, all of which are safe from any thread. */
struct services {
    const struct agent_settings *settings;
    struct store *store;
    struct capture *capture;
    struct delivery *delivery;
    struct metrics *metrics;
    struct live *live;
    struct work_slots *work_slots;
};

/* An http_handler whose data is the services. */
struct http_answer routes_answer(void *services, const struct http_request *request);
