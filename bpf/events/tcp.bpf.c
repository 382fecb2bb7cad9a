/* tcp-connect from a socket's changes of state. tcp-accept, tcp-send and tcp-receive from the ends of system
 * calls, so that a call is one call however the kernel divides its work, on every kernel alike. Where the
 * socket tracepoints exist, they add what moves outside those calls: io_uring, and the kernel's own sockets.
 *
 * But a program at the end of system calls slows every call of the machine. So the agent may count all sends
 * and receives at those tracepoints, and accepts as arrivals.h does. It then watches the calls only in
 * slices, for what nothing else shows.
 */
#include <bpf/bpf_endian.h>

#include "bpf/events/arrivals.h"
#include "bpf/kernel/loops.h"
#include "bpf/record/accounts.h"

#define AF_INET 2
#define AF_INET6 10
#define IPPROTO_TCP 6
#define IPPROTO_MPTCP 262
#define SOCK_STREAM 1
#define TCP_ESTABLISHED 1
#define TCP_SYN_SENT 2
#define TCP_SYN_RECV 3
#define TCP_CLOSE 7
#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define MSG_PEEK 0x2
#define MSG_ERRQUEUE 0x2000
#define MAX_MESSAGES 1024
/* struct mmsghdr */
#define MESSAGE_BYTES 64
#define MESSAGE_LENGTH_OFFSET 56

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct in6_addr {
    union {
        __u8 u6_addr8[16];
    } in6_u;
};

struct sock_common {
    __be32 skc_daddr;
    __be16 skc_dport;
    unsigned short skc_family;
    struct in6_addr skc_v6_daddr;
};

struct sock {
    struct sock_common __sk_common;
    struct {
        int owned;
    } sk_lock;
    __u16 sk_type;
    __u16 sk_protocol;
    __u32 sk_max_ack_backlog;
};

struct inet_bind_bucket {
    signed char fastreuse;
};

struct inet_connection_sock {
    struct inet_bind_bucket *icsk_bind_hash;
};

struct socket {
    struct sock *sk;
};
#pragma clang attribute pop

/* By the address of the struct sock. The tally is what the connect adds if it has no outcome. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1); /* set by the loader */
    __type(key, __u64);
    __type(value, struct tally);
} connects_in_flight SEC(".maps");

/* 0 for what is no Internet stream. */
static __always_inline __u16 stream_protocol(const struct sock *sock)
{
    unsigned short family = BPF_CORE_READ(sock, __sk_common.skc_family);
    bool is_stream = (family == AF_INET || family == AF_INET6) && BPF_CORE_READ(sock, sk_type) == SOCK_STREAM;
    return is_stream ? BPF_CORE_READ(sock, sk_protocol) : 0;
}

static __always_inline bool is_tcp(const struct sock *sock)
{
    __u16 protocol = stream_protocol(sock);
    return protocol == IPPROTO_TCP || protocol == IPPROTO_MPTCP;
}

/* An accepted socket is a copy of its listener, backlog and all. A port that connect chose is marked -1. */
static __always_inline enum connection_origin origin_of(const struct sock *sock)
{
    if (BPF_CORE_READ(sock, sk_protocol) != IPPROTO_TCP)
        return ORIGIN_NOT_KNOWN;
    if (BPF_CORE_READ(sock, sk_max_ack_backlog))
        return ORIGIN_ACCEPTED;
    const struct inet_connection_sock *connection = (const void *)sock;
    return BPF_CORE_READ(connection, icsk_bind_hash, fastreuse) == -1 ? ORIGIN_OPENED : ORIGIN_NOT_KNOWN;
}

