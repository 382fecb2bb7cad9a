#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "kubernetes/json_sieve.h"
#include "kubernetes/pod_table.h"

#undef fail
#include <cmocka.h>

#define HASH "0123456789abcdef0123456789abcdef"
#define LINGER_NS 100

static const char *const no_keys[] = {NULL};

/* The tests write JSON with single quotes. */
static char *as_json(const char *text)
{
    return g_strdelimit(g_strdup(text), "'", '"');
}

static struct pod *parse(const char *metadata, const char *status)
{
    g_autofree char *text =
        g_strdup_printf("{'metadata':{'namespace':'n',%s},'status':{%s}}", metadata, status);
    json_auto_t *object = json_loads(g_strdelimit(text, "'", '"'), 0, NULL);
    assert_non_null(object);
    return pod_parse(object, no_keys);
}

static struct pod *numbered_pod(unsigned number)
{
    g_autofree char *metadata = g_strdup_printf("'uid':'%u','name':'pod'", number);
    return parse(metadata, "");
}

static bool knows(struct pod_table *table, const char *uid, int64_t now_ns)
{
    AUTO(profile) profile = profile_create();
    g_autoptr(GArray) labels = g_array_new(FALSE, FALSE, sizeof(struct label));
    pod_table_label(table, &(struct placement){.pod_uid = (char *)uid}, profile, labels, now_ns);
    return labels->len > 0;
}

static bool print_value(void *out, const json_t *value, bool is_item, G_GNUC_UNUSED GError **error)
{
    g_autofree char *text = value ? json_dumps(value, JSON_COMPACT) : g_strdup("large");
    g_string_append_printf(out, "%s%s ", is_item ? "item " : "", g_strdelimit(text, "\"", '\''));
    return true;
}

static void assert_sieved(const char *input, const char *expected)
{
    static const char *const members[] = {"a", "b", "items", NULL};
    g_autofree char *text = as_json(input);
    g_autoptr(GString) out = g_string_new(NULL);
    AUTO(json_sieve) sieve = json_sieve_create(members, print_value, out);
    g_autoptr(GError) error = NULL;
    for (const char *byte = text; *byte && json_sieve_feed(sieve, byte, 1, &error);)
        byte++;
    if (error || !json_sieve_finish(sieve, &error))
        g_string_append(out, error->message);
    assert_string_equal(out->str, expected);
}

static void the_sieve_keeps_only_what_is_wanted(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{'x':1, 'a':2, 'y':[3,{'a':4}], 'b':[5,'x'], 'z':{}}\n{'x':'}'}", "{'a':2,'b':[5,'x']} {} "},
        {"{'x':'\\',}','y':'\\\\','a':'\\'{'}", "{'a':'\\'{'} "},
        {"{'a':{'x':1,'y':2},'b':{'x':{'b':1},'b':2}}", "{'a':{},'b':{'b':2}} "},
        {"{'a':1,'items':[{'a':[{},{}],'x':1},{'b':2}],'b':[{}]}",
         "item {'a':[{},{}]} item {'b':2} {'a':1,'items':[],'b':[{}]} "},
        {"{'a':{'items':[{}]}}", "{'a':{'items':[{}]}} "},
        {"{'x':[[[[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]]]}", "{} "},
        {"{'a':[[[[[[[[[[[[[[[[[[[[", "it is nested too deeply"},
        {"{}{'a':", "{} it is cut short"},
        {"{'a':]", "it is not JSON"},
        {"<html>", "it is not JSON"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_sieved(cases[i][0], cases[i][1]);
}

static void a_large_item_costs_only_itself(void **state)
{
    (void)state;
    g_autofree char *filler = g_strnfill(100000, 'x');
    g_autofree char *text =
        g_strdup_printf("{'items':[{'x':'%s','a':1},{'a':'%s','b':{'a':'}'}},{'b':2}],'a':3}{'a':'%s'}{}",
                        filler, filler, filler);
    assert_sieved(text, "item {'a':1} item large item {'b':2} {'items':[],'a':3} large {} ");
}

#define OWNER(kind, name)                                                                                    \
    "'ownerReferences':[{'kind':'X','name':'x'},{'controller':true,'kind':'" kind "','name':'" name "'}]"
#define MADE ",'creationTimestamp':'2026-01-31T03:00:07Z'" /* in minute 29497140 */

static void workloads_are_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {OWNER("ReplicaSet", "web-5d8") ",'labels':{'pod-template-hash':'5d8'}", "web"},
        {OWNER("ReplicaSet", "web-5d8") ",'labels':{'rollouts-pod-template-hash':'5d8'}", "web"},
        {OWNER("ReplicaSet", "web-5d8") ",'labels':{'pod-template-hash':'d8'}", "web-5d8"},
        {OWNER("ReplicaSet", "5d8") ",'labels':{'pod-template-hash':'5d8'}", "5d8"},
        {OWNER("ReplicationController", "web-3") ",'labels':{'deploymentconfig':'web'}", "web"},
        {OWNER("Job", "report-29497140") MADE, "report"},
        {OWNER("Job", "report-29490000") MADE, "report"},
        {OWNER("Job", "report-20260131") MADE, "report-20260131"},
        {OWNER("Job", "report-1769828400") MADE, "report-1769828400"},
        {OWNER("Job", "report-29497140"), "report-29497140"},
        {OWNER("Node", "node-1"), "etcd"},
        {OWNER("Cluster", "orders-db"), "orders-db"},
        {"'generateName':'runner-'", "runner"},
        {"'labels':{}", "etcd-node-1"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *metadata = g_strconcat("'uid':'u','name':'etcd-node-1',", cases[i][0], NULL);
        AUTO(pod) pod = parse(metadata, "");
        assert_string_equal(pod->workload, cases[i][1]);
    }
}

