/* tcp-connect, tcp-accept, tcp-send and tcp-receive. */
#include <arpa/inet.h>
#include <sys/syscall.h>

#include "capture/kernel/skeleton.h"
#include "capture/load/event_source.h"
#include "capture/stacks/stack_table.h"

#define CONNECT EVENT_BIT(EVENT_TCP_CONNECT)
#define ACCEPT EVENT_BIT(EVENT_TCP_ACCEPT)
/* A listener's queue is long, and an accepted connection may stay silent. */
#define ARRIVALS_PER_CONNECT 8

static bool spares_system_calls(const volatile struct settings *settings)
{
    return settings->spares_system_calls;
}

static bool watches_system_calls(const volatile struct settings *settings)
{
    return !settings->spares_system_calls;
}

static const struct source_program programs[] = {
    {"on_connect_outcome", CONNECT, .traits = PROGRAM_STAYS},
    {"on_connect", CONNECT, PROGRAM_WALKS, .essential = "inet_sock_set_state"},
    {"on_socket_call_exit", TRANSFER_EVENTS, PROGRAM_WALKS | PROGRAM_SKIPS_MAY_LOSE, .essential = "sys_exit",
     .is_needed = watches_system_calls},
    {"on_socket_end", ACCEPT, PROGRAM_STAYS, .is_needed = spares_system_calls},
    {"on_arrival", ACCEPT, PROGRAM_STAYS | PROGRAM_SKIPS_MAY_LOSE, .is_needed = spares_system_calls},
    {"on_untraced_call_exit", ACCEPT, PROGRAM_WALKS | PROGRAM_IS_DEAR, .is_needed = spares_system_calls},
    {"on_socket_send", EVENT_BIT(EVENT_TCP_SEND), .traits = PROGRAM_WALKS},
    {"on_socket_receive", EVENT_BIT(EVENT_TCP_RECEIVE), .traits = PROGRAM_WALKS},
    {0},
};

/* Half the usual rate: a server makes both for every request, from its deepest stacks. */
#define TRANSFER_ALLOWANCE                                                                                   \
    {                                                                                                        \
        .per_second = 25, .burst = 2000                                                                      \
    }

static const struct source_budget budgets[] = {
    {BUDGET_CONNECTS, CONNECT, .of_agent = AGENT_ALLOWANCE},
    {BUDGET_ACCEPTS, ACCEPT, .of_agent = AGENT_ALLOWANCE},
    {BUDGET_SENDS, EVENT_BIT(EVENT_TCP_SEND), .of_agent = TRANSFER_ALLOWANCE},
    {BUDGET_RECEIVES, EVENT_BIT(EVENT_TCP_RECEIVE), .of_agent = TRANSFER_ALLOWANCE},
    {0},
};

static const struct source_under_way under_way = {EVENT_TCP_CONNECT, "connects_in_flight",
                                                  .outlasts_windows = true};

static void fill_socket_calls(struct settings *settings)
{
    static const struct {
        int number;
        enum socket_call call;
    } calls[] = {
        {SYS_accept, CALL_ACCEPT},
        {SYS_accept4, CALL_ACCEPT},
        {SYS_write, CALL_SEND},
        {SYS_writev, CALL_SEND},
        {SYS_pwritev2, CALL_SEND},
        {SYS_sendto, CALL_SEND},
        {SYS_sendmsg, CALL_SEND},
        {SYS_sendfile, CALL_SEND},
        {SYS_sendmmsg, CALL_SEND_MANY},
        {SYS_read, CALL_RECEIVE},
        {SYS_readv, CALL_RECEIVE},
        {SYS_preadv2, CALL_RECEIVE},
        {SYS_recvfrom, CALL_RECEIVE_FROM},
        {SYS_recvmsg, CALL_RECEIVE_MESSAGE},
        {SYS_recvmmsg, CALL_RECEIVE_MANY},
        {SYS_splice, CALL_SPLICE},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++)
        settings->socket_calls[calls[i].number] = (uint8_t)calls[i].call;
}

static bool configure(const struct source_setup *setup, GError **error G_GNUC_UNUSED)
{
    fill_socket_calls(setup->settings);
    /* Without sched_exit_tp, waits need the ends of system calls anyway. Whoever names accepts wants them
     * all. */
    setup->settings->spares_system_calls = setup->options->continuous &&
                                           event_set_has(setup->event_set, EVENT_TCP_ACCEPT) &&
                                           !g_strv_contains(setup->options->events, "tcp-accept") &&
                                           machine_has_tracepoint(setup->machine, "sock_send_length") &&
                                           machine_has_tracepoint(setup->machine, "sched_exit_tp");
    if (setup->settings->spares_system_calls)
        bpf_map__set_max_entries(setup->skeleton->maps.arrivals,
                                 ARRIVALS_PER_CONNECT * setup->limits->in_flight);
    if (event_set_has(setup->event_set, EVENT_TCP_CONNECT))
        bpf_map__set_max_entries(setup->skeleton->maps.connects_in_flight, setup->limits->in_flight);
    return true;
}

/* A connect's result, and not its peer. */
static uint64_t account_detail(const struct count_key *key)
{
    return key->detail & ID_SPARE_BITS;
}

static char *peer_name(const struct stack_entry *item)
{
    if (!item)
        return g_strdup(NAME_UNKNOWN);
    struct in6_addr address;
    memcpy(&address, item->peer.address, sizeof(address));
    char text[INET6_ADDRSTRLEN];
    if (IN6_IS_ADDR_V4MAPPED(&address))
        return g_strdup_printf("%s:%u", inet_ntop(AF_INET, &address.s6_addr[12], text, sizeof(text)),
                               (unsigned)item->peer.port);
    return g_strdup_printf("[%s]:%u", inet_ntop(AF_INET6, &address, text, sizeof(text)),
                           (unsigned)item->peer.port);
}

static label_set_id label(struct profile *profile, label_set_id set, const struct count_key *key,
                          struct stack_table *stack_table)
{
    static const char *const results[ID_SPARE_BITS + 1] = {"pending", "established", "failed"};
    static const char *const origins[ID_SPARE_BITS + 1] = {
        [ORIGIN_OPENED] = CONNECTION_OPENED, [ORIGIN_ACCEPTED] = CONNECTION_ACCEPTED};
    if (key->event != EVENT_TCP_CONNECT)
        return profile_with_label(profile, set, LABEL_CONNECTION, origins[key->detail & ID_SPARE_BITS]);
    g_autofree char *peer =
        peer_name(stack_table_find(stack_table, key->detail & ~ID_SPARE_BITS, RECORD_PEER));
    set = profile_with_label(profile, set, "peer", peer);
    return profile_with_label(profile, set, "result", results[key->detail & ID_SPARE_BITS]);
}

const struct event_source tcp_source = {
    .programs = programs,
    .budgets = budgets,
    .under_way = &under_way,
    .configure = configure,
    .account_detail = account_detail,
    .label = label,
};
