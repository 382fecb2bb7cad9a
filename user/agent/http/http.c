#include "agent/http/http.h"

#include <microhttpd.h>
#include <netdb.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>

#include "agent/http/access.h"
#include "agent/http/deadlines.h"
#include "base/notice.h"
#include "base/text.h"

enum {
    MOST_CONNECTIONS = 64,
    LARGEST_REQUEST_BYTES = 32768,
    SECONDS_TO_ASK = 10,
    SECONDS_TO_READ_ANSWER = 60,
};

#define PAGE_POLICY                                                                                          \
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; connect-src 'self'; "          \
    "img-src 'self' data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
#define SANDBOX_POLICY                                                                                       \
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; "             \
    "sandbox allow-scripts allow-modals allow-downloads"

struct http_server {
    struct access *access;
    char *certificate, *key; /* PEM, or NULL */
    int listen_fd;
    char *url;
    struct deadlines *deadlines;
    struct MHD_Daemon *daemon;
    http_handler *handler;
    void *handler_data;
    atomic_size_t unsent_bytes;
};

/* Answers wait in memory until their clients have read them. */
#define MOST_UNSENT_BYTES ((size_t)128 << 20)
#define SMALL_ANSWER_BYTES ((size_t)1 << 20)

struct unsent_body {
    struct http_server *server;
    GBytes *bytes;
};

struct http_answer http_answer_text(enum http_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    GString *line = g_string_new(NULL);
    text_append_printable(line, message, -1);
    return (struct http_answer){.status = status,
                                .content_type = "text/plain; charset=utf-8",
                                .body = g_string_free_to_bytes(g_string_append_c(line, '\n'))};
}

bool http_has_hung_up(int client_fd)
{
    return poll(&(struct pollfd){.fd = client_fd, .events = POLLRDHUP}, 1, 0) > 0;
}

static const char *header(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

static int socket_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

/* A browser says so when another site's page makes the request. Following a link from one is fine. */
static bool is_from_another_site(struct MHD_Connection *connection)
{
    const char *site = header(connection, "Sec-Fetch-Site");
    return site && strcmp(site, "same-origin") != 0 && strcmp(site, "none") != 0 &&
           g_strcmp0(header(connection, "Sec-Fetch-Dest"), "document") != 0;
}

static bool has_body(struct MHD_Connection *connection)
{
    const char *length = header(connection, "Content-Length");
    return header(connection, "Transfer-Encoding") || (length && strcmp(length, "0") != 0);
}

static enum MHD_Result collect_parameter(void *parameters, G_GNUC_UNUSED enum MHD_ValueKind kind,
                                         const char *name, const char *value)
{
    g_array_append_vals(parameters, &(struct http_parameter){name, value ? value : ""}, 1);
    return MHD_YES;
}

static struct http_answer make_answer(struct http_server *server, struct MHD_Connection *connection,
                                      const char *path, const char *method)
{
    if (!access_allows_host(server->access, header(connection, "Host")))
        return http_answer_text(HTTP_FORBIDDEN,
                                "hearth does not answer to this Host; add the name with --allow-host");
    if (is_from_another_site(connection))
        return http_answer_text(HTTP_FORBIDDEN, "hearth does not answer other sites' pages");
    if (strcmp(path, HTTP_HEALTH_PATH) != 0 &&
        !access_allows_credentials(server->access, header(connection, "Authorization")))
        return http_answer_text(HTTP_UNAUTHORIZED,
                                "send the token as a Bearer token, or as the password of any user");
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return http_answer_text(HTTP_METHOD_NOT_ALLOWED, "only GET and HEAD are served");
    if (has_body(connection))
        return http_answer_text(HTTP_CONTENT_TOO_LARGE, "a request may not have a body");
    g_autoptr(GArray) parameters = g_array_new(FALSE, FALSE, sizeof(struct http_parameter));
    MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, collect_parameter, parameters);
    struct http_request request = {path,
                                   (struct http_parameter *)parameters->data,
                                   parameters->len,
                                   socket_of(connection),
                                   strcmp(method, "HEAD") == 0,
                                   header(connection, "Host"),
                                   header(connection, "User-Agent")};
    return server->handler(server->handler_data, &request);
}

