/* The portable file loads no code from its host, whose modules are built for another C library. */
#include <dlfcn.h>
#include <glib.h>
#include <string.h>

#include "packaging/portable/wrap.h"

/* The one library that hearth itself opens is built in. Only these functions' addresses are taken. */
#define DEBUGINFOD_CALLS(X)                                                                                  \
    X(debuginfod_begin)                                                                                      \
    X(debuginfod_end)                                                                                        \
    X(debuginfod_find_debuginfo)                                                                             \
    X(debuginfod_find_executable)                                                                            \
    X(debuginfod_get_url)                                                                                    \
    X(debuginfod_get_user_data)                                                                              \
    X(debuginfod_set_progressfn)                                                                             \
    X(debuginfod_set_user_data)
#define DECLARE(name) void name(void);
#define ROW(name) {#name, name},
DEBUGINFOD_CALLS(DECLARE)

static const struct {
    const char *name;
    void (*function)(void);
} debuginfod[] = {DEBUGINFOD_CALLS(ROW)};

WRAP(dlopen);
void *wrap_dlopen(const char *name, int flags G_GNUC_UNUSED)
{
    return g_strcmp0(name, "libdebuginfod.so.1") == 0 ? (void *)debuginfod : NULL;
}

WRAP(dlsym);
void *wrap_dlsym(void *library, const char *name)
{
    for (size_t i = 0; library == debuginfod && i < G_N_ELEMENTS(debuginfod); i++) {
        if (strcmp(name, debuginfod[i].name) == 0)
            return (void *)debuginfod[i].function;
    }
    return NULL;
}

/* How glibc opens its name services, its character sets and libidn2. */
void *__libc_dlopen_mode(const char *name, int flags);
WRAP(__libc_dlopen_mode);
void *wrap___libc_dlopen_mode(const char *name G_GNUC_UNUSED, int flags G_GNUC_UNUSED)
{
    return NULL;
}
