#include "agent/settings.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"
#include "export/lines/source_search.h"
#include "push/push.h"

#define HOUR_NS (3600 * NS_PER_S)
#define DAY_NS (24 * HOUR_NS)
#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.-"

enum {
    SMALLEST_STORE_BYTES = 128 << 10,
    /* The rings and maps grow with the CPUs, and so does what there is to record. */
    DEFAULT_MEMORY_BYTES = 384 << 20,
    DEFAULT_MEMORY_BYTES_PER_CPU = 12 << 20,
    HIGHEST_FREQUENCY_HZ = 20000,
};

static bool set_text(void *field, const char *value, GError **error)
{
    g_free(*(char **)field);
    *(char **)field = g_strdup(value);
    return *value || fail_usage(error, "the value is empty");
}

static bool add_text(void *field, const char *value, G_GNUC_UNUSED GError **error)
{
    g_ptr_array_add(*(GPtrArray **)field, g_strdup(value));
    return true;
}

static bool set_duration(void *field, const char *value, GError **error)
{
    return parse_duration(value, field, error);
}

static bool set_size(void *field, const char *value, GError **error)
{
    return parse_size(value, field, error);
}

static bool set_store_size(void *field, const char *value, GError **error)
{
    const int64_t *bytes = field;
    return parse_size(value, field, error) && (*bytes == 0 || *bytes >= SMALLEST_STORE_BYTES ||
                                               fail_usage(error, "a store needs at least 128K"));
}

static bool set_memory_size(void *field, const char *value, GError **error)
{
    return parse_size(value, field, error) &&
           (*(int64_t *)field > 0 ||
            fail_usage(error, "the agent needs some memory; give a size such as 384M"));
}

static bool set_interval(void *field, const char *value, GError **error)
{
    const int64_t *interval_ns = field;
    return parse_duration(value, field, error) &&
           ((*interval_ns >= 100 * NS_PER_MS && *interval_ns <= HOUR_NS) ||
            fail_usage(error, "a window lasts from 100ms to 1h"));
}

static bool set_frequency(void *field, const char *value, GError **error)
{
    guint64 frequency_hz;
    if (!g_ascii_string_to_unsigned(value, 10, 1, HIGHEST_FREQUENCY_HZ, &frequency_hz, NULL))
        return fail_usage(error, "'%s' is not a frequency from 1 to %d", value, HIGHEST_FREQUENCY_HZ);
    *(unsigned *)field = (unsigned)frequency_hz;
    return true;
}

static bool set_share(void *field, const char *value, GError **error)
{
    char *end;
    double percent = g_ascii_strtod(value, &end);
    if (!(percent > 0 && percent <= 100) || (*end && strcmp(end, "%") != 0))
        return fail_usage(error, "'%s' is not a percentage above 0 and at most 100", value);
    *(double *)field = percent / 100;
    return true;
}

static bool set_java(void *field, const char *value, GError **error)
{
    *(bool *)field = strcmp(value, "perfmap") == 0;
    return *(bool *)field || strcmp(value, "auto") == 0 ||
           fail_usage(error, "'%s' is neither auto nor perfmap", value);
}

static bool set_events(void *field, const char *value, GError **error)
{
    g_auto(GStrv) events = g_strsplit(value, ",", -1);
    for (char **event = events; *event; event++) {
        if (strcmp(g_strstrip(*event), "all") != 0 && !event_kind_find(*event))
            return fail_usage(error, "'%s' is not an event; 'hearth doctor' lists those of this machine",
                              *event);
    }
    g_strfreev(*(char ***)field);
    *(char ***)field = g_steal_pointer(&events);
    return *value || fail_usage(error, "no event is named");
}

static bool add_label(void *field, const char *value, GError **error)
{
    static const char *const own_labels[] = {LABEL_PROCESS, LABEL_PID,   LABEL_THREAD,
                                             LABEL_TID,     LABEL_STATE, NULL};
    g_autofree char *key = g_strndup(value, strspn(value, NAME_CHARACTERS));
    const char *rest = value + strlen(key);
    if (!(g_ascii_isalpha(key[0]) || key[0] == '_') || rest[0] != '=' || !rest[1])
        return fail_usage(
            error, "'%s' is not a label; write it like zone=eu-1, with a key of letters, digits and _.-",
            value);
    if (g_strv_contains(own_labels, key))
        return fail_usage(error, "the label '%s' is hearth's own; choose another key", key);
    return add_text(field, value, error);
}

static bool set_keys(void *field, const char *value, GError **error)
{
    g_auto(GStrv) keys = g_strsplit(value, ",", -1);
    for (char **key = keys; *key; key++) {
        if (!*g_strstrip(*key) || (*key)[strspn(*key, NAME_CHARACTERS)])
            return fail_usage(error, "'%s' is not a label's key; write them like service,pod_name", *key);
    }
    g_strfreev(*(char ***)field);
    *(char ***)field = g_steal_pointer(&keys);
    return true;
}

