#include "object/symbols/debuginfod.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/guarded_io.h"
#include "base/notice.h"

#define CLIENT_LIBRARY "libdebuginfod.so.1"
#define UNTOLD_WAIT_NS (3 * NS_PER_S)
#define USUAL_SILENCE_LIMIT_S 10
#define REST_NS (60 * NS_PER_S)
#define REST_AFTER_TIMEOUT_NS (600 * NS_PER_S)

typedef int progress_function(void *client, long done, long total);
typedef int find_function(void *client, const unsigned char *build_id, int length, char **path);

struct download {
    struct debuginfod_request request;
    int64_t silence_limit_ns;
    int64_t start_ns, heard_ns;
    long received_bytes;
    bool is_silent, is_too_long;
};

/* The client library's calls, as <elfutils/debuginfod.h> declares them. */
struct client_calls {
    void *(*begin)(void);
    void (*set_progress)(void *client, progress_function *progress);
    void (*set_user_data)(void *client, void *data);
    find_function *find;
    void (*end)(void *client);
};

static void *client_call(const char *name)
{
    /* It stays loaded: each use only raises its count. */
    void *library = dlopen(CLIENT_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    return library ? dlsym(library, name) : NULL;
}

/* The client calls this at least once a second. Until it has a server's URL, `done` counts no bytes. */
static int is_overdue(void *client, long done, long total G_GNUC_UNUSED)
{
    void *(*get_user_data)(void *) = client_call("debuginfod_get_user_data");
    const char *(*get_url)(void *) = client_call("debuginfod_get_url");
    if (!get_user_data || !get_url)
        return false;
    struct download *download = get_user_data(client);
    int64_t now_ns = clock_monotonic_ns();
    if (get_url(client) && done != download->received_bytes) {
        download->received_bytes = done;
        download->heard_ns = now_ns;
    }
    if (download->request.subject && now_ns - download->start_ns > UNTOLD_WAIT_NS) {
        notice("waiting for debuginfod to send the symbols of %s", download->request.subject);
        download->request.subject = NULL;
    }
    download->is_silent |= now_ns - download->heard_ns > download->silence_limit_ns;
    download->is_too_long |= now_ns - download->start_ns > download->request.limit_ns;
    return download->is_silent || download->is_too_long;
}

static gpointer report_missing_library(gpointer unused)
{
    notice("DEBUGINFOD_URLS is set, but " CLIENT_LIBRARY " is missing: install libdebuginfod1");
    return unused;
}

bool debuginfod_is_set(void)
{
    const char *servers = g_getenv("DEBUGINFOD_URLS");
    return servers && servers[strspn(servers, " ")];
}

/* The client waits 90 s by default, and then tries twice more. */
static int64_t silence_limit_ns(void)
{
    const char *text = g_getenv("DEBUGINFOD_TIMEOUT");
    int64_t seconds = text && *text ? g_ascii_strtoll(text, NULL, 10) : USUAL_SILENCE_LIMIT_S;
    return seconds > 0 && seconds <= G_MAXINT32 ? seconds * NS_PER_S : INT64_MAX;
}

/* Where the client keeps the file, as debuginfod-client-config(7) tells. */
static char *cached_path(const struct debuginfod_request *request)
{
    const char *chosen = g_getenv("DEBUGINFOD_CACHE_PATH"), *home = g_getenv("HOME");
    const char *caches = g_getenv("XDG_CACHE_HOME");
    g_autofree char *older = g_strconcat(home ? home : "", "/.debuginfod_client_cache", NULL);
    g_autofree char *usual = caches && *caches
                                 ? g_strconcat(caches, "/debuginfod_client", NULL)
                                 : g_strconcat(home ? home : "", "/.cache/debuginfod_client", NULL);
    const char *folder = chosen && *chosen ? chosen : access(older, F_OK) == 0 ? older : usual;
    return g_build_filename(folder, request->build_id, request->is_for_program ? "executable" : "debuginfo",
                            NULL);
}

/* An empty file is the client's note that no server has the build. */
static bool is_note_of_miss(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && status.st_size == 0;
}

static int open_cached(const struct debuginfod_request *request, char **path)
{
    g_autofree char *cached = cached_path(request);
    int fd = is_note_of_miss(cached) ? -1 : guarded_open_file(-1, cached, 0);
    if (fd >= 0 && path)
        *path = g_steal_pointer(&cached);
    return fd;
}

/* A descriptor, or an errno, negated. */
static int ask_servers(struct download *download, char **path)
{
    const struct debuginfod_request *request = &download->request;
    struct client_calls calls = {
        .begin = client_call("debuginfod_begin"),
        .set_progress = client_call("debuginfod_set_progressfn"),
        .set_user_data = client_call("debuginfod_set_user_data"),
        .find =
            client_call(request->is_for_program ? "debuginfod_find_executable" : "debuginfod_find_debuginfo"),
        .end = client_call("debuginfod_end"),
    };
    if (!calls.begin || !calls.set_progress || !calls.set_user_data || !calls.find || !calls.end) {
        static GOnce reported = G_ONCE_INIT;
        g_once(&reported, report_missing_library, NULL);
        return -ENOENT;
    }
    void *client = calls.begin();
    if (!client)
        return -ENOMEM;
    calls.set_user_data(client, download);
    calls.set_progress(client, is_overdue);
    /* A length of 0 says that the ID is in hexadecimal. */
    int fd = calls.find(client, (const unsigned char *)request->build_id, 0, path);
    calls.end(client);
    if (fd >= 0 || !(download->is_silent || download->is_too_long))
        return fd;
    /* The client takes a download that was given up for a miss, and would not ask again for ten minutes. */
    g_autofree char *cached = cached_path(request);
    if (is_note_of_miss(cached))
        unlink(cached);
    return -ETIMEDOUT;
}

/* Only hosts and ports, since the rest of a URL may hold a secret. The client does not say which failed. */
static char *name_servers(void)
{
    g_auto(GStrv) urls = g_strsplit(g_getenv("DEBUGINFOD_URLS"), " ", -1);
    GString *names = g_string_new(NULL);
    for (char **url = urls; *url; url++) {
        const char *at = strrchr(*url, '@'), *scheme_end = strstr(*url, "://");
        const char *host = at ? at + 1 : scheme_end ? scheme_end + strlen("://") : *url;
        size_t length = strcspn(host, "/?#");
        if (length && !g_str_has_prefix(*url, "ima:"))
            g_string_append_len(g_string_append(names, names->len ? " or " : ""), host, (gssize)length);
    }
    return g_string_free(names, FALSE);
}

static void tell_of_failure(const struct download *download, int cause)
{
    g_autofree char *servers = name_servers();
    g_autofree char *why =
        download->is_silent
            ? g_strdup_printf("it was silent for %d s, and DEBUGINFOD_TIMEOUT=SECONDS allows longer",
                              (int)(download->silence_limit_ns / NS_PER_S))
            : g_strdup(g_strerror(cause));
    notice("no symbols came from debuginfod at %s (DEBUGINFOD_URLS): %s", servers, why);
}

int debuginfod_fetch(const struct debuginfod_request *request, char **path)
{
    /* Like the servers, it is the whole process's. Each question would else take as long as the last. */
    static _Atomic int64_t rest_until_ns;
    if (!debuginfod_is_set())
        return -1;
    int64_t now_ns = clock_monotonic_ns();
    if (!request->limit_ns || now_ns < rest_until_ns)
        return open_cached(request, path);
    struct download download = {*request, silence_limit_ns(), .start_ns = now_ns, .heard_ns = now_ns};
    int fd = ask_servers(&download, path);
    if (fd == -EFBIG) {
        notice("debuginfod's file for build ID %s is larger than DEBUGINFOD_MAXSIZE", request->build_id);
    } else if (fd < 0 && fd != -ENOENT) {
        int cause = fd == -ETIME ? ETIMEDOUT : -fd;
        tell_of_failure(&download, cause);
        rest_until_ns = clock_monotonic_ns() + (cause == ETIMEDOUT ? REST_AFTER_TIMEOUT_NS : REST_NS);
    }
    return MAX(fd, -1);
}
