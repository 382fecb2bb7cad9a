#include "agent/agent.h"

#include <string.h>
#include <sys/utsname.h>

#include "agent/cpu_limit.h"
#include "agent/routes/routes.h"
#include "agent/scrape/restart.h"
#include "agent/slice.h"
#include "agent/watchdog.h"
#include "agent/writer.h"
#include "base/clock.h"
#include "base/notice.h"

/* How often a window is checked for having outgrown its memory, and so how short it can become. */
#define MEMORY_CHECK_NS NS_PER_S

struct agent {
    const struct agent_settings *settings;
    struct services services;
    struct http_server *server;
    struct writer *writer;
    struct time_slices *time_slices;
    struct watchdog *watchdog;
    struct cpu_limit *cpu_limit;

    struct calendar calendar;
    struct profile *window; /* the slices of the open window so far */
    int64_t window_start_ns;
    int64_t window_end_ns;
    int64_t memory_check_ns; /* when that is next due */
    bool ends_early;
    size_t window_bytes; /* as its pool has been charged */
};

/* An event that the user did not ask for is no reason not to start. */
static char **default_events(void)
{
    g_autoptr(GStrvBuilder) events = g_strv_builder_new();
    AUTO(machine) machine = NULL;
    size_t count;
    const struct event_kind *kinds = event_kinds(&count);
    for (const struct event_kind *kind = kinds; kind < kinds + count; kind++) {
        g_autoptr(GError) cause = NULL;
        if (!(kind->traits & EVENT_IN_AGENT))
            continue;
        if (capture_check_event(&machine, kind->event.name, &cause))
            g_strv_builder_add(events, kind->event.name);
        else if (!(kind->traits & EVENT_IS_COUNTER))
            notice("not recording %s: %s", kind->event.name, cause->message);
    }
    return g_strv_builder_end(events);
}

static struct capture *create_capture(const struct agent_settings *settings, struct kubernetes *kubernetes,
                                      const struct capture_target *target, GError **error)
{
    g_auto(GStrv) events = settings->events ? g_strdupv(settings->events) : default_events();
    struct capture_options options = {
        .target = *target,
        .events = (const char *const *)events,
        .frequency_hz = settings->frequency_hz,
        .continuous = true,
        .max_memory_bytes = settings->max_memory_bytes,
        .java_perf_map = settings->java_perf_map,
        .labels_services = true,
        .pods = kubernetes_labeller(kubernetes),
    };
    return capture_create(&options, error);
}

static bool check_chosen_events(const struct agent_settings *settings, GError **error)
{
    struct capture_options options = {.events = (const char *const *)settings->events,
                                      .frequency_hz = settings->frequency_hz};
    return !settings->events || capture_check_options(&options, error);
}

static struct delivery *start_delivery(const struct agent_settings *settings, struct store *store,
                                       GError **error)
{
    struct delivery_settings delivery = {
        .store = store,
        .pushes = (char *const *)settings->pushes->pdata,
        .export_directory = settings->export_directory,
        .export_retention_ns = settings->export_retention_ns,
        .export_max_bytes = settings->export_max_bytes,
        .export_layout = {settings->export_lead_keys, settings->export_split_keys},
    };
    return delivery_start(&delivery, error);
}

/* In an order that refuses a mistake before anything slow or lasting is done. */
static bool set_up(struct agent *agent, const struct capture_target *target, GError **error)
{
    const struct agent_settings *settings = agent->settings;
    struct services *services = &agent->services;
    if (!check_chosen_events(settings, error) || !http_server_create(settings, &agent->server, error) ||
        !kubernetes_start(&settings->kubernetes, settings->interval_ns, &services->kubernetes, error) ||
        !capture_check_machine(error))
        return false;
    services->health = health_create(settings->interval_ns);
    agent->watchdog = watchdog_start(services->health);
    services->store = store_open(settings->store_directory, &settings->limits, error);
    if (!services->store)
        return false;
    /* Not before: converting a large store may take any time. */
    health_note_loading(services->health, clock_monotonic_ns());
    services->capture = create_capture(settings, services->kubernetes, target, error);
    if (!services->capture)
        return false;
    services->live = live_create(settings->labels, error);
    if (!services->live)
        return false;
    services->scrapes = scrapes_create(settings->labels, MOST_WAITING_BYTES, clock_monotonic_ns());
    if (agent->server)
        scrapes_restore(services->scrapes, settings->store_directory);
    services->work_slots = work_slots_create(true);
    services->metrics = metrics_create(settings, capture_events(services->capture));
    services->delivery = start_delivery(settings, services->store, error);
    return services->delivery != NULL;
}