static __always_inline __u64 name_peer(struct scratch *scratch, const struct sock *sock)
{
    __be16 port = BPF_CORE_READ(sock, __sk_common.skc_dport);
    struct peer *peer = (struct peer *)scratch->walk.words;
    *peer = (struct peer){.address = {[10] = 0xff, [11] = 0xff}, .port = bpf_ntohs(port)};
    if (BPF_CORE_READ(sock, __sk_common.skc_family) == AF_INET)
        bpf_core_read(&peer->address[12], 4, &sock->__sk_common.skc_daddr);
    else if (bpf_core_field_exists(sock->__sk_common.skc_v6_daddr))
        bpf_core_read(peer->address, 16, &sock->__sk_common.skc_v6_daddr);
    __u64 id = send_short_record(scratch, RECORD_PEER, sizeof(*peer) / 8);
    return id < STACK_FIRST_HASH ? 0 : id;
}

SEC("raw_tp/inet_sock_set_state")
int on_connect(__u64 *ctx)
{
    const struct sock *sock = TRACEPOINT_ARGUMENT(const struct sock *, 0);
    struct task_struct *task = current_task();
    /* A Multipath TCP socket connects through a plain one of its own, which alone knows the peer. */
    if ((int)ctx[2] != TCP_SYN_SENT || !counts(EVENT_TCP_CONNECT) || !is_target(task) ||
        stream_protocol(sock) != IPPROTO_TCP)
        return 0;
    __u64 weight = choose_early(task, BUDGET_CONNECTS), address = (__u64)sock;
    struct scratch *scratch = scratch_acquire(task);
    if (!scratch)
        return count_as_lost(EVENT_TCP_CONNECT, LOST_NO_SCRATCH, 1, 0, 0);
    take_early_stacks(HOOK(raw), scratch, weight);
    struct tally *tally = &scratch->tally;
    set_amount(tally,
               (struct amount){.event = EVENT_TCP_CONNECT, .detail = name_peer(scratch, sock), .count = 1});
    tally->started_ns = bpf_ktime_get_ns();
    if (bpf_map_update_elem(&connects_in_flight, &address, tally, BPF_NOEXIST)) {
        add_tally(tally);
        count_as_unmeasured(EVENT_TCP_CONNECT, LOST_NO_ROOM, 1);
    }
    scratch_release(scratch);
    return 0;
}

/* A program of its own, since it runs in interrupts, where the one above may be busy. If it misses the
 * outcome itself, the socket's next change of state still shows that it was established. */
SEC("tp_btf/inet_sock_set_state")
int on_connect_outcome(__u64 *ctx)
{
    __u64 address = (__u64)TRACEPOINT_ARGUMENT(const struct sock *, 0);
    const struct tally *started =
        (int)ctx[2] == TCP_SYN_SENT ? NULL : bpf_map_lookup_elem(&connects_in_flight, &address);
    if (!started)
        return 0;
    struct tally tally = *started;
    if (bpf_map_delete_elem(&connects_in_flight, &address))
        return 0;
    bool is_outcome = (int)ctx[1] == TCP_SYN_SENT;
    tally.key.detail += is_outcome && (int)ctx[2] == TCP_CLOSE ? CONNECT_FAILED : CONNECT_ESTABLISHED;
    if (is_outcome)
        tally.value.time_ns = bpf_ktime_get_ns() - tally.started_ns;
    else
        count_as_unmeasured(EVENT_TCP_CONNECT, LOST_SKIPPED, 1);
    add_late(&tally, BUDGET_CONNECTS, tally.key.detail & ID_SPARE_BITS);
    return 0;
}

/* An interrupt leaves a socket alone while a task has locked it, so whoever runs is that task. */
static __always_inline bool is_in_use(const struct sock *sock)
{
    return sock->sk_lock.owned;
}

SEC("tp_btf/inet_sock_set_state")
int on_arrival(__u64 *ctx)
{
    const struct sock *sock = TRACEPOINT_ARGUMENT(const struct sock *, 0);
    if ((int)ctx[1] != TCP_SYN_RECV && is_in_use(sock))
        count_first_use((__u64)sock);
    else if ((int)ctx[1] == TCP_SYN_RECV && (int)ctx[2] == TCP_ESTABLISHED && is_tcp(sock))
        note_arrival((__u64)sock);
    return 0;
}

