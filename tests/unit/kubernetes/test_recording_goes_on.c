/* Neither a container that has no name yet nor a talkative API server costs samples. The test is the server.
 */
#include "tests/unit/checks.h"

#include <arpa/inet.h>
#include <poll.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "agent/recording_clock.h"
#include "agent/writer.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "kubernetes/kubernetes.h"
#include "process/container.h"
#include "profile/model/label_keys.h"
#include "store/query.h"
#include "tests/unit/directory.h"

#define CONTAINER "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define POD(uid) "{'metadata':{'uid':'" uid "','namespace':'n','name':'shop','resourceVersion':'1'}}"
#define ACCEPTED "HTTP/1.0 200 OK\r\n\r\n"
#define PATIENCE_MS 60000
#define WAIT_UNTIL(condition)                                                                                \
    for (int waited_ms = 0; !(condition); g_usleep(1000))                                                    \
    assert_true(waited_ms++ < PATIENCE_MS)

enum {
    WINDOWS = 20,
    WINDOW_BYTES = 1 << 20,
    BOOKMARKS = 5000,
};

struct cluster {
    struct kubernetes_settings settings;
    struct kubernetes *kubernetes;
    int watch_fd;
};

/* JSON is written with single quotes. */
static void say(int fd, const char *text)
{
    g_autofree char *bytes = g_strdelimit(g_strdup(text), "'", '"');
    assert_int_equal(write(fd, bytes, strlen(bytes)), strlen(bytes));
}

static int take_request(int listener)
{
    assert_int_equal(poll(&(struct pollfd){listener, .events = POLLIN}, 1, PATIENCE_MS), 1);
    int fd = accept(listener, NULL, NULL);
    g_autoptr(GString) request = g_string_new(NULL);
    for (char byte; !g_str_has_suffix(request->str, "\r\n\r\n"); g_string_append_c(request, byte))
        assert_int_equal(read(fd, &byte, 1), 1);
    return fd;
}

static bool reports(const struct cluster *cluster, const char *line)
{
    g_autoptr(GString) text = g_string_new(NULL);
    kubernetes_append_metrics(cluster->kubernetes, text);
    return strstr(text->str, line) != NULL;
}

/* Leaves a watch open, on one pod with no containers. A name is then awaited for 100 s. */
static void start(struct cluster *cluster)
{
    AUTO_FD listener = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    assert_int_equal(bind(listener, (struct sockaddr *)&address, sizeof(address)), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}), 0);
    assert_int_equal(listen(listener, 1), 0);
    cluster->settings =
        (struct kubernetes_settings){"node", g_strdup_printf("http://127.0.0.1:%d", ntohs(address.sin_port)),
                                     g_ptr_array_new_null_terminated(1, NULL, TRUE)};
    assert_true(kubernetes_start(&cluster->settings, NS_PER_S, &cluster->kubernetes, NULL));
    int list_fd = take_request(listener);
    say(list_fd, ACCEPTED "{'kind':'PodList','metadata':{'resourceVersion':'1'},'items':[" POD("u") "]}");
    close(list_fd);
    cluster->watch_fd = take_request(listener);
    say(cluster->watch_fd, ACCEPTED);
    WAIT_UNTIL(reports(cluster, "\nhearth_kubernetes_up 1\n"));
}

static void stop(struct cluster *cluster)
{
    kubernetes_stop(cluster->kubernetes);
    close(cluster->watch_fd);
    g_free(cluster->settings.url);
    g_ptr_array_unref(cluster->settings.label_keys);
}

/* A large one, with one sample. */
static struct profile *window_of_unnamed_container(const struct cluster *cluster, int number)
{
    struct profile *window = profile_create();
    struct event cpu = event_describe("cpu");
    profile_add_event(window, &cpu);
    profile_add_window(window, (struct window){number, 1});
    struct placement placement = {.cgroup = "/podu/" CONTAINER, .container_id = CONTAINER, .pod_uid = "u"};
    struct pod_labeller labeller = kubernetes_labeller(cluster->kubernetes);
    g_autoptr(GArray) unused = g_array_new(FALSE, FALSE, sizeof(struct label));
    labeller.append(labeller.data, &placement, window, unused);
    label_set_id labels = profile_with_label(window, 0, LABEL_CGROUP, placement.cgroup);
    labels = profile_with_label(window, labels, LABEL_CONTAINER, CONTAINER);
    labels = profile_with_label(window, labels, LABEL_POD, "u");
    labels = profile_with_label(window, labels, LABEL_POD_NAME, "shop");
    profile_add_sample(window, &(struct sample){.labels = labels, .values = {1}});
    g_autofree char *ballast = g_strnfill(WINDOW_BYTES, 'x');
    profile_intern(window, ballast);
    return window;
}

static void no_window_is_dropped_while_the_oldest_waits_for_a_name(void **state)
{
    struct cluster cluster;
    start(&cluster);
    AUTO(agent_settings) settings = agent_settings_create();
    struct metrics *metrics = metrics_create(settings, (const char *[]){"cpu", NULL});
    AUTO(store) store = store_open(*state, &(struct store_limits){0}, NULL);
    struct health *health = health_create(1);
    struct memory_pool pool = {.limit_bytes = (size_t)WINDOWS / 2 * WINDOW_BYTES};
    struct writer *writer = writer_start(store, cluster.kubernetes, metrics, health, &pool);
    for (int number = 0; number < WINDOWS; number++) {
        struct profile *window = window_of_unnamed_container(&cluster, number);
        assert_true(kubernetes_expects_names(cluster.kubernetes, window, 0));
        assert_false(kubernetes_expects_names(cluster.kubernetes, window, 100 * NS_PER_S));
        writer_add(writer, window);
        WAIT_UNTIL(!memory_pool_is_crowded(&pool));
    }
    assert_true(writer_stop(writer, NULL));

    AUTO(profile) sum = store_query(*state, &(struct store_query){.to_unix_ns = INT64_MAX}, NULL);
    assert_int_equal(profile_total(sum, 0, MEASURE_COUNT), WINDOWS);
    health_destroy(health);
    metrics_destroy(metrics);
    stop(&cluster);
}

static int64_t own_cpu_ns(void)
{
    struct timespec spent;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &spent);
    return spent.tv_sec * NS_PER_S + spent.tv_nsec;
}

static void the_watch_does_not_count_against_the_ceiling_on_cpu(void **state G_GNUC_UNUSED)
{
    struct cluster cluster;
    start(&cluster);
    int64_t before_ns = own_cpu_ns();
    struct recording_clock *clock = recording_clock_create();
    for (int i = 0; i < BOOKMARKS; i++)
        say(cluster.watch_fd, "{'type':'BOOKMARK','object':{'metadata':{'resourceVersion':'1'}}}");
    say(cluster.watch_fd, "{'type':'ADDED','object':" POD("last") "}");
    WAIT_UNTIL(reports(&cluster, "\nhearth_kubernetes_pods 2\n"));
    int64_t counted_ns = recording_clock_take_ns(clock);
    /* This thread is the only one that counts. */
    assert_in_range(counted_ns, 1, own_cpu_ns() - before_ns);
    recording_clock_destroy(clock);
    stop(&cluster);
}

int main(void)
{
    g_setenv("HEARTH_KUBERNETES_TIMEOUT", "10m", TRUE);
    g_setenv("no_proxy", "*", TRUE);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_watch_does_not_count_against_the_ceiling_on_cpu),
        DIRECTORY_TEST(no_window_is_dropped_while_the_oldest_waits_for_a_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