struct agent *agent_create(const struct agent_settings *settings, const struct capture_target *target,
                           GError **error)
{
    AUTO(agent) agent = g_new0(struct agent, 1);
    agent->settings = agent->services.settings = settings;
    return set_up(agent, target, error) ? g_steal_pointer(&agent) : NULL;
}

void agent_destroy(struct agent *agent)
{
    if (!agent)
        return;
    struct services *services = &agent->services;
    if (services->live)
        live_close(services->live);
    http_server_destroy(agent->server);
    if (services->scrapes)
        scrapes_save(services->scrapes);
    writer_stop(agent->writer, NULL);
    cpu_limit_destroy(agent->cpu_limit);
    time_slices_destroy(agent->time_slices);
    capture_destroy(services->capture);
    kubernetes_stop(services->kubernetes);
    if (services->delivery)
        delivery_stop(services->delivery);
    store_close(services->store);
    watchdog_stop(agent->watchdog);
    health_destroy(services->health);
    metrics_destroy(services->metrics);
    work_slots_destroy(services->work_slots);
    live_destroy(services->live);
    scrapes_destroy(services->scrapes);
    profile_destroy(agent->window);
    g_free(agent);
}

const struct capture *agent_capture(const struct agent *agent)
{
    return agent->services.capture;
}

const char *agent_url(const struct agent *agent)
{
    return agent->server ? http_server_url(agent->server) : NULL;
}

static void describe_machine(struct profile *window, const GPtrArray *labels)
{
    for (guint i = 0; i < labels->len; i++) {
        if (g_str_has_prefix(labels->pdata[i], LABEL_HOST "="))
            profile_set_fact(window, "host", strchr(labels->pdata[i], '=') + 1);
    }
    struct utsname system;
    if (uname(&system) == 0)
        profile_set_fact(window, "kernel", system.release);
    profile_set_fact(window, "version", HEARTH_VERSION);
}

static struct memory_pool *window_pool(const struct agent *agent)
{
    return &capture_memory(agent->services.capture)->pools[MEMORY_WINDOW];
}

/* The store encodes it too. */
static void charge_window(struct agent *agent)
{
    memory_pool_recharge(window_pool(agent), &agent->window_bytes, 2 * profile_memory_bytes(agent->window));
}

/* A window that ends early loses nothing. */
static void end_window_if_crowded(struct agent *agent, int64_t now_ns)
{
    if (now_ns < agent->memory_check_ns)
        return;
    agent->memory_check_ns = now_ns + MEMORY_CHECK_NS;
    agent->ends_early |= memory_pool_is_crowded(window_pool(agent));
}

/* Windows end on round times, so that those of different hosts line up, and none straddles a sum's period. */
static void open_window(struct agent *agent, int64_t now_ns)
{
    int64_t interval_ns = agent->settings->interval_ns;
    int64_t left_ns =
        interval_ns - calendar_window(&agent->calendar, now_ns, now_ns).start_unix_ns % interval_ns;
    agent->window_start_ns = now_ns;
    agent->window_end_ns = now_ns + left_ns + (left_ns < interval_ns / 10 ? interval_ns : 0);
    time_slices_begin_window(agent->time_slices, now_ns, agent->window_end_ns);
    agent->window = profile_create();
    describe_machine(agent->window, agent->settings->labels);
    agent->memory_check_ns = now_ns + MEMORY_CHECK_NS;
    agent->ends_early = false;
    charge_window(agent);
}

