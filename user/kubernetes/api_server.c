#include "kubernetes/api_server.h"

#include <curl/curl.h>
#include <jansson.h>
#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "push/authorities.h"
#include "push/credentials.h"

#define ACCOUNT_DIRECTORY "/var/run/secrets/kubernetes.io/serviceaccount"
#define AUTHORIZATION "Authorization: "
#define USUAL_TIMEOUT_NS (30 * NS_PER_S)

enum {
    STATUS_OK = 200,
    STATUS_UNAUTHORIZED = 401,
    STATUS_FORBIDDEN = 403,
    HEADERS_MAX_BYTES = 64 << 10,
    REFUSAL_MAX_BYTES = 16 << 10,
    QUOTE_MAX_BYTES = 400,
    /* Bounds the CPU time that a server can take by talking without end. A full node's list is about 1 MB. */
    MOST_BYTES_A_SECOND = 4 << 20,
    KEEPALIVE_IDLE_S = 30,
    KEEPALIVE_INTERVAL_S = 5,
    RETRY_AFTER_MAX_S = 300,
};

struct api_server {
    char *url;
    bool is_of_own_cluster;
    int64_t timeout_ns;
    CURLM *multi; /* keeps the connection, and can be woken */
    atomic_bool is_cancelled;
};

static char *own_cluster_url(GError **error)
{
    const char *host = g_getenv("KUBERNETES_SERVICE_HOST"), *port = g_getenv("KUBERNETES_SERVICE_PORT");
    if (!host || !*host || !port || !*port) {
        error_set(error, HEARTH_ERROR_USAGE,
                  "hearth is not in a pod, since KUBERNETES_SERVICE_HOST or _PORT is not set; name the API "
                  "server with --kubernetes-url");
        return NULL;
    }
    return strchr(host, ':') ? g_strdup_printf("https://[%s]:%s", host, port)
                             : g_strdup_printf("https://%s:%s", host, port);
}

/* A URL that is refused is not quoted, since it may hold a password. */
static bool check_url(char *url, GError **error)
{
    g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_ENCODED, NULL);
    bool is_valid = uri && g_uri_get_host(uri) && *g_uri_get_host(uri) && !strpbrk(url, "@?#") &&
                    (g_str_has_prefix(url, "https://") || g_str_has_prefix(url, "http://"));
    for (const char *c = url; is_valid && *c; c++)
        is_valid = g_ascii_isgraph(*c);
    if (!is_valid)
        return fail_usage(error,
                          "the API server's URL must look like https://HOST:PORT, with no user or query");
    while (g_str_has_suffix(url, "/"))
        url[strlen(url) - 1] = '\0';
    return true;
}

static bool read_timeout(struct api_server *server, GError **error)
{
    const char *text = g_getenv("HEARTH_KUBERNETES_TIMEOUT");
    server->timeout_ns = USUAL_TIMEOUT_NS;
    return !text || !*text ||
           (parse_duration(text, &server->timeout_ns, NULL) && server->timeout_ns >= NS_PER_S / 4 &&
            server->timeout_ns <= 600 * NS_PER_S) ||
           fail_usage(error, "HEARTH_KUBERNETES_TIMEOUT must be a duration from 250ms to 10m, not '%s'",
                      text);
}

static bool has_identity(const struct credentials *credentials)
{
    for (guint i = 0; i < credentials->headers->len; i++) {
        if (g_str_has_prefix(credentials->headers->pdata[i], AUTHORIZATION))
            return true;
    }
    return credentials->certificate_path != NULL;
}

static bool add_account_token(struct credentials *credentials, GError **error)
{
    g_autofree char *token = NULL;
    g_autoptr(GError) cause = NULL;
    if (!g_file_get_contents(ACCOUNT_DIRECTORY "/token", &token, NULL, &cause))
        return fail(error, "%s; the pod needs automountServiceAccountToken", cause->message);
    if (!*g_strstrip(token) || strpbrk(token, "\r\n"))
        return fail(error, ACCOUNT_DIRECTORY "/token must hold one line");
    g_ptr_array_add(credentials->headers, g_strconcat(AUTHORIZATION "Bearer ", token, NULL));
    g_ptr_array_add(credentials->secrets, g_steal_pointer(&token));
    return true;
}

/* For each request, since the kubelet replaces the token before it expires. */
static struct credentials *load_credentials(const struct api_server *server, GError **error)
{
    AUTO(credentials) credentials = credentials_load("kubernetes", error);
    if (!credentials || !server->is_of_own_cluster)
        return g_steal_pointer(&credentials);
    if (!credentials->ca_path)
        credentials->ca_path = ACCOUNT_DIRECTORY "/ca.crt";
    return has_identity(credentials) || add_account_token(credentials, error) ? g_steal_pointer(&credentials)
                                                                              : NULL;
}

