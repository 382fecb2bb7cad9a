/* What answers may take of the agent's memory, and for how long. */
#include "tests/unit/checks.h"

#include <netinet/in.h>
#include <string.h>

#include "agent/http/deadlines.h"
#include "agent/routes/query_routes.h"
#include "store/store.h"
#include "tests/unit/directory.h"

#define MIB ((size_t)1 << 20)

/* The path is the size of the answer in MiB. */
static struct http_answer answer_zeros(G_GNUC_UNUSED void *data, const struct http_request *request)
{
    size_t size = g_ascii_strtoull(request->path + 1, NULL, 10) * MIB;
    return (struct http_answer){HTTP_OK, "text/plain", .body = g_bytes_new_take(g_malloc0(size), size)};
}

/* Gives the status, and leaves the rest of the answer unread in `*client_fd`. */
static int ask(const struct http_server *server, int mib, int *client_fd)
{
    uint16_t port = (uint16_t)g_ascii_strtoull(strrchr(http_server_url(server), ':') + 1, NULL, 10);
    struct sockaddr_in address = {AF_INET, htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    fd_close(client_fd);
    *client_fd = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(*client_fd, SOL_SOCKET, SO_RCVBUF, &(int){65536}, sizeof(int));
    assert_int_equal(connect(*client_fd, (struct sockaddr *)&address, sizeof(address)), 0);
    dprintf(*client_fd, "GET /%d HTTP/1.1\r\nHost: localhost\r\n\r\n", mib);
    char start[sizeof("HTTP/1.1 200")] = "";
    assert_int_equal(recv(*client_fd, start, sizeof(start) - 1, MSG_WAITALL), sizeof(start) - 1);
    return (int)g_ascii_strtoll(start + strlen("HTTP/1.1 "), NULL, 10);
}

static size_t read_to_the_end(int fd)
{
    char buffer[65536];
    size_t total = 0;
    for (ssize_t got; (got = read(fd, buffer, sizeof(buffer))) > 0;)
        total += (size_t)got;
    return total;
}

static void wait_for_room(const struct http_server *server, int mib, int *client_fd)
{
    for (int tries = 0; ask(server, mib, client_fd) != HTTP_OK; tries++) {
        assert_true(tries < 300);
        g_usleep(100000);
    }
}

static void unread_answers_are_bounded_until_read_or_abandoned(void **state G_GNUC_UNUSED)
{
    AUTO(agent_settings) settings = agent_settings_create();
    assert_true(agent_settings_set(settings, "listen", "127.0.0.1:0", NULL));
    AUTO(http_server) server = NULL;
    assert_true(http_server_create(settings, &server, NULL) &&
                http_server_start(server, answer_zeros, NULL, NULL));
    AUTO_FD first = -1;
    AUTO_FD second = -1;
    AUTO_FD third = -1;
    assert_int_equal(ask(server, 64, &first), HTTP_OK);
    assert_int_equal(ask(server, 64, &second), HTTP_OK);
    assert_int_equal(ask(server, 2, &third), HTTP_UNAVAILABLE);
    /* So that /metrics and /healthz still answer. */
    assert_int_equal(ask(server, 1, &third), HTTP_OK);

    assert_true(read_to_the_end(first) > 64 * MIB);
    wait_for_room(server, 64, &third);
    assert_int_equal(ask(server, 2, &first), HTTP_UNAVAILABLE);
    fd_close(&second);
    wait_for_room(server, 64, &first);
}

static void a_socket_is_shut_at_its_latest_deadline_unless_cleared(void **state G_GNUC_UNUSED)
{
    int late[2], cleared[2], prolonged[2];
    int *const pairs[] = {cleared, prolonged, late};
    struct deadlines *deadlines = deadlines_create();
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pairs[i]), 0);
        deadlines_set(deadlines, pairs[i][0], 2);
    }
    deadlines_clear(deadlines, cleared[0]);
    deadlines_set(deadlines, prolonged[0], 600);
    char byte;
    setsockopt(late[1], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 60}, sizeof(struct timeval));
    assert_int_equal(read(late[1], &byte, 1), 0);
    deadlines_destroy(deadlines);
    assert_int_equal(recv(cleared[1], &byte, 1, MSG_DONTWAIT), -1);
    assert_int_equal(recv(prolonged[1], &byte, 1, MSG_DONTWAIT), -1);
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(pairs); i++)
        close(pairs[i / 2][i % 2]);
}

/* One stack that is small in the store and as pprof, and 65 MiB as text. */
static void store_long_stack(const char *directory)
{
    AUTO(profile) window = profile_create();
    struct event cpu = event_describe("cpu");
    profile_add_event(window, &cpu);
    profile_add_window(window, (struct window){1, 1});
    g_autofree char *name = g_strnfill(MIB, 'x');
    frame_id frames[65] = {profile_add_named_frame(window, name, FRAME_NATIVE)};
    stack_id stack = profile_add_stack(window, frames, G_N_ELEMENTS(frames));
    profile_add_sample(window, &(struct sample){.stack = stack, .values = {1}});
    AUTO(store) store = store_open(directory, &(struct store_limits){0}, NULL);
    assert_true(store_append(store, window, NULL));
}

static void an_answer_past_the_bound_is_refused_not_cut(void **state)
{
    const char *directory = *state;
    store_long_stack(directory);
    struct source source = {&store_source, .location = directory};
    struct http_answer text = query_routes_answer(&source, &(struct http_request){.path = "/folded"});
    struct http_answer pprof = query_routes_answer(&source, &(struct http_request){.path = "/pprof"});
    assert_int_equal(text.status, HTTP_BAD_REQUEST);
    assert_true(g_str_has_prefix(g_bytes_get_data(text.body, NULL), "the answer is larger than 64 MiB"));
    assert_int_equal(pprof.status, HTTP_OK);
    g_bytes_unref(text.body);
    g_bytes_unref(pprof.body);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unread_answers_are_bounded_until_read_or_abandoned),
        cmocka_unit_test(a_socket_is_shut_at_its_latest_deadline_unless_cleared),
        DIRECTORY_TEST(an_answer_past_the_bound_is_refused_not_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