static struct profile *close_window(struct agent *agent, int64_t now_ns)
{
    profile_add_window(agent->window, calendar_window(&agent->calendar, agent->window_start_ns, now_ns));
    time_slices_scale(agent->time_slices, agent->window);
    health_note_window(agent->services.health, now_ns);
    metrics_note_window(agent->services.metrics, agent->window);
    return g_steal_pointer(&agent->window);
}

bool agent_start(struct agent *agent, GError **error)
{
    struct services *services = &agent->services;
    if (!capture_start(services->capture, error))
        return false;
    struct switchboard *switchboard = capture_switchboard(services->capture);
    agent->time_slices = time_slices_create(switchboard);
    agent->cpu_limit = cpu_limit_create(agent->settings, switchboard, agent->time_slices, services->metrics);
    open_window(agent, clock_monotonic_ns());
    health_note_window(services->health, agent->window_start_ns);
    agent->writer = writer_start(services->store, services->kubernetes, services->metrics, services->health,
                                 &capture_memory(services->capture)->pools[MEMORY_UNSTORED]);
    return !agent->server || http_server_start(agent->server, routes_answer, services, error);
}

/* When requests next want a slice to be cut. */
static int64_t cut_deadline_ns(const struct services *services)
{
    int64_t live_ns = live_deadline_ns(services->live), scrapes_ns = scrapes_deadline_ns(services->scrapes);
    return MIN(live_ns, scrapes_ns);
}

int64_t agent_deadline_ns(struct agent *agent)
{
    int64_t live_ns = cut_deadline_ns(&agent->services),
            cpu_limit_ns = cpu_limit_deadline_ns(agent->cpu_limit);
    int64_t window_ns = time_slices_let_window_end(agent->time_slices) ? agent->window_end_ns : INT64_MAX;
    window_ns = MIN(window_ns, agent->memory_check_ns);
    return MIN(MIN(window_ns, time_slices_deadline_ns(agent->time_slices)), MIN(live_ns, cpu_limit_ns));
}

int agent_fd(const struct agent *agent)
{
    return live_fd(agent->services.live);
}

static bool cut_slice(struct agent *agent, int64_t now_ns, bool ends_window, const char *const *skipped,
                      GError **error)
{
    AUTO(profile) slice = capture_take(agent->services.capture, error);
    if (!slice)
        return false;
    struct slice_options options = {
        .skipped = skipped, .labels = agent->settings->labels, .omits_levels = !ends_window};
    slice_add(agent->window, slice, &options);
    charge_window(agent);
    live_add_slice(agent->services.live, slice, now_ns);
    if (agent->server)
        scrapes_add_slice(agent->services.scrapes, slice, now_ns);
    return true;
}

bool agent_step(struct agent *agent, GError **error)
{
    bool restraint_changes = cpu_limit_tick(agent->cpu_limit, clock_monotonic_ns(), agent->window_end_ns);
    time_slices_tick(agent->time_slices);
    int64_t now_ns = clock_monotonic_ns();
    end_window_if_crowded(agent, now_ns);
    bool window_ends = (restraint_changes || agent->ends_early || now_ns >= agent->window_end_ns) &&
                       time_slices_let_window_end(agent->time_slices);
    if (window_ends)
        time_slices_end_window(agent->time_slices);
    if ((window_ends || now_ns >= cut_deadline_ns(&agent->services)) &&
        !cut_slice(agent, now_ns, window_ends, NULL, error))
        return false;
    if (window_ends) {
        struct profile *window = close_window(agent, now_ns);
        cpu_limit_apply(agent->cpu_limit, window);
        writer_add(agent->writer, window);
        open_window(agent, now_ns);
    }
    return true;
}

bool agent_stop(struct agent *agent, GError **error)
{
    int64_t now_ns = clock_monotonic_ns();
    g_auto(GStrv) missing = time_slices_missing_events(agent->time_slices);
    time_slices_end_window(agent->time_slices);
    if (!capture_stop(agent->services.capture, error) ||
        !cut_slice(agent, now_ns, true, (const char *const *)missing, error))
        return false;
    writer_add(agent->writer, close_window(agent, now_ns));
    return writer_stop(g_steal_pointer(&agent->writer), error);
}
