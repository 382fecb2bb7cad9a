#include "push/endpoint.h"

#include <curl/curl.h>
#include <string.h>

#include "base/clock.h"
#include "base/gzip.h"
#include "base/text.h"
#include "base/units.h"
#include "push/authorities.h"
#include "push/credentials.h"

#define CONNECT_TIMEOUT_MS 10000L
#define PUSH_TIMEOUT_NS (30 * NS_PER_S)
#define QUERY_TIMEOUT_NS (600 * NS_PER_S)
#define PUSH_ANSWER_MAX_BYTES ((size_t)4 << 20)
#define QUERY_ANSWER_MAX_BYTES ((size_t)2 << 30)
#define RETRY_AFTER_MAX_S 3600
#define QUOTE_MAX_BYTES 400

struct endpoint {
    char *kind;
    char *url;
    char *query_value;
    int64_t push_timeout_ns;
    const atomic_bool *cancel;
    struct credentials *credentials; /* of the latest request */
    CURL *curl;
};

static bool parse_query(struct endpoint *endpoint, const char *query, const char *key, GError **error)
{
    g_autoptr(GHashTable) pairs = g_uri_parse_params(query, -1, "&", G_URI_PARAMS_NONE, NULL);
    if (key && pairs && g_hash_table_size(pairs) == 1)
        endpoint->query_value = g_strdup(g_hash_table_lookup(pairs, key));
    if (endpoint->query_value)
        return true;
    return key ? fail_usage(error, "the %s URL takes no query but ?%s=NAME", endpoint->kind, key)
               : fail_usage(error, "the %s URL must be the server's base URL, with no query", endpoint->kind);
}

/* A URL that is refused is not quoted, since it may hold a password. */
static bool parse_url(struct endpoint *endpoint, const char *url, const char *query_key, GError **error)
{
    if (strchr(url, '@')) {
        g_autofree char *upper = g_ascii_strup(endpoint->kind, -1);
        return fail_usage(error,
                          "the %s URL must hold no user or password; set HEARTH_%s_USER and "
                          "HEARTH_%s_PASSWORD_FILE",
                          endpoint->kind, upper, upper);
    }
    g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_ENCODED, NULL);
    bool valid = uri && g_uri_get_host(uri) && *g_uri_get_host(uri) && !g_uri_get_fragment(uri) &&
                 (g_str_equal(g_uri_get_scheme(uri), "http") || g_str_equal(g_uri_get_scheme(uri), "https"));
    for (const char *c = url; valid && *c; c++)
        valid = g_ascii_isgraph(*c);
    if (!valid)
        return fail_usage(error, "the %s URL must look like http://HOST:PORT or https://HOST/PATH",
                          endpoint->kind);
    size_t length = strcspn(url, "?");
    while (url[length - 1] == '/')
        length--;
    endpoint->url = g_strndup(url, length);
    return !g_uri_get_query(uri) || parse_query(endpoint, g_uri_get_query(uri), query_key, error);
}

static bool read_timeout(struct endpoint *endpoint, GError **error)
{
    const char *text = g_getenv("HEARTH_PUSH_TIMEOUT");
    endpoint->push_timeout_ns = PUSH_TIMEOUT_NS;
    return !text || !*text ||
           (parse_duration(text, &endpoint->push_timeout_ns, NULL) &&
            endpoint->push_timeout_ns >= NS_PER_MS) ||
           fail_usage(error, "HEARTH_PUSH_TIMEOUT must be a duration such as 30s, not '%s'", text);
}

struct endpoint *endpoint_create(const char *kind, const char *url, const char *query_key,
                                 const atomic_bool *cancel, GError **error)
{
    AUTO(endpoint) endpoint = g_new0(struct endpoint, 1);
    endpoint->kind = g_strdup(kind);
    endpoint->cancel = cancel;
    if (!parse_url(endpoint, url, query_key, error) || !read_timeout(endpoint, error))
        return NULL;
    endpoint->credentials = credentials_load(kind, error);
    if (!endpoint->credentials)
        return NULL;
    endpoint->curl = curl_easy_init();
    if (!endpoint->curl) {
        error_set(error, HEARTH_ERROR_FAILED, "cannot start libcurl");
        return NULL;
    }
    return g_steal_pointer(&endpoint);
}

void endpoint_destroy(struct endpoint *endpoint)
{
    if (!endpoint)
        return;
    curl_easy_cleanup(endpoint->curl);
    credentials_destroy(endpoint->credentials);
    g_free(endpoint->query_value);
    g_free(endpoint->url);
    g_free(endpoint->kind);
    g_free(endpoint);
}

const char *endpoint_url(const struct endpoint *endpoint)
{
    return endpoint->url;
}

const char *endpoint_query_value(const struct endpoint *endpoint)
{
    return endpoint->query_value;
}

void response_clear(struct response *response)
{
    if (response->body)
        g_string_free(response->body, TRUE);
    *response = (struct response){0};
}

char *endpoint_quote(const struct endpoint *endpoint, const char *text, size_t length)
{
    g_autoptr(GString) said = g_string_new_len(text, (gssize)length);
    for (size_t i = 0; i < said->len; i++) {
        if (g_ascii_iscntrl(said->str[i]))
            said->str[i] = ' ';
    }
    /* Before the cut, which could leave half of a secret unrecognised. */
    credentials_redact(endpoint->credentials, said);
    if (said->len > QUOTE_MAX_BYTES)
        g_string_append(g_string_truncate(said, QUOTE_MAX_BYTES), "...");
    return text_printable(g_strstrip(said->str));
}

