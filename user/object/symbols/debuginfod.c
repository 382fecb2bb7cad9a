#include "object/symbols/debuginfod.h"

#include <dlfcn.h>

#include "base/clock.h"
#include "base/notice.h"

#define CLIENT_LIBRARY "libdebuginfod.so.1"
/* Naming waits for the download, so it must not last. */
#define DOWNLOAD_LIMIT_NS (60 * NS_PER_S)

typedef int progress_function(void *client, long done, long total);

/* The client library's calls, as <elfutils/debuginfod.h> declares them. */
struct client_calls {
    void *(*begin)(void);
    void (*set_progress)(void *client, progress_function *progress);
    void (*set_user_data)(void *client, void *data);
    int (*find_debuginfo)(void *client, const unsigned char *build_id, int length, char **path);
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
    return get_user_data && clock_monotonic_ns() > *(const int64_t *)get_user_data(client);
}

static gpointer report_missing_library(gpointer unused)
{
    notice("DEBUGINFOD_URLS is set, but " CLIENT_LIBRARY " is missing: install libdebuginfod1");
    return unused;
}

int debuginfod_fetch(const char *build_id)
{
    const char *servers = g_getenv("DEBUGINFOD_URLS");
    if (!servers || !*servers)
        return -1;
    struct client_calls calls = {
        .begin = client_call("debuginfod_begin"),
        .set_progress = client_call("debuginfod_set_progressfn"),
        .set_user_data = client_call("debuginfod_set_user_data"),
        .find_debuginfo = client_call("debuginfod_find_debuginfo"),
        .end = client_call("debuginfod_end"),
    };
    if (!calls.begin || !calls.set_progress || !calls.set_user_data || !calls.find_debuginfo || !calls.end) {
        static GOnce reported = G_ONCE_INIT;
        g_once(&reported, report_missing_library, NULL);
        return -1;
    }
    void *client = calls.begin();
    if (!client)
        return -1;
    int64_t deadline_ns = clock_monotonic_ns() + DOWNLOAD_LIMIT_NS;
    calls.set_user_data(client, &deadline_ns);
    calls.set_progress(client, is_overdue);
    /* A length of 0 says that the ID is in hexadecimal. */
    int fd = calls.find_debuginfo(client, (const unsigned char *)build_id, 0, NULL);
    calls.end(client);
    return fd < 0 ? -1 : fd;
}
