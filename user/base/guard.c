#include "base/guard.h"

#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/closer.h"
#include "base/lock.h"
#include "base/notice.h"

#define PATIENCE_NS NS_PER_S
/* Slow calls add up, and one cause often stalls many subjects. So all calls of a period share an allowance of
 * sleep, of which a stall takes the rest. Past it there is less patience. */
#define PERIOD_NS (30 * NS_PER_S)
#define ALLOWANCE_NS (3 * NS_PER_S)
#define SHORT_PATIENCE_NS (100 * NS_PER_MS)
#define MEMORY_PAUSE_NS (10 * NS_PER_S)
#define MEMORY_PAUSE_PER_STALL_NS NS_PER_S

enum {
    /* With this many of its files stalled, so are all of a mount's. */
    STALLS_OF_A_DEAD_MOUNT = 3,
    MAX_NAMED_PROCESSES = 16,
};

struct subject {
    enum subject_kind kind;
    uint64_t owner; /* a mount's ID, or a PID */
    uint64_t part;  /* an inode's number, or the hash of a path */
};

struct stall {
    struct subject subject;
    struct deputy *deputy;
    bool opens;
    int64_t killed_until_ns; /* 0 unless the deputy was killed */
};

struct guard {
    GMutex lock;
    _Atomic unsigned starts;
    pid_t pid; /* a forked child has no deputies */
    struct companion *closer;
    GPtrArray *deputies; /* all of them */
    GPtrArray *idle;
    GArray *stalls;
    GArray *unclosed; /* descriptors of stalled files */
    bool may_close;   /* a stall has ended since those were last tried */
    int64_t period_end_ns;
    int64_t allowance_ns; /* what is left of it */
    int64_t ended_cpu_ns; /* of deputies that are gone */
    pid_t named[MAX_NAMED_PROCESSES];
};

struct setbacks {
    unsigned count;
    int last;
};

/* hearth's one mutable global. It stands for what the kernel keeps for the whole process, the table of
 * descriptors and the calls stuck on them, and must outlive every object whose file has stalled. Clean-up
 * attributes close through it, and cannot be given a handle. */
static struct guard *the_guard(void)
{
    static struct guard guard;
    return &guard;
}

static struct setbacks *own_setbacks(void)
{
    static _Thread_local struct setbacks setbacks;
    return &setbacks;
}

unsigned guard_setbacks(void)
{
    return own_setbacks()->count;
}

int guard_last_setback(void)
{
    return own_setbacks()->last;
}

bool guard_is_setback(int error)
{
    return error == ETIME || error == EMFILE || error == ENFILE || error == ENOMEM;
}

void guard_note_failure(void)
{
    if (guard_is_setback(errno))
        *own_setbacks() = (struct setbacks){guard_setbacks() + 1, errno};
}

void guard_start(void)
{
    struct guard *guard = the_guard();
    LOCK_FOR_SCOPE(&guard->lock);
    guard->starts++;
    guard->pid = getpid();
    if (!guard->closer)
        guard->closer = closer_start();
    if (guard->deputies)
        return;
    guard->deputies = g_ptr_array_new();
    guard->idle = g_ptr_array_new();
    guard->stalls = g_array_new(FALSE, FALSE, sizeof(struct stall));
    guard->unclosed = g_array_new(FALSE, FALSE, sizeof(int));
}

bool guard_is_on(void)
{
    return the_guard()->starts > 0;
}

static int64_t cpu_ns_of(const struct deputy *deputy)
{
    clockid_t clock;
    struct timespec spent = {0};
    if (clock_getcpuclockid(companion_pid(deputy_companion(deputy)), &clock) == 0)
        clock_gettime(clock, &spent);
    return spent.tv_sec * NS_PER_S + spent.tv_nsec;
}

static void dismiss(struct guard *guard, struct deputy *deputy)
{
    guard->ended_cpu_ns += cpu_ns_of(deputy);
    g_ptr_array_remove_fast(guard->deputies, deputy);
    deputy_destroy(deputy);
}

void guard_stop(void)
{
    struct guard *guard = the_guard();
    bool has_stalls = guard_tidy();
    LOCK_FOR_SCOPE(&guard->lock);
    if (--guard->starts)
        return;
    while (guard->idle->len)
        dismiss(guard, g_ptr_array_steal_index_fast(guard->idle, 0));
    if (!has_stalls)
        g_clear_pointer(&guard->closer, companion_destroy);
}

static uint64_t number_after(const char *text, const char *key)
{
    const char *line = strstr(text, key);
    return line ? g_ascii_strtoull(line + strlen(key), NULL, 10) : 0;
}

