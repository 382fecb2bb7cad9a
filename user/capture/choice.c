#include "capture/choice.h"

#include <sched.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/notice.h"
#include "base/rooted.h"
#include "capture/capture.h"
#include "capture/perf_event.h"
#include "capture/warm_up.h"
#include "object/object_file.h"

#define TRACEPOINT_PREFIX "tracepoint:"
#define UPROBE_PREFIX "uprobe:"

static const struct {
    const char *name;
    const char *tracepoint; /* that it cannot do without */
} fixed_events[EVENT_FIRST_TRACEPOINT] = {
    [EVENT_CPU] = {"cpu", NULL},
    [EVENT_OFFCPU] = {"offcpu", "sched_switch"},
    [EVENT_RUNQ] = {"runq", "sched_switch"},
    [EVENT_WAKEUP] = {"wakeup", "sched_waking"},
    [EVENT_SWITCHES] = {"switches", "sched_switch"},
    [EVENT_FAULTS] = {"faults", "rss_stat"},
    [EVENT_DISK] = {"disk", "block_bio_queue"},
    [EVENT_TCP_CONNECT] = {"tcp-connect", "inet_sock_set_state"},
    [EVENT_TCP_ACCEPT] = {"tcp-accept", "sys_exit"},
    [EVENT_TCP_SEND] = {"tcp-send", "sys_exit"},
    [EVENT_TCP_RECEIVE] = {"tcp-receive", "sys_exit"},
    [EVENT_LLC_MISSES] = {"llc-misses", NULL},
    [EVENT_STALLS] = {"stalls", NULL},
    [EVENT_CYCLES] = {"cycles", NULL},
    [EVENT_INSTRUCTIONS] = {"instructions", NULL},
};

static const struct {
    const char *name;
    const char *letter; /* as ps shows it */
} wait_states[WAIT_STATES] = {
    [WAIT_INTERRUPTIBLE] = {"interruptible", "S"},
    [WAIT_UNINTERRUPTIBLE] = {"uninterruptible", "D"},
    [WAIT_IDLE] = {"idle", "I"},
    [WAIT_STOPPED] = {"stopped", "T"},
};

static enum event_code find_fixed(const char *name)
{
    enum event_code code = 0;
    while (code < EVENT_FIRST_TRACEPOINT && strcmp(fixed_events[code].name, name) != 0)
        code++;
    return code;
}

/* The two parts after a probe's prefix; the second may hold more colons. */
static char **split_probe(const char *name)
{
    g_auto(GStrv) parts = g_strsplit(strchr(name, ':') + 1, ":", 2);
    return g_strv_length(parts) == 2 && *parts[0] && *parts[1] ? g_steal_pointer(&parts) : NULL;
}

bool choice_check_name(const char *name, GError **error)
{
    if (g_str_has_prefix(name, TRACEPOINT_PREFIX) || g_str_has_prefix(name, UPROBE_PREFIX)) {
        g_auto(GStrv) parts = split_probe(name);
        return parts ||
               fail_usage(error, "'%s' lacks a part; write tracepoint:CATEGORY:NAME or uprobe:FILE:SYMBOL",
                          name);
    }
    const struct event_kind *kind = event_kind_find(name);
    if (strcmp(name, "all") == 0 || find_fixed(name) < EVENT_FIRST_TRACEPOINT || (kind && kind->parts[0]))
        return true;
    g_autoptr(GString) known = g_string_new(NULL);
    for (enum event_code code = 0; code < EVENT_FIRST_TRACEPOINT; code++)
        g_string_append_printf(known, "%s, ", fixed_events[code].name);
    return fail_usage(error,
                      "unknown event '%s'; the events are %swall, tcp, cpi, all, tracepoint:CATEGORY:NAME "
                      "and uprobe:FILE:SYMBOL",
                      name, known->str);
}

static void add(struct choice *choice, enum event_code code, const char *name)
{
    choice->names[__builtin_popcountll(choice->codes)] = choice->events[code].name = g_strdup(name);
    choice->codes |= EVENT_BIT(code);
}

