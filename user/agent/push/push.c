#include "agent/push/push.h"

bool push_check(char *const *pushes, GError **error)
{
    return !pushes || !pushes[0] || fail_usage(error, "this build cannot push to %s", pushes[0]);
}

bool push_profile(const char *push, G_GNUC_UNUSED const struct profile *profile, GError **error)
{
    return fail_usage(error, "this build cannot push to %s", push);
}

struct delivery {
    int destinations;
};

struct delivery *delivery_start(const struct delivery_settings *settings, GError **error)
{
    return push_check(settings->pushes, error) ? g_new0(struct delivery, 1) : NULL;
}

void delivery_append_metrics(G_GNUC_UNUSED struct delivery *delivery, G_GNUC_UNUSED GString *out)
{
}

void delivery_stop(struct delivery *delivery)
{
    g_free(delivery);
}

struct profile *clickhouse_query(const char *url, G_GNUC_UNUSED const struct fleet_query *query,
                                 GError **error)
{
    error_set(error, HEARTH_ERROR_USAGE, "this build cannot query %s", url);
    return NULL;
}