/* fdinfo, unlike stat, never asks the file system. */
static struct subject subject_of(const struct guarded_call *call)
{
    if (call->kind == SUBJECT_PROCESS || call->kind == SUBJECT_MEMORY)
        return (struct subject){SUBJECT_PROCESS, (uint64_t)call->pid, 0};
    char path[48], text[256] = "";
    g_snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", call->fd);
    AUTO_FD info = open(path, O_RDONLY | O_CLOEXEC);
    if (info < 0 || read(info, text, sizeof(text) - 1) < 0)
        text[0] = '\0';
    g_autofree char *directory = call->kind == SUBJECT_DIRECTORY ? g_path_get_dirname(call->path) : NULL;
    return (struct subject){call->kind, number_after(text, "\nmnt_id:"),
                            number_after(text, "\nino:") + (directory ? g_str_hash(directory) : 0)};
}

static void end_stalls(struct guard *guard)
{
    for (guint i = guard->stalls->len; i-- > 0;) {
        const struct stall *stall = &g_array_index(guard->stalls, struct stall, i);
        if (!deputy_is_done(stall->deputy) || clock_monotonic_ns() < stall->killed_until_ns)
            continue;
        int opened = stall->opens ? (int)deputy_result(stall->deputy) : -1;
        if (opened >= 0)
            g_array_append_val(guard->unclosed, opened);
        dismiss(guard, stall->deputy);
        g_array_remove_index_fast(guard->stalls, i);
        guard->may_close = true;
    }
}

static bool is_stalled(const struct guard *guard, struct subject subject)
{
    unsigned on_its_mount = 0;
    for (guint i = 0; i < guard->stalls->len; i++) {
        const struct subject *stalled = &g_array_index(guard->stalls, struct stall, i).subject;
        if (stalled->kind != subject.kind || stalled->owner != subject.owner)
            continue;
        if (stalled->part == subject.part)
            return true;
        on_its_mount += subject.kind == SUBJECT_FILE;
    }
    return on_its_mount >= STALLS_OF_A_DEAD_MOUNT;
}

static int64_t choose_patience_ns(struct guard *guard)
{
    int64_t now_ns = clock_monotonic_ns();
    if (now_ns >= guard->period_end_ns)
        guard->allowance_ns = ALLOWANCE_NS;
    if (guard->allowance_ns == ALLOWANCE_NS)
        guard->period_end_ns = now_ns + PERIOD_NS;
    return CLAMP(guard->allowance_ns, SHORT_PATIENCE_NS, PATIENCE_NS);
}

/* False if the call is not to be made. `*deputy` stays NULL if the thread must make it itself. */
static bool engage(struct guard *guard, const struct guarded_call *call, struct deputy **deputy,
                   int64_t *patience_ns)
{
    LOCK_FOR_SCOPE(&guard->lock);
    if (!guard->starts || guard->pid != getpid())
        return true;
    end_stalls(guard);
    if (guard->stalls->len && is_stalled(guard, subject_of(call)))
        return false;
    *patience_ns = choose_patience_ns(guard);
    while (guard->idle->len && companion_has_ended(deputy_companion(guard->idle->pdata[0])))
        dismiss(guard, g_ptr_array_steal_index_fast(guard->idle, 0));
    if (guard->idle->len)
        *deputy = g_ptr_array_steal_index_fast(guard->idle, 0);
    else if ((*deputy = deputy_create()))
        g_ptr_array_add(guard->deputies, *deputy);
    return *deputy || !guard->stalls->len;
}

static void disengage(struct guard *guard, struct deputy *deputy, int64_t slept_ns)
{
    LOCK_FOR_SCOPE(&guard->lock);
    guard->allowance_ns -= slept_ns;
    g_ptr_array_add(guard->idle, deputy);
}

/* A file is told of by those who know its name. */
static void tell_of_process(struct guard *guard, pid_t pid)
{
    size_t i = 0;
    while (i < MAX_NAMED_PROCESSES && guard->named[i] && guard->named[i] != pid)
        i++;
    if (i == MAX_NAMED_PROCESSES || guard->named[i])
        return;
    guard->named[i] = pid;
    notice("the memory of process %d does not answer; until it does, its stacks may lack frames and names",
           pid);
}

static void leave_stalled(struct guard *guard, const struct guarded_call *call, struct subject subject,
                          struct deputy *deputy)
{
    LOCK_FOR_SCOPE(&guard->lock);
    int64_t now_ns = clock_monotonic_ns();
    struct stall stall = {subject, deputy,
                          .opens = call->call.number == SYS_openat || call->call.number == SYS_openat2};
    if (call->kind == SUBJECT_MEMORY) {
        companion_kill(deputy_companion(deputy));
        stall.killed_until_ns = now_ns + MEMORY_PAUSE_NS + guard->stalls->len * MEMORY_PAUSE_PER_STALL_NS;
        /* So that the next try is a short one. */
        guard->period_end_ns = now_ns + PERIOD_NS;
    }
    g_array_append_val(guard->stalls, stall);
    guard->allowance_ns = 0;
    if (subject.kind == SUBJECT_PROCESS)
        tell_of_process(guard, call->pid);
}

