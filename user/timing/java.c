#include "timing/java.h"

#include <string.h>

#include "base/clock.h"
#include "base/notice.h"
#include "process/members.h"
#include "runtime/hotspot/attach/attach.h"
#include "timing/java_counters.h"
#include "timing/mailbox.h"
#include "timing/path_totals.h"

enum {
    RESTORE_PATIENCE_S = 20,
    POLL_US = 5000,
    MAX_JVMS = 4096, /* that a launched command starts */
    COMM_BYTES = 16,
};

/* A mailbox, and the JVM that it was made for; for a launched command, any number of JVMs. */
struct contact {
    struct mailbox *mailbox;
    pid_t pid; /* 0 for a launched command */
    char *process;
    bool inherited; /* through JAVA_TOOL_OPTIONS */
    bool keep_launcher;
};

struct java_timing {
    GPtrArray *names;
    struct profile *profile;
    GArray *contacts;
    struct thread_ids *threads;
    size_t room_bytes; /* for the figures of all the JVMs */
    bool met_jvm;
};

static void clear_contact(void *data)
{
    struct contact *contact = data;
    mailbox_destroy(contact->mailbox, contact->keep_launcher);
    g_free(contact->process);
}

struct java_timing *java_timing_create(GPtrArray *names, struct profile *profile)
{
    struct java_timing *timing = g_new(struct java_timing, 1);
    *timing = (struct java_timing){names,
                                   profile,
                                   g_array_new(FALSE, FALSE, sizeof(struct contact)),
                                   thread_ids_create(),
                                   JAVA_FIGURES_BYTES,
                                   false};
    g_array_set_clear_func(timing->contacts, clear_contact);
    return timing;
}

void java_timing_destroy(struct java_timing *timing)
{
    if (!timing)
        return;
    g_array_unref(timing->contacts);
    thread_ids_destroy(timing->threads);
    g_free(timing);
}

static struct contact *add_contact(struct java_timing *timing, int root_fd, pid_t pid, GError **error)
{
    struct contact contact = {.mailbox = mailbox_create(root_fd, timing->names, error), .pid = pid};
    if (!contact.mailbox)
        return NULL;
    char *name = pid ? procfs_read(pid, "comm", COMM_BYTES, NULL, NULL) : NULL;
    contact.process = name ? g_strchomp(name) : g_strdup("java");
    g_array_append_val(timing->contacts, contact);
    return &g_array_index(timing->contacts, struct contact, timing->contacts->len - 1);
}

bool is_java_launcher(const char *command)
{
    return strcmp(command, "java") == 0 || g_str_has_suffix(command, "/java");
}

char **java_timing_adapt_command(struct java_timing *timing, char *const *argv, GError **error)
{
    struct contact *contact = add_contact(timing, -1, 0, error);
    if (!contact)
        return NULL;
    g_autofree char *option = g_strdup_printf("-javaagent:%s=%s", mailbox_launcher(contact->mailbox),
                                              mailbox_path(contact->mailbox));
    g_autoptr(GStrvBuilder) adapted = g_strv_builder_new();
    g_strv_builder_add(adapted, argv[0]);
    if (is_java_launcher(argv[0])) {
        g_strv_builder_add(adapted, option);
    } else {
        const char *present = g_getenv("JAVA_TOOL_OPTIONS");
        g_autofree char *options = present ? g_strconcat(present, " ", option, NULL) : g_strdup(option);
        contact->inherited = g_setenv("JAVA_TOOL_OPTIONS", options, TRUE);
    }
    g_strv_builder_addv(adapted, (const char **)argv + 1);
    return g_strv_builder_end(adapted);
}

bool java_timing_set_command_user(struct java_timing *timing, uid_t uid, gid_t gid, GError **error)
{
    return timing->contacts->len == 0 ||
           mailbox_give_to(g_array_index(timing->contacts, struct contact, 0).mailbox, uid, gid, error);
}

static bool check_attachable(pid_t pid, GError **error)
{
    if (jvm_vendor_of(pid) == JVM_VENDOR_OPENJ9)
        return fail(error,
                    "cannot attach to process %d, an OpenJ9 JVM; launch it with 'hearth time -- java ...'",
                    pid);
    if (jvm_refuses_agents(pid))
        return fail(
            error,
            "process %d runs with -XX:-EnableDynamicAgentLoading; launch it with 'hearth time -- java ...'",
            pid);
    if (!jvm_attach_check(pid, error)) {
        g_prefix_error(error, "cannot attach to process %d: ", pid);
        return false;
    }
    return true;
}

