/* tracepoint:CATEGORY:NAME, which counts hits. Each has a slot, and each slot a program. */
#include <sys/syscall.h>

#include "capture/kernel/skeleton.h"
#include "capture/load/event_source.h"

#define SLOT(slot)                                                                                           \
    {                                                                                                        \
        "on_tracepoint_" #slot, EVENT_BIT(EVENT_FIRST_TRACEPOINT + (slot)),                                  \
            .traits = PROGRAM_WALKS | PROGRAM_SKIPS_LOSE                                                     \
    }

static const struct source_program programs[TRACEPOINT_SLOTS + 1] = {
    SLOT(0), SLOT(1), SLOT(2), SLOT(3), SLOT(4), SLOT(5), SLOT(6), SLOT(7),
};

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
static bool resolve(struct chosen_event *event, enum event_code code G_GNUC_UNUSED,
                    const struct machine *machine, GError **error)
{
    g_auto(GStrv) parts = event_set_split_probe(event->name);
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

static bool configure(const struct source_setup *setup, GError **error G_GNUC_UNUSED)
{
    for (size_t slot = 0; slot < TRACEPOINT_SLOTS; slot++)
        setup->settings->tracepoint_calls[slot] =
            setup->event_set->events[EVENT_FIRST_TRACEPOINT + slot].system_call;
    return true;
}

static struct bpf_link *attach(struct capture_bpf *skeleton, const struct chosen_event *event,
                               enum event_code code)
{
    const char *program = programs[code - EVENT_FIRST_TRACEPOINT].name;
    return bpf_program__attach_raw_tracepoint(bpf_object__find_program_by_name(skeleton->obj, program),
                                              event->probe);
}

const struct event_source tracepoints_source = {
    .programs = programs, .resolve = resolve, .configure = configure, .attach = attach};
