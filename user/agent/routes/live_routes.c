#include "agent/routes/live_routes.h"

#include <jansson.h>
#include <netdb.h>
#include <string.h>

#include "agent/scrape/restart.h"
#include "agent/scrape/shortening.h"
#include "base/units.h"
#include "export/pprof.h"
#include "profile/views/filter.h"
#include "push/http_sink.h"

#define PROFILE_PATH "/debug/pprof/profile"
#define TARGETS_PATH "/targets"

#define USUAL_LIVE_NS (30 * NS_PER_S)
#define SHORTEST_LIVE_NS (100 * NS_PER_MS)
#define LONGEST_LIVE_NS (300 * NS_PER_S)

#define SCRAPER_NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.-"
#define LONGEST_SCRAPER_NAME 100
/* Alloy adds job, instance, and its scope's name and version. */
#define SCRAPERS_OWN_LABELS 4
/* Pyroscope never takes more than 2 MiB at once, and that much only when nobody else is sending. */
#define SCRAPE_MAX_BYTES (3 << 19)

/* Scrapers add parameters of their own, so those that are not known are ignored. */
static const char *parameter(const struct http_request *request, const char *name)
{
    const char *value = NULL;
    for (size_t i = 0; i < request->parameter_count; i++) {
        if (strcmp(request->parameters[i].name, name) == 0)
            value = request->parameters[i].value;
    }
    return value;
}

static bool is_set(const struct http_request *request, const char *name)
{
    const char *value = parameter(request, name);
    return value && !g_str_equal(value, "0") && !g_str_equal(value, "false");
}

static struct http_answer answer_profile(const struct profile *profile)
{
    /* Go's own CPU profiles show time first. */
    struct pprof_options options = {"cpu", .has_default_measure = true, .default_measure = MEASURE_TIME};
    return (struct http_answer){HTTP_OK, "application/octet-stream", pprof_encode(profile, &options),
                                .file_name = "profile.pb.gz"};
}

static struct http_answer answer_filtered(const struct services *services, const struct http_request *request,
                                          int64_t duration_ns, struct filter *filter)
{
    g_autoptr(GError) error = NULL;
    for (size_t i = 0; i < request->parameter_count; i++) {
        if (strcmp(request->parameters[i].name, "where") == 0 &&
            !filter_add_where(filter, request->parameters[i].value, &error))
            return http_answer_text(HTTP_BAD_REQUEST, "%s", error->message);
    }
    AUTO(profile) profile = live_record(services->live, duration_ns, request->client_fd, &error);
    if (!profile)
        return http_answer_text(HTTP_UNAVAILABLE, "%s", error->message);
    AUTO(profile) kept = filter->where ? filter_apply(filter, profile, &(struct naming){0}) : NULL;
    return answer_profile(kept ? kept : profile);
}

static struct http_answer answer_next_seconds(const struct services *services,
                                              const struct http_request *request)
{
    int64_t duration_ns = USUAL_LIVE_NS;
    const char *seconds = parameter(request, "seconds");
    if (seconds && (!parse_duration(seconds, &duration_ns, NULL) || duration_ns < SHORTEST_LIVE_NS ||
                    duration_ns > LONGEST_LIVE_NS))
        return http_answer_text(HTTP_BAD_REQUEST, "seconds must be a number from 0.1 to 300");
    struct filter filter = {0};
    struct http_answer answer = answer_filtered(services, request, duration_ns, &filter);
    filter_clear(&filter);
    return answer;
}

/* One that gives no name is known by its address and its User-Agent. No name holds a space. */
static char *identify_scraper(const struct http_request *request)
{
    if (parameter(request, "scraper"))
        return g_strdup(parameter(request, "scraper"));
    struct sockaddr_storage peer;
    socklen_t size = sizeof(peer);
    char address[NI_MAXHOST] = "";
    if (getpeername(request->client_fd, (struct sockaddr *)&peer, &size) == 0)
        getnameinfo((struct sockaddr *)&peer, size, address, sizeof(address), NULL, 0, NI_NUMERICHOST);
    return g_strdup_printf("%s %s", address, request->user_agent ? request->user_agent : "");
}

static struct http_answer answer_taken(const struct services *services, const struct profile *taken,
                                       bool is_whole, int64_t *shortened_count)
{
    AUTO(profile)
    fitted = pyroscope_fit_scraped(taken, SCRAPERS_OWN_LABELS + services->settings->labels->len);
    struct answer_limits limits = {PROFILE_MAX_SAMPLES, SCRAPE_MAX_BYTES};
    AUTO(profile) shortened = is_whole ? NULL : shorten_to_fit(fitted, limits, shortened_count);
    return answer_profile(shortened ? shortened : fitted);
}

