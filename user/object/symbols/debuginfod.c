#include "object/symbols/debuginfod.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/notice.h"

#define CLIENT_LIBRARY "libdebuginfod.so.1"
#define SILENT_WAIT_NS (3 * NS_PER_S)

typedef int progress_function(void *client, long done, long total);
typedef int find_function(void *client, const unsigned char *build_id, int length, char **path);

struct download {
    struct debuginfod_request request;
    int64_t start_ns;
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

static int is_overdue(void *client, long done G_GNUC_UNUSED, long total G_GNUC_UNUSED)
{
    void *(*get_user_data)(void *) = client_call("debuginfod_get_user_data");
    if (!get_user_data)
        return false;
    struct download *download = get_user_data(client);
    int64_t waited_ns = clock_monotonic_ns() - download->start_ns;
    if (download->request.subject && waited_ns > SILENT_WAIT_NS) {
        notice("waiting for debuginfod to send the symbols of %s", download->request.subject);
        download->request.subject = NULL;
    }
    return waited_ns > download->request.limit_ns;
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

int debuginfod_fetch(const struct debuginfod_request *request, char **path)
{
    if (!debuginfod_is_set())
        return -ENOENT;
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
    struct download download = {*request, clock_monotonic_ns()};
    calls.set_user_data(client, &download);
    calls.set_progress(client, is_overdue);
    /* A length of 0 says that the ID is in hexadecimal. */
    int fd = calls.find(client, (const unsigned char *)request->build_id, 0, path);
    calls.end(client);
    /* The client calls a download that was given up "not found". */
    return fd < 0 && clock_monotonic_ns() - download.start_ns > request->limit_ns ? -ETIME : fd;
}