static bool add_source_folder(void *field, const char *value, GError **error)
{
    return source_folders_check((char *[]){(char *)value, NULL}, error) && add_text(field, value, error);
}

static bool add_push(void *field, const char *value, GError **error)
{
    return push_check((char *[]){(char *)value, NULL}, error) && add_text(field, value, error);
}

#define AT(field) offsetof(struct agent_settings, field)

static const struct {
    struct agent_option option;
    bool (*set)(void *field, const char *value, GError **error);
    size_t offset;
} rows[] = {
    {{"store", 0, "DIR", "Where to keep the profiles (" DEFAULT_STORE_DIRECTORY ")"},
     set_text,
     AT(store_directory)},
    {{"event", 'e', "EVENT,...", "What to record (those marked * below)"}, set_events, AT(events)},
    {{"frequency", 'F', "HZ", "CPU samples a second (19)"}, set_frequency, AT(frequency_hz)},
    {{"interval", 0, "DURATION", "The length of a window (10s)"}, set_interval, AT(interval_ns)},
    {{"java", 0, "auto|perfmap", "Where Java's names come from (auto)"}, set_java, AT(java_perf_map)},
    {{"retention", 0, "DURATION", "How long to keep profiles (30d; 0: for ever)"},
     set_duration,
     AT(limits.retention_ns)},
    {{"roll-up-after", 0, "DURATION", "When windows give way to five-minute sums (1d; 0: never)"},
     set_duration,
     AT(limits.detail_ns)},
    {{"max-size", 0, "SIZE", "How large the store may grow (1G; 0: no limit)"},
     set_store_size,
     AT(limits.max_bytes)},
    {{"max-cpu", 0, "PERCENT", "The most of the machine that recording may cost (1.4)"},
     set_share,
     AT(max_cpu_share)},
    {{"max-memory", 0, "SIZE", "The most memory that recording may take (384M; more past 32 CPUs)"},
     set_memory_size,
     AT(max_memory_bytes)},
    {{"label", 0, "KEY=VALUE", "A label for every sample (may repeat)"}, add_label, AT(labels)},
    {{"kubernetes", 0, "NODE", "Label samples with the names of this Kubernetes node's pods"},
     set_text,
     AT(kubernetes.node)},
    {{"kubernetes-url", 0, "URL", "The API server (that of the cluster that hearth runs in)"},
     set_text,
     AT(kubernetes.url)},
    {{"pod-label", 0, "KEY", "A label of the pods to add too, as pod_label_KEY (may repeat)"},
     add_text,
     AT(kubernetes.label_keys)},
    {{"listen", 0, "HOST:PORT", "Serve the web page, profiles and metrics"}, set_text, AT(listen)},
    {{"token-file", 0, "FILE", "Ask every request for the token in this file"}, set_text, AT(token_file)},
    {{"tls-cert", 0, "FILE", "Serve HTTPS with this PEM certificate chain"},
     set_text,
     AT(tls_certificate_file)},
    {{"tls-key", 0, "FILE", "The certificate's private key"}, set_text, AT(tls_key_file)},
    {{"allow-host", 0, "NAME", "A further name to answer to (may repeat)"}, add_text, AT(allowed_hosts)},
    {{"source", 0, "DIR", SOURCE_FOLDER_HELP}, add_source_folder, AT(source_folders)},
    {{"push", 0, "KIND=URL", "Send windows to clickhouse, pyroscope or otlp (may repeat)"},
     add_push,
     AT(pushes)},
    {{"export-dir", 0, "DIR", "Write a folded file for each event and window"},
     set_text,
     AT(export_directory)},
    {{"export-retention", 0, "DURATION", "How long to keep those files (1h; 0: for ever)"},
     set_duration,
     AT(export_retention_ns)},
    {{"export-max-size", 0, "SIZE", "How much of them to keep (1G; 0: no limit)"},
     set_size,
     AT(export_max_bytes)},
    {{"export-lead", 0, "KEY,...", "Begin each stack in them with these labels, such as service"},
     set_keys,
     AT(export_lead_keys)},
    {{"export-split", 0, "KEY,...", "Write a file for each value of these labels"},
     set_keys,
     AT(export_split_keys)},
};