struct api_server *api_server_create(const char *url, GError **error)
{
    AUTO(api_server) server = g_new0(struct api_server, 1);
    server->is_of_own_cluster = !url;
    server->url = url ? g_strdup(url) : own_cluster_url(error);
    if (!server->url || !check_url(server->url, error) || !read_timeout(server, error))
        return NULL;
    AUTO(credentials) credentials = load_credentials(server, error);
    if (!credentials)
        return NULL;
    server->multi = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ? curl_multi_init() : NULL;
    if (!server->multi) {
        error_set(error, HEARTH_ERROR_FAILED, "cannot start libcurl");
        return NULL;
    }
    return g_steal_pointer(&server);
}

void api_server_destroy(struct api_server *server)
{
    if (!server)
        return;
    if (server->multi)
        curl_multi_cleanup(server->multi);
    g_free(server->url);
    g_free(server);
}

const char *api_server_url(const struct api_server *server)
{
    return server->url;
}

int64_t api_server_timeout_ns(const struct api_server *server)
{
    return server->timeout_ns;
}

struct transfer {
    const struct api_request *request;
    CURL *curl;
    long status; /* once the headers have ended */
    size_t header_bytes;
    GString *refusal;
    GError *unreadable;
    char message[CURL_ERROR_SIZE];
};

static size_t take_header(char *line, size_t unit, size_t count, void *data)
{
    struct transfer *transfer = data;
    transfer->header_bytes += unit * count;
    if (transfer->header_bytes > HEADERS_MAX_BYTES)
        return fail(&transfer->unreadable, "its headers are too long");
    long status = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    if (count && (*line == '\r' || *line == '\n') && status >= STATUS_OK && !transfer->status) {
        transfer->status = status;
        if (status == STATUS_OK && transfer->request->on_accepted)
            transfer->request->on_accepted(transfer->request->data);
    }
    return unit * count;
}

static size_t take_body(char *bytes, size_t unit, size_t count, void *data)
{
    struct transfer *transfer = data;
    size_t size = unit * count;
    if (transfer->status == STATUS_OK)
        return transfer->request->read(transfer->request->data, bytes, size, &transfer->unreadable) ? size
                                                                                                    : 0;
    g_string_append_len(transfer->refusal, bytes, (gssize)size);
    return transfer->refusal->len < REFUSAL_MAX_BYTES ? size : 0;
}

static void set_up_connection(CURL *curl, const struct api_server *server,
                              const struct credentials *credentials)
{
    authorities_trust_host(curl);
    if (credentials->ca_path) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, credentials->ca_path);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    curl_easy_setopt(curl, CURLOPT_SSLCERT, credentials->certificate_path);
    curl_easy_setopt(curl, CURLOPT_SSLKEY, credentials->key_path);
    curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    /* A proxy that is set for pushing has no way to an address within the cluster. */
    if (server->is_of_own_cluster)
        curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    /* A quiet watch looks like one whose server has vanished. */
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPIDLE, (long)KEEPALIVE_IDLE_S);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPINTVL, (long)KEEPALIVE_INTERVAL_S);
    curl_easy_setopt(curl, CURLOPT_MAX_RECV_SPEED_LARGE, (curl_off_t)MOST_BYTES_A_SECOND);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "hearth/" HEARTH_VERSION);
}

/* Until the deadline, or until there is something to do. False if the deadline has passed, or on a cancel. */
static bool wait_for_work(struct api_server *server, int64_t deadline_ns)
{
    int64_t left_ns = deadline_ns - clock_monotonic_ns();
    if (left_ns <= 0 || server->is_cancelled)
        return false;
    if (curl_multi_poll(server->multi, NULL, 0, (int)(left_ns / NS_PER_MS) + 1, NULL) != CURLM_OK)
        g_usleep(G_USEC_PER_SEC / 10);
    return true;
}

static CURLcode run_transfer(struct api_server *server, struct transfer *transfer)
{
    int64_t deadline_ns = clock_monotonic_ns() + server->timeout_ns;
    if (curl_multi_add_handle(server->multi, transfer->curl) != CURLM_OK)
        return CURLE_FAILED_INIT;
    int running = 1, left;
    while (curl_multi_perform(server->multi, &running) == CURLM_OK && running &&
           wait_for_work(server, deadline_ns +
                                     (transfer->status == STATUS_OK ? transfer->request->duration_ns : 0))) {
    }
    const CURLMsg *done = curl_multi_info_read(server->multi, &left);
    CURLcode code = done ? done->data.result : CURLE_OPERATION_TIMEDOUT;
    curl_multi_remove_handle(server->multi, transfer->curl);
    return code;
}