static void add_headers(struct MHD_Response *response, const struct http_answer *answer)
{
    g_autofree char *download =
        answer->file_name ? g_strdup_printf("attachment; filename=\"%s\"", answer->file_name) : NULL;
    const char *const headers[][2] = {
        {"Content-Type", answer->content_type},
        {"Content-Disposition", download},
        {"Content-Security-Policy", answer->is_own_page ? PAGE_POLICY : SANDBOX_POLICY},
        {"Hearth-Sampled", answer->sampled_events},
        {"Hearth-Notices", answer->notices},
        {"X-Content-Type-Options", "nosniff"},
        {"Referrer-Policy", "no-referrer"},
        {"Cache-Control", "no-store"},
        {"Connection", "close"},
        {"WWW-Authenticate", answer->status == HTTP_UNAUTHORIZED ? "Basic realm=\"hearth\"" : NULL},
        {"Allow", answer->status == HTTP_METHOD_NOT_ALLOWED ? "GET, HEAD" : NULL},
        {"Retry-After", answer->status == HTTP_UNAVAILABLE ? "5" : NULL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(headers); i++) {
        if (headers[i][1])
            MHD_add_response_header(response, headers[i][0], headers[i][1]);
    }
}

static void free_body(void *data)
{
    struct unsent_body *body = data;
    body->server->unsent_bytes -= g_bytes_get_size(body->bytes);
    g_bytes_unref(body->bytes);
    g_free(body);
}

/* May replace the answer by a refusal. */
static struct unsent_body *hold_body(struct http_server *server, struct http_answer *answer)
{
    size_t size = g_bytes_get_size(answer->body);
    if (atomic_fetch_add(&server->unsent_bytes, size) + size > MOST_UNSENT_BYTES &&
        size > SMALL_ANSWER_BYTES) {
        server->unsent_bytes -= size;
        g_bytes_unref(answer->body);
        *answer =
            http_answer_text(HTTP_UNAVAILABLE, "other clients have yet to read their answers; try again");
        server->unsent_bytes += g_bytes_get_size(answer->body);
    }
    return g_memdup2(&(struct unsent_body){server, answer->body}, sizeof(struct unsent_body));
}

static enum MHD_Result serve(void *data, struct MHD_Connection *connection, const char *path,
                             const char *method, G_GNUC_UNUSED const char *version,
                             G_GNUC_UNUSED const char *upload, G_GNUC_UNUSED size_t *upload_size,
                             G_GNUC_UNUSED void **request_data)
{
    struct http_server *server = data;
    deadlines_clear(server->deadlines, socket_of(connection));
    struct http_answer answer = make_answer(server, connection, path, method);
    deadlines_set(server->deadlines, socket_of(connection), SECONDS_TO_READ_ANSWER);
    g_autofree char *sampled_events G_GNUC_UNUSED = answer.sampled_events;
    g_autofree char *notices G_GNUC_UNUSED = answer.notices;
    struct unsent_body *unsent = hold_body(server, &answer);
    gsize size;
    void *body = (void *)g_bytes_get_data(answer.body, &size);
    struct MHD_Response *response =
        MHD_create_response_from_buffer_with_free_callback_cls(size, body ? body : "", free_body, unsent);
    if (!response) {
        free_body(unsent);
        return MHD_NO;
    }
    add_headers(response, &answer);
    enum MHD_Result result = MHD_queue_response(connection, answer.status, response);
    MHD_destroy_response(response);
    return result;
}

static void note_connection(void *data, struct MHD_Connection *connection, G_GNUC_UNUSED void **socket_data,
                            enum MHD_ConnectionNotificationCode change)
{
    struct http_server *server = data;
    if (change == MHD_CONNECTION_NOTIFY_STARTED)
        deadlines_set(server->deadlines, socket_of(connection), SECONDS_TO_ASK);
    else
        deadlines_clear(server->deadlines, socket_of(connection));
}

static bool read_tls_files(struct http_server *server, const struct agent_settings *settings, GError **error)
{
    if (!settings->tls_certificate_file != !settings->tls_key_file)
        return fail_usage(error, "--tls-cert and --tls-key go together");
    if (settings->tls_key_file)
        return g_file_get_contents(settings->tls_certificate_file, &server->certificate, NULL, error) &&
               g_file_get_contents(settings->tls_key_file, &server->key, NULL, error);
    if (!server->access->is_loopback)
        notice("without --tls-cert and --tls-key, the token and the profiles cross the network in the clear");
    return true;
}

static bool take_port(struct http_server *server, const char *listen_text, GError **error)
{
    struct sockaddr_storage bound = server->access->address;
    socklen_t size = server->access->address_size;
    int fd = server->listen_fd = socket(bound.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    char host[NI_MAXHOST], port[NI_MAXSERV];
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, (struct sockaddr *)&bound, size) != 0 || listen(fd, MOST_CONNECTIONS) != 0 ||
        getsockname(fd, (struct sockaddr *)&bound, &size) != 0 ||
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return fail_errno(error, "cannot listen on %s", listen_text);
    server->url = g_uri_join(G_URI_FLAGS_NONE, server->key ? "https" : "http", NULL, host,
                             (int)g_ascii_strtoll(port, NULL, 10), "/", NULL, NULL);
    return true;
}

bool http_server_create(const struct agent_settings *settings, struct http_server **created, GError **error)
{
    *created = NULL;
    if (!settings->listen)
        return !(settings->tls_certificate_file || settings->tls_key_file) ||
               fail_usage(error, "--tls-cert and --tls-key need --listen");
    AUTO(http_server) server = g_new0(struct http_server, 1);
    server->listen_fd = -1;
    server->access = access_create(settings, error);
    if (!server->access || !read_tls_files(server, settings, error) ||
        !take_port(server, settings->listen, error))
        return false;
    *created = g_steal_pointer(&server);
    return true;
}

bool http_server_start(struct http_server *server, http_handler *handler, void *data, GError **error)
{
    server->handler = handler;
    server->handler_data = data;
    server->deadlines = deadlines_create();
    struct MHD_OptionItem tls[] = {
        {server->key ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END, 0, server->key},
        {MHD_OPTION_HTTPS_MEM_CERT, 0, server->certificate},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"},
        {MHD_OPTION_END, 0, NULL},
    };
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
                     (server->key ? MHD_USE_TLS : 0);
    /* clang-format off */
    server->daemon = MHD_start_daemon(flags, 0, NULL, NULL, serve, server,
        MHD_OPTION_LISTEN_SOCKET, fd_steal(&server->listen_fd),
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CONNECTIONS,
        MHD_OPTION_PER_IP_CONNECTION_LIMIT, server->access->is_loopback ? 0U : MOST_CONNECTIONS / 4U,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)LARGEST_REQUEST_BYTES,
        MHD_OPTION_NOTIFY_CONNECTION, note_connection, server,
        MHD_OPTION_ARRAY, tls,
        MHD_OPTION_END);
    /* clang-format on */
    return server->daemon ||
           fail(error, "cannot serve %s%s", server->url,
                server->key ? "; --tls-cert and --tls-key must be a PEM certificate and its unencrypted key"
                            : "");
}

void http_server_destroy(struct http_server *server)
{
    if (!server)
        return;
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
    deadlines_destroy(server->deadlines);
    fd_close(&server->listen_fd);
    access_destroy(server->access);
    g_free(server->certificate);
    g_free(server->key);
    g_free(server->url);
    g_free(server);
}

const char *http_server_url(const struct http_server *server)
{
    return server->url;
}
