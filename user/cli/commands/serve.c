/* hearth serve: the agent's page and routes over a store or a fleet's ClickHouse, without recording. */
#include <signal.h>
#include <string.h>

#include "agent/routes/routes.h"
#include "base/notice.h"
#include "cli/command.h"
#include "export/lines/source_search.h"
#include "push/push.h"
#include "symbolize/afterwards.h"

extern const struct command serve_command;

struct arguments {
    char *store, *clickhouse;
    char **allowed_hosts, **symbol_folders, **source_folders;
};

static void clear_arguments(struct arguments *arguments)
{
    g_free(arguments->store);
    g_free(arguments->clickhouse);
    g_strfreev(arguments->allowed_hosts);
    g_strfreev(arguments->symbol_folders);
    g_strfreev(arguments->source_folders);
}

static bool parse(int argc, char **argv, struct arguments *arguments, struct agent_settings *settings,
                  GError **error)
{
    const GOptionEntry entries[] = {
        {"store", 0, 0, G_OPTION_ARG_FILENAME, &arguments->store, "An agent's store, or a copy of one",
         "DIR"},
        {"clickhouse", 0, 0, G_OPTION_ARG_FILENAME, &arguments->clickhouse,
         "The server that a fleet pushes to", "URL"},
        {"listen", 0, 0, G_OPTION_ARG_FILENAME, &settings->listen, "Where to serve the page", "HOST:PORT"},
        {"token-file", 0, 0, G_OPTION_ARG_FILENAME, &settings->token_file,
         "Ask every request for the token in this file", "FILE"},
        {"tls-cert", 0, 0, G_OPTION_ARG_FILENAME, &settings->tls_certificate_file,
         "Serve HTTPS with this PEM certificate chain", "FILE"},
        {"tls-key", 0, 0, G_OPTION_ARG_FILENAME, &settings->tls_key_file, "The certificate's private key",
         "FILE"},
        {"allow-host", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &arguments->allowed_hosts,
         "A further name to answer to (may repeat)", "NAME"},
        SYMBOLS_OPTION(&arguments->symbol_folders),
        {"source", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &arguments->source_folders, SOURCE_FOLDER_HELP, "DIR"},
        G_OPTION_ENTRY_NULL,
    };
    g_autoptr(GOptionContext) context = command_options(&serve_command, entries);
    if (!command_parse(context, argc, argv, NULL, NULL, error))
        return false;
    for (char **name = arguments->allowed_hosts; name && *name; name++)
        g_ptr_array_add(settings->allowed_hosts, g_strdup(*name));
    if (!arguments->store && !arguments->clickhouse)
        return fail_usage(error, "give either --store or --clickhouse");
    return settings->listen || fail_usage(error, "give an address, such as --listen 127.0.0.1:7070");
}

/* A store must be there. A server that is down may come back, and the page says what is wrong meanwhile. */
static bool check_source(const struct source *source, GError **error)
{
    if (!source->kind->is_fleet)
        return source->kind->latest(source, &(struct source_query){0}, &(int64_t){0}, error);
    g_autofree char *destination = g_strconcat("clickhouse=", source->location, NULL);
    return push_check((char *[]){destination, NULL}, error);
}

static bool serve_until_stopped(const struct agent_settings *settings, struct page_services *services,
                                GError **error)
{
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    signal(SIGPIPE, SIG_IGN);
    AUTO(http_server) server = NULL;
    if (!http_server_create(settings, &server, error))
        return false;
    /* Before the server's threads begin, so that they leave the signals to this one. */
    pthread_sigmask(SIG_BLOCK, &stops, NULL);
    if (!http_server_start(server, routes_answer_page, services, error))
        return false;
    notice("listening on %s", http_server_url(server));
    sigwait(&stops, &(int){0});
    return true;
}

static int run(int argc, char **argv, GError **error)
{
    __attribute__((cleanup(clear_arguments))) struct arguments arguments = {0};
    AUTO(agent_settings) settings = agent_settings_create();
    struct page_services services = {0};
    if (!parse(argc, argv, &arguments, settings, error) ||
        !source_choose(arguments.store, arguments.clickhouse, &services.source, error) ||
        !source_folders_check(arguments.source_folders, error) || !check_source(&services.source, error))
        return 1;
    AUTO(symbol_files) symbols = symbol_files_create(arguments.symbol_folders, error);
    if (!symbols)
        return 1;
    symbol_files_answer_requests(symbols);
    services.source.symbols = symbols;
    services.source.text_folders = arguments.source_folders;
    services.work_slots = work_slots_create(false);
    bool served = serve_until_stopped(settings, &services, error);
    work_slots_destroy(services.work_slots);
    return !served;
}

const struct command serve_command = {
    .name = "serve",
    .summary = "Serve the web page over a fleet's ClickHouse, or over a store",
    .usage = "(--store DIR | --clickhouse URL) --listen HOST:PORT [OPTION]...",
    .examples =
        "It needs no root. Any address but loopback needs a token. ClickHouse's credentials come from\n"
        "HEARTH_CLICKHOUSE_USER and HEARTH_CLICKHOUSE_PASSWORD_FILE.\n\n"
        "Examples:\n"
        "  hearth serve --clickhouse http://profiles:8123 --listen 127.0.0.1:7070\n"
        "  hearth serve --store ./copy-of-shop-1 --listen 127.0.0.1:7070\n"
        "  hearth serve --clickhouse http://profiles:8123 --listen :7070 --token-file token\n",
    .run = run,
};
