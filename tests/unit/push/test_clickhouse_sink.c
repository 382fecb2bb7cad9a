/* What the ClickHouse sink makes of a server's errors, in a window that delivery is about to give up. */
#include "tests/unit/checks.h"

#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "push/sink.h"

struct server {
    int fd, status;
    const char *error;
};

static void answer(int listener, int status, const char *body, size_t size)
{
    int fd = accept(listener, NULL, NULL);
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "HTTP/1.1 %d X\r\nConnection: close\r\nContent-Length: %zu\r\n\r\n", status, size);
    g_string_append_len(text, body, (gssize)size);
    char request[4096];
    bool is_open = recv(fd, request, sizeof(request), 0) > 0 && send(fd, text->str, text->len, 0) > 0;
    while (is_open)
        is_open = recv(fd, request, sizeof(request), 0) > 0;
    close(fd);
}

/* Tells the format's version and how many settings it knows, and fails the next request. */
static void *serve(void *data)
{
    const struct server *server = data;
    answer(server->fd, 200, (const char[8]){1}, 8);
    answer(server->fd, 200, (const char[8]){0}, 8);
    answer(server->fd, server->status, server->error, strlen(server->error));
    return NULL;
}

static enum push_verdict judge(int status, const char *said, bool is_given_up, GError **error)
{
    struct server server = {socket(AF_INET, SOCK_STREAM, 0), status, said};
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof(address);
    assert_int_equal(bind(server.fd, (struct sockaddr *)&address, size), 0);
    assert_int_equal(getsockname(server.fd, (struct sockaddr *)&address, &size), 0);
    assert_int_equal(listen(server.fd, 2), 0);
    GThread *thread = g_thread_new("server", serve, &server);

    AUTO(profile) profile = profile_create();
    struct event event = event_describe("cpu");
    profile_add_event(profile, &event);
    profile_add_window(profile, (struct window){1700000000 * NS_PER_S, NS_PER_S});
    frame_id frame = profile_add_named_frame(profile, "main", FRAME_NATIVE);
    profile_add_sample(profile,
                       &(struct sample){.stack = profile_add_stack(profile, &frame, 1), .values = {1}});
    g_autofree char *url = g_strdup_printf("http://127.0.0.1:%d", ntohs(address.sin_port));
    AUTO(sink) sink = clickhouse_sink_create(url, NULL, NULL);
    g_auto(Attempt) attempt = {.is_given_up = is_given_up, .status = status};
    assert_false(sink->send(sink, profile, 0, &attempt, error));
    g_thread_join(thread);
    close(server.fd);
    return attempt.verdict;
}

static enum push_verdict verdict_on(const char *said, GError **error)
{
    return judge(500, said, true, error);
}

static void no_status_skips_a_window_at_first(G_GNUC_UNUSED void **state)
{
    assert_int_equal(judge(413, "<html>Request Entity Too Large", false, NULL), VERDICT_HOLD);
    assert_int_equal(judge(400, "a proxy takes no gzip", false, NULL), VERDICT_HOLD);
    assert_int_equal(judge(400, "Code: 53. DB::Exception: Type mismatch", false, NULL), VERDICT_HOLD);
    assert_int_equal(judge(502, "Bad Gateway", false, NULL), VERDICT_RETRY);
}

static void a_proxys_limit_holds_a_large_window_while_small_ones_pass(G_GNUC_UNUSED void **state)
{
    g_autoptr(GError) error = NULL;
    assert_int_equal(judge(413, "<html>Request Entity Too Large", true, &error), VERDICT_HOLD);
    assert_non_null(strstr(error->message, "limit on the size of a request"));
}

static void only_a_window_that_may_be_at_fault_is_given_up(G_GNUC_UNUSED void **state)
{
    assert_int_equal(verdict_on("Code: 242. DB::Exception: Table is in readonly mode", NULL), VERDICT_RETRY);
    assert_int_equal(verdict_on("Code: 243, e.displayText() = Cannot reserve 1 MiB", NULL), VERDICT_RETRY);
    assert_int_equal(verdict_on("Code: 241. DB::Exception: Memory limit exceeded", NULL), VERDICT_REFUSED);
    assert_int_equal(verdict_on("a proxy's own error", NULL), VERDICT_REFUSED);
    assert_int_equal(judge(400, "a proxy's own error", true, NULL), VERDICT_REFUSED);
}

static void a_denial_holds_the_window_whatever_it_says(G_GNUC_UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"Code: 497. It's necessary to have grant INSERT(a, b) ON db.t. (X)", "GRANT INSERT ON db.t TO"},
        {"Code: 497. necessary to have the grant TABLE ENGINE ON Memory.", "GRANT TABLE ENGINE ON Memory TO"},
        {"Code: 497. necessary to have the grant INSERT(\xff", "answered 500: Code: 497"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        assert_int_equal(verdict_on(cases[i][0], &error), VERDICT_HOLD);
        assert_non_null(strstr(error->message, cases[i][1]));
    }
}

int main(void)
{
    g_setenv("no_proxy", "*", TRUE);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_status_skips_a_window_at_first),
        cmocka_unit_test(a_proxys_limit_holds_a_large_window_while_small_ones_pass),
        cmocka_unit_test(only_a_window_that_may_be_at_fault_is_given_up),
        cmocka_unit_test(a_denial_holds_the_window_whatever_it_says),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