static bool check_java_agent(struct java_timing *timing, const struct contact *contact, GError **error)
{
    AUTO_FD fd = mailbox_open_counters(contact->mailbox, 0);
    g_autoptr(GBytes) counters = fd < 0 ? NULL : java_counters_read(fd);
    if (!counters)
        return fail(error, "the Java agent did not start in process %d; its standard error may say why",
                    contact->pid);
    if (!java_counters_check(counters, timing->names, error)) {
        g_prefix_error(error, "cannot time methods in process %d: ", contact->pid);
        return false;
    }
    timing->met_jvm = true;
    return true;
}

bool java_timing_attach(struct java_timing *timing, pid_t pid, GError **error)
{
    struct procfs_status status;
    AUTO_FD root_fd = procfs_open_root(pid, error);
    if (root_fd < 0 || !procfs_read_status(pid, &status, error) || !check_attachable(pid, error))
        return false;
    struct contact *contact = add_contact(timing, root_fd, pid, error);
    if (!contact)
        return false;
    struct mailbox *mailbox = contact->mailbox;
    if (mailbox_give_to(mailbox, status.uid, status.gid, error) &&
        jvm_attach_load_agent(pid, mailbox_launcher(mailbox), mailbox_path(mailbox), error) &&
        check_java_agent(timing, contact, error))
        return true;
    g_array_set_size(timing->contacts, timing->contacts->len - 1);
    return false;
}

void java_timing_look_at_threads(struct java_timing *timing, pid_t pid)
{
    thread_ids_look(timing->threads, pid);
}

void java_timing_list_slow_stretches(struct java_timing *timing, GArray *stretches)
{
    for (guint i = 0; i < timing->contacts->len; i++) {
        const struct contact *contact = &g_array_index(timing->contacts, struct contact, i);
        for (unsigned number = 0; number < MAX_JVMS; number++) {
            AUTO_FD fd = mailbox_open_counters(contact->mailbox, number);
            if (fd < 0)
                break;
            int64_t own_pid;
            java_counters_state(fd, &own_pid);
            g_autoptr(GBytes) counters = java_counters_read(fd);
            if (counters)
                java_counters_list_slow_stretches(counters, contact->pid ? contact->pid : (pid_t)own_pid,
                                                  timing->threads, stretches);
        }
    }
}

static void collect(struct java_timing *timing, const struct contact *contact, int fd, int64_t deadline_ns)
{
    int64_t own_pid;
    enum java_agent_state state = java_counters_state(fd, &own_pid);
    pid_t pid = contact->pid ? contact->pid : (pid_t)own_pid;
    for (; state <= JAVA_AGENT_RUNNING && process_is_alive(pid); state = java_counters_state(fd, &own_pid)) {
        if (clock_monotonic_ns() > deadline_ns) {
            notice("process %d does not answer; it will restore its methods when it runs again", pid);
            break;
        }
        g_usleep(POLL_US);
    }
    g_autoptr(GBytes) counters = java_counters_read(fd);
    g_autoptr(GError) failure = NULL;
    if (!counters)
        return;
    thread_ids_look(timing->threads, pid);
    timing->met_jvm = true;
    if (java_counters_check(counters, timing->names, &failure))
        java_counters_add(counters, timing->profile,
                          path_totals_labels(timing->profile, contact->process, pid), timing->threads,
                          &timing->room_bytes);
    else
        notice("cannot time methods in process %d: %s", pid, failure->message);
}

void java_timing_finish(struct java_timing *timing, bool command_lives_on)
{
    struct contact *contacts = (struct contact *)timing->contacts->data;
    for (guint i = 0; i < timing->contacts->len; i++) {
        mailbox_hang_up(contacts[i].mailbox);
        contacts[i].keep_launcher = contacts[i].inherited && command_lives_on;
    }
    int64_t deadline_ns = clock_monotonic_ns() + RESTORE_PATIENCE_S * NS_PER_S;
    for (guint i = 0; i < timing->contacts->len; i++) {
        for (unsigned number = 0; number < MAX_JVMS; number++) {
            AUTO_FD fd = mailbox_open_counters(contacts[i].mailbox, number);
            if (fd < 0)
                break;
            collect(timing, &contacts[i], fd, deadline_ns);
        }
    }
}

bool java_timing_met_jvm(const struct java_timing *timing)
{
    return timing->met_jvm;
}