static struct http_answer answer_scrape(const struct services *services, const struct http_request *request)
{
    if (parameter(request, "where"))
        return http_answer_text(HTTP_BAD_REQUEST, "give either target or where");
    /* What is taken for an answer that nobody reads would be lost. */
    if (request->is_head)
        return (struct http_answer){HTTP_OK, "application/octet-stream", .body = g_bytes_new(NULL, 0)};
    g_autofree char *scraper = identify_scraper(request);
    const char *service = parameter(request, "target");
    const char *namespace = parameter(request, "namespace") ? parameter(request, "namespace") : "";
    g_autoptr(GError) error = NULL;
    AUTO(profile)
    taken = scrapes_take(services->scrapes, scraper, service, namespace, clock_monotonic_ns(), &error);
    if (!taken)
        return http_answer_text(HTTP_UNAVAILABLE, "%s", error->message);
    scrapes_save_new_scrapers(services->scrapes);
    int64_t shortened_count = 0;
    struct http_answer answer = answer_taken(services, taken, is_set(request, "whole"), &shortened_count);
    /* As late as can be: the scraper may have run out of time, or the agent may be stopping. */
    if (http_has_hung_up(request->client_fd)) {
        g_bytes_unref(answer.body);
        scrapes_give_back(services->scrapes, scraper, service, namespace, taken, clock_monotonic_ns());
        return http_answer_text(HTTP_UNAVAILABLE, "the client has hung up");
    }
    scrapes_note_shortened(services->scrapes, service, shortened_count);
    return answer;
}

struct listing {
    const char *address;
    json_t *shared_labels;
    json_t *groups;
};

static void set_label(json_t *labels, const char *key, const char *value)
{
    g_autofree char *valid = value && *value ? g_utf8_make_valid(value, -1) : NULL;
    if (valid)
        json_object_set_new(labels, key, json_string(valid));
}

static void list_target(const struct scrape_target *target, void *data)
{
    const struct listing *listing = data;
    json_t *labels = json_copy(listing->shared_labels);
    set_label(labels, "service_name", target->service);
    set_label(labels, "namespace", target->namespace);
    set_label(labels, "__param_target", target->service);
    set_label(labels, "__param_namespace", target->namespace);
    json_array_append_new(listing->groups,
                          json_pack("{s[s]so}", "targets", listing->address, "labels", labels));
}

/* A name has only letters, digits and `_`, and one that begins with `__` would steer the scraper. */
static json_t *describe_agent(const struct agent_settings *settings)
{
    json_t *labels = json_object();
    for (guint i = 0; i < settings->labels->len; i++) {
        const char *label = settings->labels->pdata[i], *equals = strchr(label, '=');
        g_autofree char *key =
            g_strdup_printf("%s%.*s", label[0] == '_' ? "x" : "", (int)(equals - label), label);
        set_label(labels, g_strcanon(key, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_'), equals + 1);
    }
    set_label(labels, "__scheme__", settings->tls_key_file ? "https" : NULL);
    return labels;
}

/* Prometheus's HTTP service discovery. The scraper reaches the targets by the name that it used for this. */
static struct http_answer answer_targets(const struct services *services, const struct http_request *request)
{
    const char *scraper = parameter(request, "scraper");
    g_autoptr(GError) error = NULL;
    if (scraper && !scrapes_expect(services->scrapes, scraper, clock_monotonic_ns(), &error))
        return http_answer_text(HTTP_UNAVAILABLE, "%s", error->message);
    scrapes_save_new_scrapers(services->scrapes);
    struct listing listing = {request->host, describe_agent(services->settings), json_array()};
    set_label(listing.shared_labels, "__param_scraper", scraper);
    set_label(listing.shared_labels, "__param_whole", is_set(request, "whole") ? "1" : NULL);
    scrapes_visit_targets(services->scrapes, list_target, &listing);
    char *text = json_dumps(listing.groups, JSON_COMPACT);
    json_decref(listing.groups);
    json_decref(listing.shared_labels);
    return (struct http_answer){HTTP_OK, "application/json", .body = g_bytes_new_take(text, strlen(text))};
}

bool live_routes_has(const char *path)
{
    return strcmp(path, PROFILE_PATH) == 0 || strcmp(path, TARGETS_PATH) == 0;
}

struct http_answer live_routes_answer(const struct services *services, const struct http_request *request)
{
    const char *scraper = parameter(request, "scraper");
    if (scraper && (!*scraper || strlen(scraper) > LONGEST_SCRAPER_NAME ||
                    scraper[strspn(scraper, SCRAPER_NAME_CHARACTERS)]))
        return http_answer_text(HTTP_BAD_REQUEST, "a scraper's name is up to %d letters, digits and _.-",
                                LONGEST_SCRAPER_NAME);
    if (!g_strv_contains(capture_events(services->capture), "cpu"))
        return http_answer_text(HTTP_NOT_FOUND, "the agent does not record the event cpu");
    if (strcmp(request->path, TARGETS_PATH) == 0)
        return answer_targets(services, request);
    return parameter(request, "target") ? answer_scrape(services, request)
                                        : answer_next_seconds(services, request);
}
