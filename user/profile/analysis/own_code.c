#include "profile/analysis/own_code.h"

#include <string.h>

// clang-format off
static const char *const jdk_packages[] = {
    "java.", "javax.", "jdk.", "sun.", "com.sun.", "kotlin.", "scala.", NULL,
};
static const char *const java_frameworks[] = {
    "jakarta.", "org.apache.catalina.", "org.apache.coyote.", "org.apache.tomcat.", "org.apache.jasper.",
    "org.apache.commons.", "org.apache.http.", "org.apache.hc.", "org.apache.logging.", "org.eclipse.jetty.",
    "org.springframework.", "org.hibernate.", "org.postgresql.", "org.slf4j.", "com.mysql.", "com.zaxxer.",
    "com.fasterxml.", "com.google.common.", "ch.qos.logback.", "io.netty.", "io.undertow.", "io.grpc.",
    "io.vertx.", "reactor.", "okhttp3.", "okio.", "kotlinx.", NULL,
};
static const char *const runtime_files[] = {
    "libc.so", "libc-", "ld-", "libpthread", "libm.so", "libm-", "librt", "libdl", "libgcc_s", "libstdc++",
    "libc++", "libjvm.", "libjli.", "libjava.", "libnio.", "libnet.", "libzip.", "libpython", "libruby",
    "libnode", "python3", "[vdso]", NULL,
};
/* These are also linked into programs. */
static const char *const runtime_functions[] = {
    "_start", "__", "start_thread", "clone", "pthread_", "std::", "<std::", "core::", "<core::", "alloc::",
    "<alloc::", NULL,
};
/* The C library's, where it is linked in or the input names no files. */
static const char *const c_functions[] = {
    "read", "write", "pread", "pwrite", "recv", "recvfrom", "recvmsg", "send", "sendto", "sendmsg", "accept",
    "accept4", "connect", "poll", "select", "epoll_wait", "epoll_pwait", "sleep", "usleep", "nanosleep",
    "clock_nanosleep", "clock_gettime", "fsync", "fdatasync", "flock", "fcntl", "sem_wait", "syscall", "malloc",
    "calloc", "realloc", "free", "memcpy", "memmove", "memset", NULL,
};
static const char *const go_runtime_packages[] = {
    "runtime.", "runtime/", "internal/", "sync.", "sync/", "syscall.", "time.", "os.", "os/", "io.", "bufio.",
    "bytes.", "strings.", "fmt.", "net.", "context.", "reflect.", "golang.org/x/sys/", NULL,
};
static const char *const go_library_packages[] = {
    "net/", "crypto/", "encoding/", "database/", "compress/", "log.", "log/", "golang.org/",
    "google.golang.org/", NULL,
};
static const char *const library_folders[] = {
    "/site-packages/", "/dist-packages/", "/node_modules/", "/gems/", "/vendor/", "/pkg/mod/", NULL,
};
static const char *const runtime_folders[] = {"/lib/python3", "/lib/ruby/", "<frozen ", "<internal:", NULL};
// clang-format on

static bool begins_with_any(const char *text, const char *const *prefixes)
{
    while (*prefixes && (*text != **prefixes || !g_str_has_prefix(text, *prefixes)))
        prefixes++;
    return *prefixes;
}

static bool holds_any(const char *text, const char *const *parts)
{
    while (*parts && !strstr(text, *parts))
        parts++;
    return *parts;
}

static enum code_owner owner_of_native_code(const char *name, const char *module)
{
    const char *slash = strrchr(module, '/');
    if (begins_with_any(slash ? slash + 1 : module, runtime_files) ||
        begins_with_any(name, runtime_functions) || g_strv_contains(c_functions, name))
        return OWNER_RUNTIME;
    bool is_installed = g_str_has_prefix(module, "/usr/lib") || g_str_has_prefix(module, "/lib");
    return is_installed && strstr(module, ".so") ? OWNER_LIBRARY : OWNER_APPLICATION;
}

static enum code_owner owner_of_script(const char *file)
{
    if (holds_any(file, library_folders))
        return OWNER_LIBRARY;
    /* One with no file is built in. */
    return !*file || holds_any(file, runtime_folders) || g_str_has_prefix(file, "node:") ? OWNER_RUNTIME
                                                                                         : OWNER_APPLICATION;
}

enum code_owner code_owner_of(const struct profile *profile, const struct frame *frame)
{
    const char *name = profile_string(profile, frame->name), *file = profile_string(profile, frame->file);
    if (frame->kind == FRAME_KERNEL || frame->kind == FRAME_MARKER)
        return OWNER_KERNEL;
    if (frame->flags & FRAME_UNNAMED)
        return frame->module &&
                       owner_of_native_code(name, profile_string(profile, frame->module)) > OWNER_RUNTIME
                   ? OWNER_UNNAMED
                   : OWNER_KERNEL;
    if (frame->kind == FRAME_JIT)
        return OWNER_RUNTIME;
    if (frame_is_java_method(frame))
        return begins_with_any(name, jdk_packages) || strstr(name, "$$Lambda") ? OWNER_RUNTIME
               : begins_with_any(name, java_frameworks)                        ? OWNER_LIBRARY
                                                                               : OWNER_APPLICATION;
    if (frame->runtime == RUNTIME_GO)
        return begins_with_any(name, go_runtime_packages) ? OWNER_RUNTIME
               : begins_with_any(name, go_library_packages) || holds_any(file, library_folders)
                   ? OWNER_LIBRARY
                   : OWNER_APPLICATION;
    return frame_is_of_language(frame) ? owner_of_script(file)
                                       : owner_of_native_code(name, profile_string(profile, frame->module));
}

static bool is_managed(const struct frame *frame)
{
    return frame_is_java_method(frame) || frame_is_of_language(frame);
}

uint8_t *code_owners(const struct profile *profile)
{
    uint8_t *owners = g_malloc(profile_frame_count(profile) + 1);
    for (frame_id id = 0; id < profile_frame_count(profile); id++)
        owners[id] = code_owner_of(profile, profile_frame(profile, id));
    return owners;
}

/* Beside Java or a script, native code is the machine that runs it, whatever its file is called. */
static unsigned rank_of(const struct profile *profile, const uint8_t *owners, frame_id id)
{
    const struct frame *frame = profile_frame(profile, id);
    return (owners ? owners[id] : code_owner_of(profile, frame)) +
           (is_managed(frame) ? OWNER_APPLICATION + 1 : 0);
}

size_t own_frames_by(const struct profile *profile, const uint8_t *owners, const frame_id *frames,
                     size_t depth, frame_id *chosen, size_t most)
{
    size_t count = 0;
    unsigned best = 0;
    for (size_t i = depth; i-- > 0;) {
        unsigned rank = rank_of(profile, owners, frames[i]);
        count = rank > best ? 0 : count;
        best = MAX(best, rank);
        if (rank == best && count < most &&
            (!count ||
             profile_frame(profile, chosen[count - 1])->name != profile_frame(profile, frames[i])->name))
            chosen[count++] = frames[i];
    }
    return count;
}

size_t own_frames(const struct profile *profile, const frame_id *frames, size_t depth, frame_id *chosen,
                  size_t most)
{
    return own_frames_by(profile, NULL, frames, depth, chosen, most);
}