static CURLcode perform(struct api_server *server, const struct credentials *credentials,
                        struct transfer *transfer)
{
    CURL *curl = transfer->curl;
    g_autofree char *url = g_strconcat(server->url, transfer->request->path, NULL);
    struct curl_slist *headers = curl_slist_append(NULL, "Accept: application/json");
    for (guint i = 0; i < credentials->headers->len; i++)
        headers = curl_slist_append(headers, credentials->headers->pdata[i]);
    set_up_connection(curl, server, credentials);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->message);
    CURLcode code = run_transfer(server, transfer);
    curl_slist_free_all(headers);
    return code;
}

static char *quote(const struct credentials *credentials, const char *text)
{
    g_autoptr(GString) said = g_string_new(text);
    /* Before the cut, which could leave half of a secret unrecognised. */
    credentials_redact(credentials, said);
    if (said->len > QUOTE_MAX_BYTES)
        g_string_append(g_string_truncate(said, QUOTE_MAX_BYTES), "...");
    return text_printable(g_strstrip(said->str));
}

static bool explain_refusal(const struct api_server *server, const struct credentials *credentials,
                            const struct transfer *transfer, GError **error)
{
    json_auto_t *status = json_loadb(transfer->refusal->str, transfer->refusal->len, 0, NULL);
    const char *message = json_string_value(json_object_get(status, "message"));
    g_autofree char *said = quote(credentials, message ? message : transfer->refusal->str);
    const char *mend = transfer->status == STATUS_FORBIDDEN      ? "; hearth needs to list and watch pods"
                       : transfer->status == STATUS_UNAUTHORIZED ? "; it does not accept hearth's credentials"
                                                                 : "";
    return fail(error, "%s answered %ld%s%s%s", server->url, transfer->status, *said ? ": " : "", said, mend);
}

static bool judge(const struct api_server *server, const struct credentials *credentials,
                  struct transfer *transfer, CURLcode code, GError **error)
{
    if (transfer->status && transfer->status != STATUS_OK)
        return explain_refusal(server, credentials, transfer, error);
    if (code == CURLE_OK && transfer->request->finish(transfer->request->data, &transfer->unreadable))
        return true;
    const char *cause = *transfer->message ? transfer->message : curl_easy_strerror(code);
    g_autofree char *said = quote(credentials, transfer->unreadable ? transfer->unreadable->message : cause);
    if (transfer->unreadable)
        return fail(error, "cannot use the answer of %s: %s", server->url, said);
    if (code == CURLE_PEER_FAILED_VERIFICATION)
        return fail(error, "cannot trust %s: %s; HEARTH_KUBERNETES_CA_FILE names the cluster's authority",
                    server->url, said);
    return fail(error, "%s %s: %s", transfer->status ? "lost the connection to" : "no answer from",
                server->url, said);
}

bool api_server_get(struct api_server *server, const struct api_request *request, struct api_outcome *outcome,
                    GError **error)
{
    *outcome = (struct api_outcome){0};
    AUTO(credentials) credentials = load_credentials(server, error);
    if (!credentials)
        return false;
    g_autoptr(GString) refusal = g_string_new(NULL);
    struct transfer transfer = {request, curl_easy_init(), .refusal = refusal};
    if (!transfer.curl)
        return fail(error, "cannot start libcurl");
    CURLcode code = perform(server, credentials, &transfer);
    curl_off_t retry_after_s = 0;
    curl_easy_getinfo(transfer.curl, CURLINFO_RETRY_AFTER, &retry_after_s);
    curl_easy_cleanup(transfer.curl);
    *outcome = (struct api_outcome){transfer.status, CLAMP(retry_after_s, 0, RETRY_AFTER_MAX_S) * NS_PER_S};
    bool is_whole = judge(server, credentials, &transfer, code, error);
    g_clear_error(&transfer.unreadable);
    return is_whole;
}

bool api_server_pause(struct api_server *server, int64_t duration_ns)
{
    int64_t deadline_ns = clock_monotonic_ns() + duration_ns;
    while (wait_for_work(server, deadline_ns)) {
    }
    return !server->is_cancelled;
}

void api_server_cancel(struct api_server *server)
{
    server->is_cancelled = true;
    curl_multi_wakeup(server->multi);
}