/* One that was reset has no state left to change when it is closed. */
SEC("tp_btf/tcp_destroy_sock")
int on_socket_end(__u64 *ctx)
{
    const struct sock *sock = TRACEPOINT_ARGUMENT(const struct sock *, 0);
    if (is_in_use(sock))
        count_first_use((__u64)sock);
    else
        forget_arrival((__u64)sock);
    return 0;
}

/* -1 if it is no TCP socket. */
__noinline int descriptor_origin(__u32 descriptor)
{
    const struct task_struct *task = (const void *)bpf_get_current_task();
    const struct fdtable *table = BPF_CORE_READ(task, files, fdt);
    if (descriptor >= BPF_CORE_READ(table, max_fds))
        return -1;
    const struct file *file =
        (const void *)read_kernel_word((__u64)BPF_CORE_READ(table, fd) + 8ULL * descriptor);
    if ((BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) != S_IFSOCK)
        return -1;
    const struct socket *socket = BPF_CORE_READ(file, private_data);
    const struct sock *sock = BPF_CORE_READ(socket, sk);
    return is_tcp(sock) ? (int)origin_of(sock) : -1;
}

struct message_sum {
    __u64 address; /* of the next message */
    __u64 left;
    __u64 bytes;
    __u64 unread;
};

static __always_inline bool add_message_length(struct message_sum *sum)
{
    if (!sum->left)
        return true;
    __u32 length = 0;
    if (bpf_probe_read_user(&length, sizeof(length), (const void *)(sum->address + MESSAGE_LENGTH_OFFSET)))
        sum->unread = true;
    sum->bytes += length;
    sum->address += MESSAGE_BYTES;
    return --sum->left == 0;
}

DEFINE_LOOP(add_message_lengths, message_sum, add_message_length, MAX_MESSAGES)

__noinline __u64 sum_message_lengths(__u64 address, __u32 count, __u32 event)
{
    struct message_sum sum = {.address = address, .left = count};
    add_message_lengths(&sum);
    if (sum.unread || sum.left)
        count_as_unmeasured(event, LOST_NO_SCRATCH, 1);
    return sum.bytes;
}

static __always_inline void count_transfer(void *ctx, struct task_struct *task, enum stacks stacks,
                                           enum event_code event, int origin, __u64 count, __u64 bytes)
{
    enum budget_kind kind = event == EVENT_TCP_SEND      ? BUDGET_SENDS
                            : event == EVENT_TCP_RECEIVE ? BUDGET_RECEIVES
                                                         : BUDGET_ACCEPTS;
    if (counts(event))
        sample_here(HOOK(raw), task, stacks, kind,
                    (struct amount){.event = event,
                                    .detail = event == EVENT_TCP_ACCEPT ? 0 : origin & ID_SPARE_BITS,
                                    .count = count,
                                    .bytes = bytes * count,
                                    .basis = count > 1 ? BASIS_SCALED : BASIS_EXACT});
}

static __always_inline enum socket_call classify_call(const struct pt_regs *registers)
{
    __u64 number = (__u64)system_call_number(registers);
    OPAQUE(number);
    return number < SYSTEM_CALL_LIMIT ? settings.socket_calls[number] : CALL_OTHER;
}

static __always_inline bool takes_data(enum socket_call call, const __u64 arguments[4])
{
    __u64 flags = call == CALL_RECEIVE_MESSAGE ? arguments[2] : call == CALL_RECEIVE ? 0 : arguments[3];
    return !(flags & (MSG_PEEK | MSG_ERRQUEUE));
}

