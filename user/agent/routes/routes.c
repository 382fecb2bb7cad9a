#include "agent/routes/routes.h"

#include <string.h>

#include "agent/routes/live_routes.h"
#include "agent/routes/page.h"
#include "agent/routes/query_routes.h"
#include "base/clock.h"

static bool is_liveness_probe(const struct http_request *request)
{
    for (size_t i = 0; i < request->parameter_count; i++) {
        if (strcmp(request->parameters[i].name, "liveness") == 0)
            return true;
    }
    return false;
}

static struct http_answer answer_health(const struct services *services, const struct http_request *request)
{
    struct health_report report = health_check(services->health, clock_monotonic_ns());
    g_autofree char *fault = report.fault;
    bool fails = is_liveness_probe(request) ? report.calls_for_restart : fault != NULL;
    return http_answer_text(fails ? HTTP_UNAVAILABLE : HTTP_OK, "%s", fault ? fault : "ok");
}

static struct http_answer answer_metrics(const struct services *services)
{
    struct metrics_readings readings = {
        .store_bytes = store_size_bytes(services->store),
        .store_mishaps = store_mishaps(services->store),
        .store_merges = store_merges(services->store),
        .memory = capture_memory(services->capture),
        .request_cpu_ns = work_slots_cpu_ns(services->work_slots),
    };
    GString *text = g_string_new(NULL);
    metrics_append(services->metrics, &readings, text);
    scrapes_append_metrics(services->scrapes, text);
    delivery_append_metrics(services->delivery, text);
    kubernetes_append_metrics(services->kubernetes, text);
    return (struct http_answer){HTTP_OK, "text/plain; version=0.0.4; charset=utf-8",
                                .body = g_string_free_to_bytes(text)};
}

static struct http_answer answer_query(const struct page_services *services,
                                       const struct http_request *request)
{
    if (!work_slots_enter(services->work_slots))
        return http_answer_text(HTTP_UNAVAILABLE, "hearth is busy with other queries; try again");
    struct http_answer answer = query_routes_answer(&services->source, request);
    work_slots_leave(services->work_slots);
    return answer;
}

static struct http_answer answer_from_store(const struct services *services,
                                            const struct http_request *request)
{
    struct page_services page = {{&store_source, .location = services->settings->store_directory,
                                  .text_folders = (char **)services->settings->source_folders->pdata},
                                 services->work_slots};
    struct http_answer answer = answer_query(&page, request);
    if (answer.status == HTTP_INTERNAL_ERROR)
        store_suspect_damage(services->store);
    return answer;
}

struct http_answer routes_answer_page(void *services, const struct http_request *request)
{
    struct http_answer answer;
    /* It needs no token, so it must cost the source nothing. */
    if (strcmp(request->path, HTTP_HEALTH_PATH) == 0)
        return http_answer_text(HTTP_OK, "ok");
    if (query_routes_has(request->path))
        return answer_query(services, request);
    if (page_answer(request->path, &answer))
        return answer;
    return http_answer_text(
        HTTP_NOT_FOUND, "there is nothing here; try /, /costs, /explain, /folded, /svg, /pprof or /grafana");
}

struct http_answer routes_answer(void *services, const struct http_request *request)
{
    struct http_answer answer;
    if (strcmp(request->path, HTTP_HEALTH_PATH) == 0)
        return answer_health(services, request);
    if (strcmp(request->path, "/metrics") == 0)
        return answer_metrics(services);
    if (live_routes_has(request->path))
        return live_routes_answer(services, request);
    if (query_routes_has(request->path))
        return answer_from_store(services, request);
    if (page_answer(request->path, &answer))
        return answer;
    return http_answer_text(HTTP_NOT_FOUND,
                            "there is nothing here; try /, /explain, /folded, /svg, /pprof, /grafana, "
                            "/debug/pprof/profile, /targets or /metrics");
}