/* Points the arguments into `buffer`, or with NULL at the caller's own memory. */
static struct system_call place_memory(const struct guarded_call *call, char *buffer)
{
    struct system_call placed = call->call;
    for (size_t i = 0; i < G_N_ELEMENTS(call->memory) && call->memory[i].argument; i++) {
        const struct call_memory *memory = &call->memory[i];
        const void *own = memory->input ? memory->input : memory->output;
        placed.arguments[memory->argument] = (long)(buffer ? buffer : own);
        if (buffer && memory->input)
            memcpy(buffer, memory->input, memory->size);
        if (buffer)
            buffer += memory->size;
    }
    return placed;
}

static void copy_output(const struct guarded_call *call, const char *buffer, long result)
{
    bool gives_size = call->call.number == SYS_pread64 || call->call.number == SYS_getdents64;
    for (size_t i = 0; result >= 0 && i < G_N_ELEMENTS(call->memory); buffer += call->memory[i++].size) {
        if (call->memory[i].output)
            memcpy(call->memory[i].output, buffer, gives_size ? (size_t)result : call->memory[i].size);
    }
}

static long call_directly(const struct guarded_call *call)
{
    struct system_call placed = place_memory(call, NULL);
    const long *arguments = placed.arguments;
    long result =
        syscall(placed.number, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4]);
    return result < 0 ? -errno : result;
}

static long call_through(struct guard *guard, struct deputy *deputy, const struct guarded_call *call,
                         int64_t patience_ns)
{
    /* A descriptor is gone as soon as its closing begins. */
    bool closes = call->call.number == SYS_close;
    struct subject closed = closes ? subject_of(call) : (struct subject){0};
    struct system_call placed = place_memory(call, deputy_buffer(deputy));
    int64_t left_ns = patience_ns;
    if (!deputy_call(deputy, &placed, &left_ns)) {
        leave_stalled(guard, call, closes ? closed : subject_of(call), deputy);
        return -ETIME;
    }
    long result = deputy_result(deputy);
    copy_output(call, deputy_buffer(deputy), result);
    /* It may be a process's environment. */
    if (call->kind == SUBJECT_PROCESS && call->call.number == SYS_pread64 && result > 0)
        explicit_bzero(deputy_buffer(deputy), (size_t)result);
    disengage(guard, deputy, patience_ns - left_ns);
    return result;
}

long guard_call(const struct guarded_call *call)
{
    struct guard *guard = the_guard();
    struct deputy *deputy = NULL;
    int64_t patience_ns = 0;
    long result = -ETIME;
    if (engage(guard, call, &deputy, &patience_ns))
        result = deputy ? call_through(guard, deputy, call, patience_ns) : call_directly(call);
    if (result >= 0)
        return result;
    errno = (int)-result;
    guard_note_failure();
    return -1;
}

void guard_close(int fd)
{
    struct guard *guard = the_guard();
    struct guarded_call call = {{SYS_close, {fd}}, .kind = SUBJECT_FILE, .fd = fd};
    struct deputy *deputy = NULL;
    int64_t patience_ns = 0;
    if (!engage(guard, &call, &deputy, &patience_ns)) {
        LOCK_FOR_SCOPE(&guard->lock);
        g_array_append_val(guard->unclosed, fd);
    } else if (deputy) {
        call_through(guard, deputy, &call, patience_ns);
    } else {
        close(fd);
    }
}

/* NULL if there are none to try. */
static GArray *take_unclosed(struct guard *guard)
{
    LOCK_FOR_SCOPE(&guard->lock);
    if (guard->stalls)
        end_stalls(guard);
    if (!guard->may_close)
        return NULL;
    guard->may_close = false;
    GArray *taken = guard->unclosed;
    guard->unclosed = g_array_new(FALSE, FALSE, sizeof(int));
    return taken;
}

bool guard_tidy(void)
{
    struct guard *guard = the_guard();
    g_autoptr(GArray) unclosed = take_unclosed(guard);
    for (guint i = 0; unclosed && i < unclosed->len; i++)
        guard_close(g_array_index(unclosed, int, i));
    LOCK_FOR_SCOPE(&guard->lock);
    return guard->stalls && (guard->stalls->len || guard->unclosed->len);
}

bool guard_has_started(pid_t pid)
{
    struct guard *guard = the_guard();
    LOCK_FOR_SCOPE(&guard->lock);
    bool found = guard->closer && companion_pid(guard->closer) == pid;
    for (guint i = 0; !found && guard->deputies && i < guard->deputies->len; i++)
        found = companion_pid(deputy_companion(guard->deputies->pdata[i])) == pid;
    return found;
}

int64_t guard_cpu_ns(void)
{
    struct guard *guard = the_guard();
    LOCK_FOR_SCOPE(&guard->lock);
    int64_t cpu_ns = guard->ended_cpu_ns;
    for (guint i = 0; guard->deputies && i < guard->deputies->len; i++)
        cpu_ns += cpu_ns_of(guard->deputies->pdata[i]);
    return cpu_ns;
}