struct agent_settings *agent_settings_create(void)
{
    struct agent_settings *settings = g_new(struct agent_settings, 1);
    *settings = (struct agent_settings){
        .store_directory = g_strdup(DEFAULT_STORE_DIRECTORY),
        .limits = {.retention_ns = 30 * DAY_NS, .max_bytes = 1 << 30, .detail_ns = DAY_NS},
        .frequency_hz = 19,
        .interval_ns = 10 * NS_PER_S,
        .max_cpu_share = 0.014,
        .max_memory_bytes =
            MAX(DEFAULT_MEMORY_BYTES, sysconf(_SC_NPROCESSORS_ONLN) * DEFAULT_MEMORY_BYTES_PER_CPU),
        .export_retention_ns = HOUR_NS,
        .export_max_bytes = 1 << 30,
        .labels = g_ptr_array_new_null_terminated(1, g_free, TRUE),
        .kubernetes.label_keys = g_ptr_array_new_null_terminated(1, g_free, TRUE),
        .allowed_hosts = g_ptr_array_new_null_terminated(1, g_free, TRUE),
        .source_folders = g_ptr_array_new_null_terminated(1, g_free, TRUE),
        .pushes = g_ptr_array_new_null_terminated(1, g_free, TRUE),
        .target_arguments = g_ptr_array_new_null_terminated(1, g_free, TRUE),
    };
    g_ptr_array_add(settings->labels, g_strconcat(LABEL_HOST "=", g_get_host_name(), NULL));
    return settings;
}

void agent_settings_destroy(struct agent_settings *settings)
{
    if (!settings)
        return;
    g_free(settings->store_directory);
    g_strfreev(settings->events);
    g_ptr_array_unref(settings->labels);
    g_free(settings->kubernetes.node);
    g_free(settings->kubernetes.url);
    g_ptr_array_unref(settings->kubernetes.label_keys);
    g_free(settings->listen);
    g_free(settings->token_file);
    g_free(settings->tls_certificate_file);
    g_free(settings->tls_key_file);
    g_ptr_array_unref(settings->allowed_hosts);
    g_ptr_array_unref(settings->source_folders);
    g_ptr_array_unref(settings->pushes);
    g_free(settings->export_directory);
    g_strfreev(settings->export_lead_keys);
    g_strfreev(settings->export_split_keys);
    g_ptr_array_unref(settings->target_arguments);
    g_free(settings);
}

const struct agent_option *agent_option_at(size_t index)
{
    return index < G_N_ELEMENTS(rows) ? &rows[index].option : NULL;
}

bool agent_settings_set(struct agent_settings *settings, const char *name, const char *value, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        if (strcmp(name, rows[i].option.name) == 0)
            return rows[i].set((char *)settings + rows[i].offset, value, error);
    }
    return fail_usage(error, "'%s' is not a setting; 'hearth agent --help' lists them", name);
}

static bool read_switch(const char *value, bool *is_on, GError **error)
{
    *is_on = strcmp(value, "true") == 0;
    return *is_on || strcmp(value, "false") == 0 ||
           fail_usage(error, "'%s' is neither true nor false", value);
}

static bool set_from_file(struct agent_settings *settings, const char *name, const char *value,
                          GError **error)
{
    bool all = false;
    if (strcmp(name, "children") == 0)
        return read_switch(value, &settings->with_children, error);
    if (strcmp(name, "pid") == 0 || strcmp(name, "cgroup") == 0)
        g_ptr_array_add(settings->target_arguments, g_strdup_printf("--%s=%s", name, value));
    else if (strcmp(name, "all") != 0)
        return agent_settings_set(settings, name, value, error);
    else if (!read_switch(value, &all, error))
        return false;
    if (all)
        g_ptr_array_add(settings->target_arguments, g_strdup("--all"));
    return true;
}

static char *unquote(char *value)
{
    size_t length = strlen(value);
    if (length < 2 || value[0] != '"' || value[length - 1] != '"')
        return value;
    value[length - 1] = '\0';
    return value + 1;
}

/* GKeyFile would neither tell the line of a key nor let one repeat. */
static bool read_line(struct agent_settings *settings, char *line, GError **error)
{
    if (!*line || *line == '#' || strcmp(line, "[agent]") == 0)
        return true;
    char *equals = strchr(line, '=');
    if (!equals)
        return fail_usage(error, "write a setting like interval = 10s");
    *equals = '\0';
    return set_from_file(settings, g_strchomp(line), unquote(g_strchug(equals + 1)), error);
}

bool agent_settings_read(struct agent_settings *settings, const char *path, GError **error)
{
    g_autofree char *text = NULL;
    gsize size;
    if (access(path, R_OK) != 0)
        return fail_errno(error, "cannot read the config file %s", path);
    if (!g_file_get_contents(path, &text, &size, error))
        return false;
    if (strlen(text) != size)
        return fail_usage(error, "%s is not a text file", path);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (size_t i = 0; lines[i]; i++) {
        if (!read_line(settings, g_strstrip(lines[i]), error)) {
            g_prefix_error(error, "%s:%zu: ", path, i + 1);
            return false;
        }
    }
    return true;
}