SEC("raw_tp/sys_exit")
int on_socket_call_exit(__u64 *ctx)
{
    long result = (long)ctx[1];
    struct task_struct *task = current_task();
    if (result < 0 || !may_be_target(task))
        return 0;
    const struct pt_regs *registers = task_registers(task);
    enum socket_call call = classify_call(registers);
    if (call == CALL_OTHER || (!result && call != CALL_ACCEPT) || !counts_any(TRANSFER_EVENTS) ||
        !is_target(task) || in_32_bit_system_call(task))
        return 0;
    __u64 arguments[4];
    system_call_arguments(registers, arguments);
    int origin = descriptor_origin((__u32)arguments[0]);
    bool first_is_tcp = origin >= 0;
    /* One end of a splice is always a pipe. */
    if (!first_is_tcp && call == CALL_SPLICE)
        origin = descriptor_origin((__u32)arguments[2]);
    if (origin < 0)
        return 0;

    enum event_code event = EVENT_TCP_RECEIVE;
    if (call == CALL_ACCEPT)
        event = EVENT_TCP_ACCEPT;
    else if (call == CALL_SEND || call == CALL_SEND_MANY || !first_is_tcp)
        event = EVENT_TCP_SEND;
    else if (call != CALL_SPLICE && !takes_data(call, arguments))
        return 0;
    __u64 bytes = call == CALL_SEND_MANY || call == CALL_RECEIVE_MANY
                      ? sum_message_lengths(arguments[1], (__u32)result, event)
                      : (__u64)result;
    if (call == CALL_ACCEPT || bytes)
        count_transfer(ctx, task, USER_STACK_ONLY, event, origin, 1, call == CALL_ACCEPT ? 0 : bytes);
    return 0;
}

/* The stacks of accepts, which only share their total out, and splices out of a socket, which are scaled. */
SEC("raw_tp/sys_exit")
int on_untraced_call_exit(__u64 *ctx)
{
    long result = (long)ctx[1];
    struct task_struct *task = current_task();
    if (result < 0 || !counts(EVENT_TCP_ACCEPT) || !may_be_target(task))
        return 0;
    const struct pt_regs *registers = task_registers(task);
    enum socket_call call = classify_call(registers);
    bool accepts = call == CALL_ACCEPT;
    if (!(accepts || (call == CALL_SPLICE && result)) || !is_target(task) || in_32_bit_system_call(task))
        return 0;
    __u64 arguments[4];
    system_call_arguments(registers, arguments);
    int origin = descriptor_origin((__u32)arguments[0]);
    if (origin < 0)
        return 0;
    if (!accepts) {
        count_transfer(ctx, task, USER_STACK_ONLY, EVENT_TCP_RECEIVE, origin, controls.sliced_call_weight,
                       (__u64)result);
        return 0;
    }
    __u64 weight = choose_early(task, BUDGET_ACCEPTS);
    if (weight != WEIGHT_PASSED_OVER)
        record_here(HOOK(raw), task, USER_STACK_ONLY,
                    with_weight((struct amount){.event = EVENT_TCP_ACCEPT, .count = 1},
                                weight == WEIGHT_SURE ? WEIGHT_OF_ONE : weight));
    return 0;
}

static __always_inline void count_at_socket(__u64 *ctx, enum event_code event)
{
    const struct sock *sock = TRACEPOINT_ARGUMENT(const struct sock *, 0);
    struct task_struct *task = current_task();
    int bytes = (int)ctx[1];
    bool in_socket_call = !(TASK_READ(task, flags) & (PF_KTHREAD | PF_IO_WORKER)) &&
                          !in_32_bit_system_call(task) && classify_call(task_registers(task)) != CALL_OTHER;
    if (bytes > 0 && (settings.spares_system_calls || !in_socket_call) && is_target(task) && is_tcp(sock))
        count_transfer(ctx, task, in_socket_call ? USER_STACK_ONLY : BOTH_STACKS, event, origin_of(sock), 1,
                       (__u64)bytes);
}

SEC("raw_tp/sock_send_length")
int on_socket_send(__u64 *ctx)
{
    count_first_use(ctx[0]);
    count_at_socket(ctx, EVENT_TCP_SEND);
    return 0;
}

SEC("raw_tp/sock_recv_length")
int on_socket_receive(__u64 *ctx)
{
    count_first_use(ctx[0]);
    if (!((int)ctx[2] & (MSG_PEEK | MSG_ERRQUEUE)))
        count_at_socket(ctx, EVENT_TCP_RECEIVE);
    return 0;
}
