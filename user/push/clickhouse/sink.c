/* Sends profiles to ClickHouse: first the frames and stacks that it lacks, then the windows that refer to
 * them.
 *
 * A window of day D needs its stacks and their frames there with last_seen >= D, since that is what expiry
 * keeps. So the first host to see a stack on a day sends it, and the others only ask. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/interner.h"
#include "push/clickhouse/layout.h"
#include "push/clickhouse/rows.h"
#include "push/clickhouse/schema.h"
#include "push/sink.h"

#define SENT_MAX_STACKS 65536
/* Asking again now and then mends a server that lost rows without any request failing. */
#define SENT_LIFETIME_NS (3600 * NS_PER_S)

struct clickhouse_sink {
    struct sink sink;
    struct clickhouse *server;
    struct interner
        *sent_stacks; /* IDs of stacks that the server has for `day`; NULL until its tables are checked */
    int64_t day;
    int64_t sent_since_ns;
};

/* The frames or the stacks of the profile that is being sent. */
struct dictionary {
    const char *table;
    const char *columns;
    void (*put_row)(GString *rows, const struct fleet_ids *ids, uint32_t index);
    const uint64_t *ids;
    uint32_t count;
    bool *to_send;
};

/* Every window makes well-formed rows, so a 400 or a 413 more likely comes of a proxy or an altered table. */
static enum push_verdict judge(long status)
{
    return status == 408 || status == 429 || status >= 500 ? VERDICT_RETRY : VERDICT_HOLD;
}

/* Clears `to_send` for the rows that the server has. */
static bool ask(struct clickhouse_sink *sink, struct dictionary *dictionary, GError **error)
{
    g_autoptr(GArray) wanted = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    for (uint32_t i = 0; i < dictionary->count; i++) {
        if (dictionary->to_send[i])
            g_array_append_val(wanted, dictionary->ids[i]);
    }
    g_autofree char *is_fresh = g_strdup_printf("toUInt16(last_seen) >= %" PRId64, sink->day);
    struct reader rows;
    if (!clickhouse_look_up(sink->server, dictionary->table, "DISTINCT id", is_fresh, wanted, &rows, error))
        return false;
    AUTO(interner) present = interner_create();
    while (reader_left(&rows)) {
        uint64_t id = reader_le(&rows, sizeof(id));
        interner_add(present, &id, sizeof(id));
    }
    for (uint32_t i = 0, number; i < dictionary->count; i++) {
        if (dictionary->to_send[i] && interner_find(present, &dictionary->ids[i], sizeof(uint64_t), &number))
            dictionary->to_send[i] = false;
    }
    return clickhouse_check_rows(sink->server, &rows, error);
}

static bool tell(struct clickhouse_sink *sink, const struct dictionary *dictionary,
                 const struct fleet_ids *ids, GError **error)
{
    g_autoptr(GString) rows = g_string_new(NULL);
    for (uint32_t i = 0; i < dictionary->count; i++) {
        if (dictionary->to_send[i]) {
            dictionary->put_row(rows, ids, i);
            row_put_integer(rows, (uint64_t)sink->day, 2);
        }
    }
    return clickhouse_insert(sink->server, dictionary->table, dictionary->columns, rows, error);
}

static bool send_stacks(struct clickhouse_sink *sink, const struct fleet_ids *ids, GError **error)
{
    const struct profile *profile = ids->profile;
    g_autofree bool *new_stacks = g_new0(bool, profile_stack_count(profile));
    g_autofree bool *new_frames = g_new0(bool, profile_frame_count(profile) + 1);
    struct dictionary stacks = {"stacks",    STACK_COLUMNS ", last_seen",  rows_put_stack,
                                ids->stacks, profile_stack_count(profile), new_stacks};
    struct dictionary frames = {"frames",    FRAME_COLUMNS ", last_seen",  rows_put_frame,
                                ids->frames, profile_frame_count(profile), new_frames};
    size_t count;
    const struct sample *samples = profile_samples(profile, &count);
    for (size_t i = 0; i < count; i++) {
        /* Known a little early; a failure forgets them all. */
        uint32_t sent_count = interner_count(sink->sent_stacks);
        if (interner_add(sink->sent_stacks, &ids->stacks[samples[i].stack], sizeof(uint64_t)) == sent_count)
            new_stacks[samples[i].stack] = true;
    }
    if (!ask(sink, &stacks, error))
        return false;
    for (stack_id id = 0; id < stacks.count; id++) {
        size_t depth;
        const frame_id *stack = profile_stack(profile, id, &depth);
        for (size_t i = 0; new_stacks[id] && i < depth; i++)
            new_frames[stack[i]] = true;
    }
    return ask(sink, &frames, error) && tell(sink, &frames, ids, error) && tell(sink, &stacks, ids, error);
}

