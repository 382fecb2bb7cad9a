/* Pushes the windows of an invented fleet through hearth's own ClickHouse sink, for bench_fleet.py, and
 * prints how many samples they held.
 *
 *     fleet_replay URL FIRST_HOST HOSTS START_UNIX_S MINUTES [REGRESSION_UNIX_S [HOST_STEP]]
 *
 * The fleet has 50 services of 2,000 stacks each, 20 to 60 frames deep, out of 20,000 frames. A host runs one
 * service on ten threads. Each minute it sees 500 of the stacks, some far more often than others. Each host
 * sends all its minutes in one push, on a new connection and with nothing remembered.
 *
 * From the time of the regression, the first ten hosts of service-7 run its version 2, which also spends a
 * quarter as much again in one new function. With a step of 50, all the hosts are of one service. */
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "push/sink.h"

enum {
    SERVICES = 50,
    SERVICE_STACKS = 2000,
    WINDOW_STACKS = 500,
    FRAMES = 20000,
    THREADS = 10,
    MIN_DEPTH = 20,
    MAX_DEPTH = 60,
    HZ = 19,
    REGRESSED_SERVICE = 7,
    REGRESSED_HOSTS = 10,
};

static uint64_t mix(uint64_t x)
{
    x = (x + 1) * UINT64_C(0x9e3779b97f4a7c15);
    x = (x ^ x >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return x ^ x >> 32;
}

struct host {
    struct profile *profile;
    unsigned service;
    frame_id frames[FRAMES]; /* plus one; 0 until it is needed */
    stack_id stacks[SERVICE_STACKS];
    label_set_id threads[THREADS];
};

static frame_id frame_of(struct host *host, unsigned number)
{
    if (!host->frames[number]) {
        g_autofree char *name =
            g_strdup_printf("com.example.module%u.Handler%u.process%u", number / 500, number / 10, number);
        struct frame frame = {
            .name = profile_intern(host->profile, name), .line = 1 + number % 400, .kind = FRAME_COMPILED};
        host->frames[number] = profile_add_frame(host->profile, &frame) + 1;
    }
    return host->frames[number] - 1;
}

/* A service's stacks form a tree: they share their first frames, and differ at the latest in the last. */
static stack_id stack_of(struct host *host, unsigned number)
{
    if (host->stacks[number])
        return host->stacks[number];
    frame_id frames[MAX_DEPTH];
    size_t depth = MIN_DEPTH + mix(number) % (MAX_DEPTH - MIN_DEPTH + 1);
    for (size_t level = 0; level + 1 < depth; level++) {
        unsigned branch = number % (1U << MIN(level / 4, 11));
        frames[level] =
            frame_of(host, mix((level * SERVICES + host->service) * SERVICE_STACKS + branch) % FRAMES);
    }
    frames[depth - 1] = frame_of(host, (host->service * SERVICE_STACKS + number) % FRAMES);
    host->stacks[number] = profile_add_stack(host->profile, frames, depth);
    return host->stacks[number];
}

static label_set_id with_number(struct host *host, label_set_id set, const char *key, const char *prefix,
                                uint64_t number)
{
    g_autofree char *value = g_strdup_printf("%s%" PRIu64, prefix, number);
    return profile_with_label(host->profile, set, key, value);
}

static void label_threads(struct host *host, unsigned number, unsigned version)
{
    label_set_id set = with_number(host, 0, "host", "host-", number);
    set = with_number(host, set, "service", "service-", host->service);
    set = with_number(host, set, "version", "", version);
    set = with_number(host, set, "zone", "zone-", number % 3);
    set = with_number(host, set, "cgroup", "/kubepods.slice/cri-containerd-", mix(number));
    set = with_number(host, set, "container", "", mix(number));
    set = with_number(host, set, LABEL_PID, "", 1000 + mix(number) % 30000);
    set = profile_with_label(host->profile, set, LABEL_PROCESS, "java");
    for (unsigned thread = 0; thread < THREADS; thread++)
        host->threads[thread] = with_number(host, set, LABEL_THREAD, "worker-", thread);
}

static void add_regression(struct host *host, window_id window, int64_t count)
{
    size_t depth;
    frame_id frames[MIN_DEPTH];
    memcpy(frames, profile_stack(host->profile, stack_of(host, 0), &depth), sizeof(frames));
    frames[MIN_DEPTH - 1] =
        profile_add_named_frame(host->profile, "com.example.Prices.reload", FRAME_COMPILED);
    struct sample sample = {.stack = profile_add_stack(host->profile, frames, MIN_DEPTH),
                            .labels = host->threads[0],
                            .window = window,
                            .values = {count, count * (NS_PER_S / HZ)}};
    profile_add_sample(host->profile, &sample);
}

static void add_window(struct host *host, int64_t start_s, uint64_t random, bool has_regressed)
{
    window_id window = profile_add_window(host->profile, (struct window){start_s * NS_PER_S, 60 * NS_PER_S});
    bool seen[SERVICE_STACKS] = {false};
    int64_t total = 0;
    for (unsigned added = 0; added < WINDOW_STACKS;) {
        random = mix(random);
        unsigned number = (random >> 8) % (1 + (random >> 32) % SERVICE_STACKS);
        if (seen[number])
            continue;
        seen[number] = true;
        added++;
        int64_t count = 1 + (int64_t)(random % 251) * 2 / (number + 10);
        struct sample sample = {.stack = stack_of(host, number),
                                .labels = host->threads[number % THREADS],
                                .window = window,
                                .values = {count, count * (NS_PER_S / HZ)}};
        profile_add_sample(host->profile, &sample);
        total += count;
    }
    if (has_regressed)
        add_regression(host, window, total / 4);
}

struct plan {
    int64_t first_host, hosts, start_s, minutes, regression_s, host_step;
};

static bool push_host(const char *url, unsigned number, const struct plan *plan, int64_t *samples,
                      GError **error)
{
    AUTO(profile) profile = profile_create();
    struct event cpu = event_describe("cpu");
    cpu.period = NS_PER_S / HZ;
    profile_add_event(profile, &cpu);
    g_autofree struct host *host = g_new0(struct host, 1);
    host->profile = profile;
    host->service = number % SERVICES;
    bool regresses = host->service == REGRESSED_SERVICE && number / SERVICES < REGRESSED_HOSTS;
    for (int64_t at_s = plan->start_s; at_s < plan->start_s + plan->minutes * 60; at_s += 60) {
        bool has_regressed = regresses && at_s >= plan->regression_s;
        label_threads(host, number, has_regressed ? 2 : 1);
        add_window(host, at_s, mix(number) + (uint64_t)at_s, has_regressed);
    }
    *samples += profile_total(profile, 0, MEASURE_COUNT);
    AUTO(sink) sink = clickhouse_sink_create(url, NULL, error);
    g_auto(Attempt) attempt = {0};
    return sink && sink->send(sink, profile, 0, &attempt, error);
}

int main(int argc, char **argv)
{
    if (argc < 6 || argc > 8)
        return 2;
    /* Otherwise every host's buffers are faulted in anew, on cores that the server needs. */
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 256 << 20);
    struct plan plan = {.regression_s = INT64_MAX, .host_step = 1};
    int64_t *const fields[] = {&plan.first_host, &plan.hosts,        &plan.start_s,
                               &plan.minutes,    &plan.regression_s, &plan.host_step};
    for (int i = 2; i < argc; i++)
        *fields[i - 2] = g_ascii_strtoll(argv[i], NULL, 10);
    int64_t samples = 0;
    for (int64_t i = 0; i < plan.hosts; i++) {
        g_autoptr(GError) error = NULL;
        if (!push_host(argv[1], (unsigned)(plan.first_host + i * plan.host_step), &plan, &samples, &error)) {
            fprintf(stderr, "%s\n", error->message);
            return 1;
        }
    }
    printf("%" PRId64 "\n", samples);
    return 0;
}
