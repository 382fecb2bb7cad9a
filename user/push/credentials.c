#include "push/credentials.h"

#include <stdio.h>
#include <string.h>

#define SECRET_MAX_BYTES 65536

static char *variable_name(const char *kind, const char *suffix)
{
    g_autofree char *upper = g_ascii_strup(kind, -1);
    return g_strconcat("HEARTH_", upper, "_", suffix, NULL);
}

static const char *variable(const char *name)
{
    const char *value = g_getenv(name);
    return value && *value ? value : NULL;
}

static bool find_file(const char *kind, const char *what, const char **path, GError **error)
{
    g_autofree char *suffix = g_strconcat(what, "_FILE", NULL);
    g_autofree char *name = variable_name(kind, suffix);
    *path = variable(name);
    /* The path stays out of the message: it may be the secret itself, put in the wrong variable. */
    return !*path || access(*path, R_OK) == 0 ||
           fail_errno(error, "cannot read the file that %s names", name);
}

static bool read_secret(const char *path, const char *name, char **value, GError **error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return fail_errno(error, "cannot read the file that %s_FILE names", name);
    g_autofree char *text = g_malloc(SECRET_MAX_BYTES + 1);
    size_t size = fread(text, 1, SECRET_MAX_BYTES + 1, file);
    bool failed = ferror(file);
    fclose(file);
    if (failed || size > SECRET_MAX_BYTES || memchr(text, 0, size))
        return fail(error, "%s_FILE must name a text file of at most 64 KiB", name);
    while (size && (text[size - 1] == '\n' || text[size - 1] == '\r'))
        size--;
    *value = size ? g_strndup(text, size) : NULL;
    return true;
}

/* Leaves `*value` NULL when neither variable is set. */
static bool load(const char *kind, const char *what, char **value, GError **error)
{
    g_autofree char *name = variable_name(kind, what);
    const char *path;
    if (!find_file(kind, what, &path, error))
        return false;
    if (path && variable(name))
        return fail_usage(error, "both %s and %s_FILE are set; keep one", name, name);
    if (path)
        return read_secret(path, name, value, error);
    *value = g_strdup(variable(name));
    return true;
}

static void add_secret(struct credentials *credentials, const char *secret)
{
    if (secret && *secret)
        g_ptr_array_add(credentials->secrets, g_strdup(secret));
}

static bool add_header(struct credentials *credentials, const char *name, const char *value, GError **error)
{
    for (const char *c = value; *c; c++) {
        if (g_ascii_iscntrl(*c))
            return fail_usage(error, "the value for the %s header must be one line of text", name);
    }
    g_ptr_array_add(credentials->headers, g_strconcat(name, ": ", value, NULL));
    return true;
}

static bool add_authorization(struct credentials *credentials, const char *kind, GError **error)
{
    g_autofree char *user = NULL, *password = NULL, *token = NULL;
    if (!load(kind, "USER", &user, error) || !load(kind, "PASSWORD", &password, error) ||
        !load(kind, "TOKEN", &token, error))
        return false;
    g_autofree char *prefix = variable_name(kind, "");
    if (token && (user || password))
        return fail_usage(error, "%sTOKEN cannot be used with a user and password; keep one", prefix);
    if (password && !user)
        return fail_usage(error, "%sPASSWORD needs %sUSER", prefix, prefix);
    if (!user && !token)
        return true;
    g_autofree char *pair = user ? g_strconcat(user, ":", password, NULL) : NULL;
    g_autofree char *proof = pair ? g_base64_encode((const guchar *)pair, strlen(pair)) : g_strdup(token);
    g_autofree char *value = g_strconcat(pair ? "Basic " : "Bearer ", proof, NULL);
    add_secret(credentials, proof);
    add_secret(credentials, password);
    return add_header(credentials, "Authorization", value, error);
}

static bool add_other_headers(struct credentials *credentials, const char *kind, GError **error)
{
    g_autofree char *tenant = NULL, *headers = NULL;
    if (!load(kind, "TENANT", &tenant, error) || !load(kind, "HEADERS", &headers, error) ||
        (tenant && !add_header(credentials, "X-Scope-OrgID", tenant, error)))
        return false;
    g_auto(GStrv) lines = g_strsplit(headers ? headers : "", "\n", 0);
    for (char **line = lines; *line; line++) {
        if (!*g_strstrip(*line))
            continue;
        size_t name_length = strspn(*line, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_");
        if (!name_length || (*line)[name_length] != ':') {
            g_autofree char *name = variable_name(kind, "HEADERS");
            return fail_usage(error, "line %td of %s is not 'Name: value'", line - lines + 1, name);
        }
        (*line)[name_length] = 0;
        const char *value = g_strchug(*line + name_length + 1);
        const char *last_word = strrchr(value, ' ');
        add_secret(credentials, value);
        add_secret(credentials, last_word ? last_word + 1 : NULL);
        if (!add_header(credentials, *line, value, error))
            return false;
    }
    return true;
}

struct credentials *credentials_load(const char *kind, GError **error)
{
    AUTO(credentials) credentials = g_new0(struct credentials, 1);
    credentials->headers = g_ptr_array_new_with_free_func(g_free);
    credentials->secrets = g_ptr_array_new_with_free_func(g_free);
    if (!add_authorization(credentials, kind, error) || !add_other_headers(credentials, kind, error) ||
        !find_file(kind, "CA", &credentials->ca_path, error) ||
        !find_file(kind, "CERT", &credentials->certificate_path, error) ||
        !find_file(kind, "KEY", &credentials->key_path, error))
        return NULL;
    return g_steal_pointer(&credentials);
}

void credentials_destroy(struct credentials *credentials)
{
    if (!credentials)
        return;
    g_ptr_array_unref(credentials->headers);
    g_ptr_array_unref(credentials->secrets);
    g_free(credentials);
}

void credentials_redact(const struct credentials *credentials, GString *text)
{
    for (guint i = 0; i < credentials->secrets->len; i++)
        g_string_replace(text, credentials->secrets->pdata[i], "***", 0);
}