static void only_a_mirror_has_another_uid(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {HASH "'}," OWNER("Node", "n"), HASH},
        {HASH "'}", "u"},
        {"11111111-2222-4333-8444-555555555555'}," OWNER("Node", "n"), "u"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *metadata = g_strconcat(
            "'uid':'u','name':'a','annotations':{'kubernetes.io/config.mirror':'", cases[i][0], NULL);
        AUTO(pod) pod = parse(metadata, "");
        assert_string_equal(pod->uid, cases[i][1]);
    }
    assert_null(parse("'uid':'u','name':'\\u001b[2J'", ""));
}

static void a_pod_that_has_left_stays_while_it_is_asked_for(void **state)
{
    (void)state;
    AUTO(pod_table) table = pod_table_create(no_keys, LINGER_NS);
    for (unsigned number = 0; number < 3; number++)
        pod_table_put(table, numbered_pod(number), number > 0, 0);
    pod_table_put(table, parse("'uid':'3','name':'job'", "'phase':'Succeeded'"), false, 0);
    assert_true(knows(table, "1", 90));
    pod_table_expire(table, 150);
    assert_true(knows(table, "0", 150) && knows(table, "1", 150));
    assert_false(knows(table, "2", 150) || knows(table, "3", 150));

    /* After a long outage, the list lacks a pod whose last samples are still to be labelled. */
    pod_table_begin_list(table, 1000);
    pod_table_put(table, numbered_pod(1), false, 1000);
    pod_table_expire(table, 1001);
    assert_true(knows(table, "0", 1002));
    pod_table_expire(table, 2000);
    assert_true(!knows(table, "0", 2000) && knows(table, "1", 2000));
}

static void pods_that_have_left_give_way_and_present_ones_do_not(void **state)
{
    (void)state;
    AUTO(pod_table) table = pod_table_create(no_keys, LINGER_NS);
    pod_table_put(table, numbered_pod(0), false, 0);
    unsigned number = 1;
    for (; number < 10000; number++)
        pod_table_put(table, numbered_pod(number), true, 0);
    assert_true(knows(table, "0", 0) && !knows(table, "1", 0) && knows(table, "9999", 0));
    assert_int_equal(pod_table_counts(table).dropped, 0);
    for (; number < 20000; number++)
        pod_table_put(table, numbered_pod(number), false, 0);
    struct pod_counts counts = pod_table_counts(table);
    assert_true(knows(table, "0", 0) && counts.bytes <= POD_TABLE_MAX_BYTES && counts.dropped > 0);
    assert_int_equal(counts.present + counts.dropped, 10001);
}

static void a_container_that_restarts_for_ever_takes_bounded_room(void **state)
{
    (void)state;
    AUTO(pod_table) table = pod_table_create(no_keys, LINGER_NS);
    size_t bytes[200];
    for (unsigned run = 0; run < G_N_ELEMENTS(bytes); run++) {
        g_autofree char *status =
            g_strdup_printf("'containerStatuses':[{'name':'app','containerID':'cri-o://%064u'}]", run);
        pod_table_put(table, parse("'uid':'u','name':'a'", status), false, 0);
        bytes[run] = pod_table_counts(table).bytes;
    }
    assert_int_equal(bytes[100], bytes[199]);
    g_autofree char *nested = g_strdup_printf("/podu/crio-%064u.scope/docker/" HASH HASH, 180);
    g_autofree char *name = pod_table_container_name(
        table, &(struct placement){nested, NULL, HASH HASH, .pod_uid = "u"}, &(int64_t){0});
    assert_string_equal(name, "app");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_sieve_keeps_only_what_is_wanted),
        cmocka_unit_test(a_large_item_costs_only_itself),
        cmocka_unit_test(workloads_are_named),
        cmocka_unit_test(only_a_mirror_has_another_uid),
        cmocka_unit_test(a_pod_that_has_left_stays_while_it_is_asked_for),
        cmocka_unit_test(pods_that_have_left_give_way_and_present_ones_do_not),
        cmocka_unit_test(a_container_that_restarts_for_ever_takes_bounded_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