struct transfer {
    const atomic_bool *cancel;
    GString *answer;
    size_t answer_max_bytes;
    char message[CURL_ERROR_SIZE];
};

static size_t take_answer(char *bytes, size_t unit, size_t count, void *data)
{
    struct transfer *transfer = data;
    if (unit * count > transfer->answer_max_bytes - transfer->answer->len)
        return 0;
    g_string_append_len(transfer->answer, bytes, (gssize)(unit * count));
    return unit * count;
}

static int is_cancelled(void *data, G_GNUC_UNUSED curl_off_t to_receive, G_GNUC_UNUSED curl_off_t received,
                        G_GNUC_UNUSED curl_off_t to_send, G_GNUC_UNUSED curl_off_t sent)
{
    const struct transfer *transfer = data;
    return transfer->cancel && atomic_load(transfer->cancel);
}

static struct curl_slist *list_headers(const struct credentials *credentials, const struct request *request)
{
    g_autofree char *content_type = g_strconcat("Content-Type: ", request->content_type, NULL);
    struct curl_slist *headers = curl_slist_append(NULL, content_type);
    /* Waiting for "100 Continue" costs a second with servers that never send it. */
    headers = curl_slist_append(headers, "Expect:");
    if (request->gzip)
        headers = curl_slist_append(headers, "Content-Encoding: gzip");
    for (guint i = 0; i < credentials->headers->len; i++)
        headers = curl_slist_append(headers, credentials->headers->pdata[i]);
    return headers;
}

static void set_up_tls(CURL *curl, const struct credentials *credentials)
{
    authorities_trust_host(curl);
    if (credentials->ca_path) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, credentials->ca_path);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    curl_easy_setopt(curl, CURLOPT_SSLCERT, credentials->certificate_path);
    curl_easy_setopt(curl, CURLOPT_SSLKEY, credentials->key_path);
    curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
}

static CURLcode perform(struct endpoint *endpoint, const struct request *request, struct transfer *transfer)
{
    CURL *curl = endpoint->curl;
    g_autofree char *url = g_strconcat(endpoint->url, request->path, NULL);
    g_autoptr(GBytes) packed = request->gzip ? gzip_compress(request->body->str, request->body->len) : NULL;
    size_t size = request->body->len;
    const void *body = packed ? g_bytes_get_data(packed, &size) : request->body->str;
    struct curl_slist *headers = list_headers(endpoint->credentials, request);
    int64_t timeout_ns = request->is_query ? QUERY_TIMEOUT_NS : endpoint->push_timeout_ns;

    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "hearth/" HEARTH_VERSION);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "gzip");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)(timeout_ns / NS_PER_MS));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_answer);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, is_cancelled);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, transfer);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->message);
    set_up_tls(curl, endpoint->credentials);
    CURLcode code = curl_easy_perform(curl);
    /* The handle outlives what these point to. */
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 1L);
    curl_slist_free_all(headers);
    return code;
}

static bool explain_silence(const struct endpoint *endpoint, CURLcode code, const struct transfer *transfer,
                            struct response *response, GError **error)
{
    const char *cause = *transfer->message ? transfer->message : curl_easy_strerror(code);
    response->misconfigured = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CERTPROBLEM ||
                              code == CURLE_SSL_CACERT_BADFILE;
    if (code == CURLE_WRITE_ERROR)
        return fail(error, "the answer of %s is larger than %zu MiB", endpoint->url,
                    transfer->answer_max_bytes >> 20);
    if (code != CURLE_PEER_FAILED_VERIFICATION)
        return fail(error, "no answer from %s: %s", endpoint->url, cause);
    g_autofree char *upper = g_ascii_strup(endpoint->kind, -1);
    return fail(error, "cannot trust %s: %s; HEARTH_%s_CA_FILE names a private authority", endpoint->url,
                cause, upper);
}

bool endpoint_post(struct endpoint *endpoint, const struct request *request, struct response *response,
                   GError **error)
{
    *response = (struct response){.body = g_string_new(NULL)};
    struct credentials *credentials = credentials_load(endpoint->kind, error);
    if (!credentials) {
        response->misconfigured = true;
        return false;
    }
    credentials_destroy(endpoint->credentials);
    endpoint->credentials = credentials;

    struct transfer transfer = {
        .cancel = endpoint->cancel,
        .answer = response->body,
        .answer_max_bytes = request->answer_max_bytes ? request->answer_max_bytes
                            : request->is_query       ? QUERY_ANSWER_MAX_BYTES
                                                      : PUSH_ANSWER_MAX_BYTES,
    };
    CURLcode code = perform(endpoint, request, &transfer);
    if (code == CURLE_WRITE_ERROR && request->answer_max_bytes)
        return fail_usage(error, "the answer of %s is larger than %zu MiB; choose a shorter range or a label",
                          endpoint->url, request->answer_max_bytes >> 20);
    if (code != CURLE_OK)
        return explain_silence(endpoint, code, &transfer, response, error);
    curl_off_t retry_after_s = 0;
    curl_easy_getinfo(endpoint->curl, CURLINFO_RESPONSE_CODE, &response->status);
    curl_easy_getinfo(endpoint->curl, CURLINFO_RETRY_AFTER, &retry_after_s);
    response->retry_after_ns = CLAMP(retry_after_s, 0, RETRY_AFTER_MAX_S) * NS_PER_S;
    if (response->status / 100 == 2)
        return true;
    g_autofree char *said = endpoint_quote(endpoint, response->body->str, response->body->len);
    return fail(error, "%s answered %ld%s%s", endpoint->url, response->status, *said ? ": " : "", said);
}