/* Behind one address, a cluster's servers would each get tables of their own, and a part of the windows. */
static bool create_tables(struct clickhouse *server, GError **error)
{
    g_autofree char *cluster = NULL;
    if (!layout_find_cluster(server, &cluster, error))
        return false;
    if (cluster)
        return fail(error,
                    "%s has no tables in %s, and is one of the servers of the cluster %s; make them with "
                    "'hearth clickhouse create --cluster %s', or without --cluster for this server alone",
                    endpoint_url(server->endpoint), server->database, cluster, cluster);
    return clickhouse_schema_apply(server, &(struct schema_plan){.database = server->database}, error);
}

static bool prepare(struct clickhouse_sink *sink, const struct profile *profile, GError **error)
{
    int64_t day = 0, now_ns = clock_monotonic_ns();
    for (window_id id = 0; id < profile_window_count(profile); id++)
        day = MAX(day, window_time_s(profile_window(profile, id)) / SECONDS_PER_DAY);
    /* One host with a wild clock must not make a stack that all share expire. */
    day = MIN(day, LAST_SEEN_MAX_DAY);
    if (sink->sent_stacks && day == sink->day && now_ns - sink->sent_since_ns < SENT_LIFETIME_NS)
        return true;
    bool exists;
    if (!clickhouse_schema_find(sink->server, &exists, error) ||
        (!exists && !create_tables(sink->server, error)) || !clickhouse_prepare_inserts(sink->server, error))
        return false;
    interner_destroy(sink->sent_stacks);
    sink->sent_stacks = interner_create();
    sink->day = day;
    sink->sent_since_ns = now_ns;
    return true;
}

static bool send_rows(struct clickhouse_sink *sink, const struct profile *profile, GError **error)
{
    AUTO(fleet_ids) ids = fleet_ids_create(profile);
    if (!send_stacks(sink, ids, error))
        return false;
    g_autoptr(GString) rows = g_string_new(NULL);
    rows_put_windows(rows, ids);
    return clickhouse_insert(sink->server, "windows", WINDOW_COLUMNS, rows, error);
}

static void judge_failure(const struct clickhouse *server, bool prepared, struct attempt *attempt)
{
    attempt_judge(attempt, &server->response, judge);
    enum clickhouse_code code = clickhouse_error_code(server);
    long status = server->response.status;
    /* It means nothing that other windows were accepted. A shard that takes no rows fails only those with a
     * new stack for it, and a proxy's limit only the large ones. Until prepared, none of this one was sent.
     */
    if (attempt->verdict == VERDICT_REFUSED &&
        (!prepared || status == 413 || (code && code != CODE_MEMORY_LIMIT)))
        attempt->verdict = judge(status);
    /* Some versions answer these with 500. */
    if (code == CODE_ACCESS_DENIED || code == CODE_READONLY || code == CODE_SETTING_IS_CONSTRAINED)
        attempt->verdict = VERDICT_HOLD;
}

static bool send_profile(struct sink *base, const struct profile *profile, G_GNUC_UNUSED int64_t number,
                         struct attempt *attempt, GError **error)
{
    struct clickhouse_sink *sink = (struct clickhouse_sink *)base;
    bool prepared = prepare(sink, profile, error);
    bool sent = prepared && send_rows(sink, profile, error);
    if (!sent)
        judge_failure(sink->server, prepared, attempt);
    if (!sent || interner_count(sink->sent_stacks) > SENT_MAX_STACKS)
        g_clear_pointer(&sink->sent_stacks, interner_destroy);
    return sent;
}

static void release(struct sink *base)
{
    struct clickhouse_sink *sink = (struct clickhouse_sink *)base;
    interner_destroy(sink->sent_stacks);
    clickhouse_destroy(sink->server);
}

struct sink *clickhouse_sink_create(const char *url, const atomic_bool *cancel, GError **error)
{
    struct clickhouse *server = clickhouse_create(url, false, cancel, error);
    if (!server)
        return NULL;
    bool is_default = g_str_equal(server->database, CLICKHOUSE_DEFAULT_DATABASE);
    char *address = g_strconcat(endpoint_url(server->endpoint),
                                is_default ? NULL : "/?database=", server->database, NULL);
    struct clickhouse_sink *sink = g_new(struct clickhouse_sink, 1);
    *sink = (struct clickhouse_sink){
        .sink = {.kind = "clickhouse", .address = address, .send = send_profile, .release = release},
        .server = server};
    return &sink->sink;
}