static bool add_fixed(struct choice *choice, const struct machine *machine, enum event_code code,
                      GError **error)
{
    const char *name = fixed_events[code].name, *tracepoint = fixed_events[code].tracepoint;
    if (choice_has(choice, code))
        return true;
    if (tracepoint && !machine_has_tracepoint(machine, tracepoint))
        return fail(error, "%s needs the tracepoint %s, and this kernel was built without it", name,
                    tracepoint);
    if (event_is_counter(code)) {
        AUTO_FD counter = perf_event_open_counter(code, (unsigned)MAX(sched_getcpu(), 0), 1);
        if (counter < 0 && (errno == ENOENT || errno == EOPNOTSUPP || errno == EINVAL || errno == ENODEV))
            return fail(
                error, "this machine has no hardware counter for %s; virtual machines often have none", name);
        if (counter < 0)
            return fail_errno(error, "cannot open the hardware counter for %s", name);
    }
    add(choice, code, name);
    return true;
}

static void add_all(struct choice *choice, const struct machine *machine)
{
    g_autoptr(GString) counters = g_string_new(NULL);
    for (enum event_code code = 0; code < EVENT_FIRST_TRACEPOINT; code++) {
        g_autoptr(GError) error = NULL;
        if (add_fixed(choice, machine, code, &error))
            continue;
        if (event_is_counter(code))
            g_string_append_printf(counters, "%s%s", counters->len ? ", " : "", fixed_events[code].name);
        else
            notice("skipping an event: %s", error->message);
    }
    if (counters->len)
        notice("skipping %s: this machine has no hardware counter for them; virtual machines often have none",
               counters->str);
}

static int find_system_call(const char *name)
{
    static const struct {
        const char *name;
        int number;
    } calls[] = {
#include "system_calls.h"
        /* The tracepoints go by the kernel's own names for these. */
        {"newfstat", SYS_fstat},
        {"newuname", SYS_uname},
        {"sendfile64", SYS_sendfile},
        {"umount", SYS_umount2},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++) {
        if (strcmp(calls[i].name, name) == 0)
            return calls[i].number;
    }
    return NO_SYSTEM_CALL;
}

/* The tracepoints of single system calls exist only in tracefs; the kernel has one for them all. */
static bool resolve_tracepoint(struct chosen_event *event, const struct machine *machine, char **parts,
                               GError **error)
{
    static const char *const shared[] = {"sys_enter", "sys_exit"};
    const char *name = parts[1];
    event->system_call = NO_SYSTEM_CALL;
    for (size_t i = 0; i < G_N_ELEMENTS(shared) && event->system_call == NO_SYSTEM_CALL; i++) {
        if (g_str_has_prefix(name, shared[i]) && name[strlen(shared[i])] == '_')
            event->system_call = find_system_call(name + strlen(shared[i]) + 1);
        if (event->system_call != NO_SYSTEM_CALL)
            name = shared[i];
    }
    event->probe = g_strdup(name);
    return machine_has_tracepoint_anywhere(machine, name) ||
           fail(error, "this kernel has no tracepoint %s:%s; 'perf list tracepoint' shows those that it has",
                parts[0], parts[1]);
}

struct symbol_search {
    const char *wanted;
    uint64_t file_offset;
    unsigned matches;
};

static void match_function(const char *name, const char *demangled, uint64_t file_offset,
                           uint64_t size G_GNUC_UNUSED, void *data)
{
    struct symbol_search *search = data;
    if ((strcmp(name, search->wanted) != 0 && strcmp(demangled, search->wanted) != 0) ||
        file_offset == search->file_offset)
        return;
    search->file_offset = file_offset;
    search->matches++;
}

static bool resolve_uprobe(struct chosen_event *event, char **parts, GError **error)
{
    g_autofree char *soname = g_strconcat(parts[0], ".so.6", NULL); /* as of libc, libm and libstdc++ */
    if (strchr(parts[0], '/') || g_file_test(parts[0], G_FILE_TEST_IS_REGULAR))
        event->probe = g_canonicalize_filename(parts[0], NULL);
    else if (!(event->probe = g_find_program_in_path(parts[0])) &&
             !(event->probe = find_system_library(parts[0])) && !(event->probe = find_system_library(soname)))
        return fail(error, "there is no program or library %s; give its path", parts[0]);
    int fd = rooted_open_file(-1, event->probe, 0);
    if (fd < 0)
        return fail_errno(error, "cannot read %s", event->probe);
    AUTO(object_file) object = object_file_open(fd, event->probe, -1, error);
    if (!object)
        return false;
    struct symbol_search search = {.wanted = parts[1]};
    object_file_for_each_function(object, match_function, &search);
    event->file_offset = search.file_offset;
    /* Of a symbol with several versions, this is the one that programs link to. */
    if (search.matches > 1 && !object_file_find_symbol(object, parts[1], NULL, &event->file_offset))
        return fail(error, "%u functions in %s are named %s; give one's mangled name", search.matches,
                    event->probe, parts[1]);
    return search.matches > 0 || fail(error, "%s has no function %s", event->probe, parts[1]);
}

