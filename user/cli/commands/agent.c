/* hearth agent: records for good, into a store. */
#include <malloc.h>
#include <signal.h>
#include <string.h>

#include "agent/agent.h"
#include "base/notice.h"
#include "base/own_pages.h"
#include "cli/command.h"
#include "cli/target/target.h"

enum {
    MALLOC_ARENAS = 2,
    MALLOC_MAP_FROM_BYTES = 256 << 10,
};

extern const struct command agent_command;

/* The flags are applied after the config file, wherever --config stands, so parsing only collects their
 * values: an array of string lists, one for each of agent_option_at. */
static GPtrArray *add_flags(GOptionContext *context)
{
    GPtrArray *values = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    while (agent_option_at(values->len))
        g_ptr_array_add(values, NULL);
    for (guint i = 0; i < values->len; i++) {
        const struct agent_option *option = agent_option_at(i);
        GOptionEntry entries[] = {
            {option->name, option->short_name, 0, G_OPTION_ARG_FILENAME_ARRAY, (void *)&values->pdata[i],
             option->help, option->argument},
            G_OPTION_ENTRY_NULL,
        };
        g_option_context_add_main_entries(context, entries, NULL);
    }
    return values;
}

static bool apply_flags(struct agent_settings *settings, const GPtrArray *values, GError **error)
{
    for (guint i = 0; i < values->len; i++) {
        const char *name = agent_option_at(i)->name;
        char **given = values->pdata[i];
        /* As in `record`, each -e adds events. */
        g_autofree char *events = given && strcmp(name, "event") == 0 ? g_strjoinv(",", given) : NULL;
        for (; given && *given; given++) {
            if (!agent_settings_set(settings, name, events ? events : *given, error)) {
                g_prefix_error(error, "--%s: ", name);
                return false;
            }
        }
    }
    return true;
}

static bool asks_for_the_machine(char **argv)
{
    return g_strv_contains((const char *const *)argv, "-a") ||
           g_strv_contains((const char *const *)argv, "--all");
}

/* The config file's target holds unless the command line has one. */
static bool resolve_target(struct target *target, const struct agent_settings *settings, char **argv,
                           char **launch, GError **error)
{
    if (settings->with_children)
        target_take_children(target);
    if (!target_resolve(target, launch, true, error))
        return false;
    if (target_for_capture(target)->scope != CAPTURE_MACHINE || asks_for_the_machine(argv) ||
        settings->target_arguments->len == 0)
        return true;
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add(builder, argv[0]);
    g_strv_builder_addv(builder, (const char **)settings->target_arguments->pdata);
    g_auto(GStrv) arguments = g_strv_builder_end(builder);
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_option_context_add_group(context, target_options(target));
    return g_option_context_parse_strv(context, &arguments, error) &&
           target_resolve(target, NULL, true, error);
}

static bool parse(int argc, char **argv, struct agent_settings *settings, struct target *target,
                  GError **error)
{
    g_autofree char *config = NULL;
    const GOptionEntry entries[] = {
        {"config", 0, 0, G_OPTION_ARG_FILENAME, &config, "Read lines of `name = value`, named as the flags",
         "FILE"},
        G_OPTION_ENTRY_NULL,
    };
    g_auto(GStrv) launch = NULL;

    g_autoptr(GOptionContext) context = command_options(&agent_command, entries);
    g_autoptr(GPtrArray) flags = add_flags(context);
    g_option_context_add_group(context, target_options(target));
    return command_parse(context, argc, argv, NULL, &launch, error) &&
           (!config || agent_settings_read(settings, config, error)) && apply_flags(settings, flags, error) &&
           resolve_target(target, settings, argv, launch, error);
}

/* After a launched command has its process, so that it inherits none of this. */
static void prepare_for_a_long_run(void)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* Left to itself, glibc gives each thread a heap that keeps the size of its largest moment. */
    mallopt(M_ARENA_MAX, MALLOC_ARENAS);
    mallopt(M_MMAP_THRESHOLD, MALLOC_MAP_FROM_BYTES);
}

static void announce(const struct agent *agent, const struct agent_settings *settings,
                     const struct target *target)
{
    g_autofree char *events = g_strjoinv(", ", (char **)capture_events(agent_capture(agent)));
    if (agent_url(agent))
        notice("listening on %s", agent_url(agent));
    notice("recording %s of %s into %s", events, target_description(target), settings->store_directory);
}

static bool record_until_ended(struct agent *agent, struct target *target, GError **error)
{
    for (;;) {
        enum target_state state =
            target_wait(target, agent_capture(agent), agent_deadline_ns(agent), agent_fd(agent));
        if (state == TARGET_ENDED)
            notice("the target has ended");
        if (state == TARGET_ENDED || state == TARGET_INTERRUPTED)
            return agent_stop(agent, error);
        if (!agent_step(agent, error))
            return false;
    }
}

static int run(int argc, char **argv, GError **error)
{
    AUTO(agent_settings) settings = agent_settings_create();
    AUTO(target) target = target_create();
    if (!parse(argc, argv, settings, target, error) || !target_prepare(target, error))
        return 1;
    prepare_for_a_long_run();
    AUTO(agent) agent = agent_create(settings, target_for_capture(target), error);
    if (!agent || !agent_start(agent, error) || !target_release(target, error))
        return 1;
    own_pages_drop_constants();
    announce(agent, settings, target);
    if (!record_until_ended(agent, target, error))
        return 1;
    g_clear_pointer(&agent, agent_destroy);
    return target_finish(target);
}

const struct command agent_command = {
    .name = "agent",
    .summary = "Record all the time, into a store that can be queried, served and pushed",
    .usage = "[TARGET] [OPTION]...",
    .event_list = EVENTS_LISTED_WITH_DEFAULTS,
    .examples =
        "Examples:\n"
        "  sudo hearth agent --listen 127.0.0.1:7070\n"
        "  sudo hearth agent --cgroup /system.slice/shop.service -e cpu,offcpu --store /srv/profiles\n"
        "  sudo hearth agent --config /etc/hearth/agent.conf --label zone=eu-1\n",
    .run = run,
};
