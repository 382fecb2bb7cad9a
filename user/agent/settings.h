/* The agent's settings. One table gives each a name for both the command line and the config file. */
#pragma once

#include "kubernetes/kubernetes.h"
#include "store/store.h"

#define DEFAULT_STORE_DIRECTORY "/var/lib/hearth"

struct agent_settings {
    char *store_directory;
    struct store_limits limits;
    char **events; /* NULL for the defaults */
    unsigned frequency_hz;
    int64_t interval_ns;
    double max_cpu_share; /* of the whole machine, from 0 to 1 */
    int64_t max_memory_bytes;
    bool java_perf_map;
    GPtrArray *labels; /* "KEY=VALUE"; of two with one key the later holds */
    struct kubernetes_settings kubernetes;

    char *listen;
    char *token_file;
    char *tls_certificate_file;
    char *tls_key_file;
    GPtrArray *allowed_hosts;
    GPtrArray *source_folders;

    GPtrArray *pushes; /* "KIND=URL"; like every list here, with a NULL after its end */
    char *export_directory;
    int64_t export_retention_ns;
    int64_t export_max_bytes;
    char **export_lead_keys, **export_split_keys; /* or NULL */

    GPtrArray *target_arguments; /* the config file's pid, cgroup and all, as "--pid=12" */
    bool with_children;          /* its `children`, which holds for a -p on the command line too */
};

/* With the defaults. */
struct agent_settings *agent_settings_create(void);
void agent_settings_destroy(struct agent_settings *settings);
DEFINE_AUTO(agent_settings, agent_settings_destroy)

struct agent_option {
    const char *name;
    char short_name;
    const char *argument;
    const char *help;
};
const struct agent_option *agent_option_at(size_t index); /* NULL after the last */

/* Adds to a list, and replaces any other setting. An unknown name or a bad value is a usage error. */
bool agent_settings_set(struct agent_settings *settings, const char *name, const char *value, GError **error);

/* Applies lines of `name = value`. An error begins with the file and the line. */
bool agent_settings_read(struct agent_settings *settings, const char *path, GError **error);