static bool add_probe(struct choice *choice, const struct machine *machine, const char *name, GError **error)
{
    enum event_code code;
    if (choice_find(choice, name, &code))
        return true;
    bool is_tracepoint = g_str_has_prefix(name, TRACEPOINT_PREFIX);
    enum event_code first = is_tracepoint ? EVENT_FIRST_TRACEPOINT : EVENT_FIRST_UPROBE;
    enum event_code end = is_tracepoint ? EVENT_FIRST_UPROBE : EVENT_CODES;
    code = first;
    while (code < end && choice_has(choice, code))
        code++;
    if (code == end)
        return fail_usage(error, "a recording can have at most %u %s", end - first,
                          is_tracepoint ? "tracepoints" : "uprobes");
    add(choice, code, name);
    g_auto(GStrv) parts = split_probe(name);
    return is_tracepoint ? resolve_tracepoint(&choice->events[code], machine, parts, error)
                         : resolve_uprobe(&choice->events[code], parts, error);
}

static bool add_named(struct choice *choice, const struct machine *machine, const char *name, GError **error)
{
    if (!choice_check_name(name, error))
        return false;
    if (strcmp(name, "all") == 0) {
        add_all(choice, machine);
        return true;
    }
    if (strchr(name, ':'))
        return add_probe(choice, machine, name, error);
    const char *const *parts = event_kind_find(name)->parts;
    if (!parts[0])
        return add_fixed(choice, machine, find_fixed(name), error);
    while (*parts && add_fixed(choice, machine, find_fixed(*parts), error))
        parts++;
    return !*parts;
}

struct choice *choice_create(const struct machine *machine, const char *const *names, GError **error)
{
    AUTO(choice) choice = g_new0(struct choice, 1);
    for (; *names; names++) {
        if (!add_named(choice, machine, *names, error))
            return NULL;
    }
    return g_steal_pointer(&choice);
}

void choice_destroy(struct choice *choice)
{
    for (size_t code = 0; choice && code < EVENT_CODES; code++) {
        g_free(choice->events[code].name);
        g_free(choice->events[code].probe);
    }
    g_free(choice);
}

bool choice_find(const struct choice *choice, const char *name, enum event_code *code)
{
    for (*code = 0; *code < EVENT_CODES; ++*code) {
        if (g_strcmp0(choice->events[*code].name, name) == 0)
            return true;
    }
    return false;
}

bool capture_check_event(struct machine **machine, const char *name, GError **error)
{
    if (!choice_check_name(name, error) || (!*machine && !(*machine = machine_open(error))))
        return false;
    AUTO(choice) choice = choice_create(*machine, (const char *const[]){name, NULL}, error);
    return choice != NULL;
}

bool wait_states_parse(const char *text, uint32_t *states, GError **error)
{
    g_auto(GStrv) words = g_strsplit(text ? text : "", ",", -1);
    *states = words[0] ? 0 : (1U << WAIT_STATES) - 1;
    for (char **word = words; *word; word++) {
        unsigned state = 0;
        while (state < WAIT_STATES && strcmp(*word, wait_states[state].name) != 0 &&
               strcmp(*word, wait_states[state].letter) != 0)
            state++;
        if (state == WAIT_STATES)
            return fail_usage(error,
                              "'%s' is not a state; the states are interruptible (S), uninterruptible (D), "
                              "idle (I) and stopped (T)",
                              *word);
        *states |= 1U << state;
    }
    return true;
}

const char *wait_state_name(uint64_t state)
{
    return state < WAIT_STATES ? wait_states[state].name : NULL;
}
