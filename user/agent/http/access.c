#include "agent/http/access.h"

#include <netdb.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/stat.h>

#include "base/notice.h"

enum {
    LONGEST_TOKEN_BYTES = 4096
};

/* The HOST of HOST, HOST:PORT, [HOST] or [HOST]:PORT, and in `port` what follows any colon; or NULL. */
static char *split_authority(const char *text, const char **port)
{
    bool bracketed = text[0] == '[';
    const char *start = text + bracketed, *end = start + strcspn(start, bracketed ? "]" : ":");
    if (bracketed && *end != ']')
        return NULL;
    const char *rest = end + bracketed;
    *port = *rest ? rest + 1 : rest;
    if ((*rest && *rest != ':') || (*port)[strspn(*port, G_CSET_DIGITS)])
        return NULL;
    return g_strndup(start, (size_t)(end - start));
}

static bool is_loopback(const struct sockaddr_storage *address)
{
    if (address->ss_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> IN_CLASSA_NSHIFT ==
           IN_LOOPBACKNET;
}

static bool resolve(struct access *access, const char *listen, GError **error)
{
    const char *port;
    g_autofree char *host = split_authority(listen, &port);
    if (!host || !g_ascii_string_to_unsigned(port, 10, 0, UINT16_MAX, NULL, NULL))
        return fail_usage(error, "'%s' is not an address to listen on; write it like 127.0.0.1:7070", listen);
    /* localhost may resolve to ::1 first, where clients that try only 127.0.0.1 would not find it. */
    const char *name = !*host ? "0.0.0.0" : strcmp(host, "localhost") == 0 ? "127.0.0.1" : host;
    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *found;
    int status = getaddrinfo(name, port, &hints, &found);
    if (status != 0)
        return fail(error, "cannot listen on %s: %s", listen, gai_strerror(status));
    access->address_size = MIN(found->ai_addrlen, sizeof(access->address));
    memcpy(&access->address, found->ai_addr, access->address_size);
    freeaddrinfo(found);
    access->is_loopback = is_loopback(&access->address);
    g_ptr_array_add(access->host_names, g_strdup(name));
    return true;
}

static bool read_token(struct access *access, const char *path, GError **error)
{
    if (!g_file_get_contents(path, &access->token, NULL, error))
        return false;
    size_t length = strlen(g_strstrip(access->token));
    if (length == 0 || length > LONGEST_TOKEN_BYTES || strpbrk(access->token, "\r\n"))
        return fail_usage(error, "%s must hold the token on one line; 'openssl rand -hex 32' makes one",
                          path);
    struct stat status;
    if (stat(path, &status) == 0 && (status.st_mode & S_IROTH))
        notice("every user may read the token in %s; 'chmod 600' keeps it secret", path);
    return true;
}

struct access *access_create(const struct agent_settings *settings, GError **error)
{
    AUTO(access) access = g_new0(struct access, 1);
    access->host_names = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(access->host_names, g_strdup("localhost"));
    g_ptr_array_add(access->host_names, g_strdup(g_get_host_name()));
    for (guint i = 0; i < settings->allowed_hosts->len; i++)
        g_ptr_array_add(access->host_names, g_strdup(settings->allowed_hosts->pdata[i]));
    if (!resolve(access, settings->listen, error) ||
        (settings->token_file && !read_token(access, settings->token_file, error)))
        return NULL;
    if (!access->is_loopback && !access->token) {
        error_set(error, HEARTH_ERROR_USAGE,
                  "%s can be reached from other machines, so it needs --token-file", settings->listen);
        return NULL;
    }
    return g_steal_pointer(&access);
}

void access_destroy(struct access *access)
{
    if (!access)
        return;
    g_free(access->token);
    g_ptr_array_unref(access->host_names);
    g_free(access);
}

bool access_allows_host(const struct access *access, const char *host)
{
    const char *port;
    g_autofree char *name = host ? split_authority(host, &port) : NULL;
    for (guint i = 0; name && i < access->host_names->len; i++) {
        if (g_ascii_strcasecmp(name, access->host_names->pdata[i]) == 0)
            return true;
    }
    return name && g_hostname_is_ip_address(name);
}

/* Digests are compared, so the time taken tells nothing of the token. */
static bool is_token(const struct access *access, const char *given, size_t length)
{
    g_autofree char *expected = g_compute_checksum_for_string(G_CHECKSUM_SHA256, access->token, -1);
    g_autofree char *actual = g_compute_checksum_for_data(G_CHECKSUM_SHA256, (const guchar *)given, length);
    return strcmp(expected, actual) == 0;
}

static const char *after_scheme(const char *authorization, const char *scheme)
{
    if (!authorization || g_ascii_strncasecmp(authorization, scheme, strlen(scheme)) != 0)
        return NULL;
    return authorization + strlen(scheme) + strspn(authorization + strlen(scheme), " ");
}

bool access_allows_credentials(const struct access *access, const char *authorization)
{
    const char *bearer = after_scheme(authorization, "Bearer "),
               *basic = after_scheme(authorization, "Basic ");
    if (!access->token)
        return true;
    if (!basic)
        return bearer && is_token(access, bearer, strlen(bearer));
    gsize size;
    g_autofree char *pair = (char *)g_base64_decode(basic, &size);
    const char *colon = memchr(pair, ':', size);
    return colon && is_token(access, colon + 1, size - (size_t)(colon + 1 - pair));
}
