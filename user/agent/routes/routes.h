/* What `hearth agent` and `hearth serve` answer. */
#pragma once

#include "agent/http/http.h"
#include "agent/http/work_slots.h"
#include "agent/routes/health.h"
#include "agent/routes/live.h"
#include "agent/routes/metrics.h"
#include "agent/scrape/scrapes.h"
#include "agent/source/source.h"
#include "capture/capture.h"
#include "push/push.h"

/* The parts of the agent that requests use, all of which are safe from any thread. */
struct services {
    const struct agent_settings *settings;
    struct store *store;
    struct capture *capture;
    struct delivery *delivery;
    struct kubernetes *kubernetes; /* may be NULL */
    struct metrics *metrics;
    struct health *health;
    struct live *live;
    struct scrapes *scrapes;
    struct work_slots *work_slots;
};

/* An http_handler whose data is the services. */
struct http_answer routes_answer(void *services, const struct http_request *request);

/* All that the page and the routes that read past profiles need. */
struct page_services {
    struct source source;
    struct work_slots *work_slots;
};

/* An http_handler for only those, whose data is the page_services. */
struct http_answer routes_answer_page(void *services, const struct http_request *request);
