/* tcp ADDRESS CONNECTIONS PROTOCOL: opens loopback connections and moves data by every system call, each in a
 * function of its own, beside a spinning thread and traffic that is not TCP. Reports calls and bytes by
 * function.
 */
#include "truth.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>

#define ROUNDS 10
#define BULK_BYTES (8L << 20)

struct endpoint {
    int socket;
    struct sockaddr_storage address;
    socklen_t length;
};

static char buffer[1 << 16];
static int file, pipe_ends[2];
static atomic_bool finished;

#define PIECES(size) ((struct iovec[]){{buffer, 1}, {buffer + 1, (size)-1}})
#define MESSAGE(size)                                                                                        \
    (struct msghdr)                                                                                          \
    {                                                                                                        \
        .msg_iov = PIECES(size), .msg_iovlen = 2                                                             \
    }
#define MOVER(name, expression)                                                                              \
    FRAME long name(int peer, long size)                                                                     \
    {                                                                                                        \
        return MUST(expression);                                                                             \
    }
MOVER(by_write, write(peer, buffer, size))
MOVER(by_read, read(peer, buffer, size))
MOVER(by_send, send(peer, buffer, size, 0))
MOVER(by_recv, recv(peer, buffer, size, 0))
MOVER(by_writev, writev(peer, PIECES(size), 2))
MOVER(by_readv, readv(peer, PIECES(size), 2))
MOVER(by_sendmsg, sendmsg(peer, &MESSAGE(size), 0))
MOVER(by_recvmsg, recvmsg(peer, &MESSAGE(size), 0))
MOVER(by_pwritev2, pwritev2(peer, PIECES(size), 2, -1, 0))
MOVER(by_preadv2, preadv2(peer, PIECES(size), 2, -1, 0))
MOVER(by_sendfile, sendfile(peer, file, &(off_t){0}, size))
MOVER(by_recvfrom, recvfrom(peer, buffer, size, MSG_WAITALL, NULL, NULL))

FRAME long by_sendmmsg(int peer, long size)
{
    struct mmsghdr message = {.msg_hdr = MESSAGE(size)};
    MUST(sendmmsg(peer, &message, 1, 0));
    return message.msg_len;
}

FRAME long by_recvmmsg(int peer, long size)
{
    struct mmsghdr message = {.msg_hdr = MESSAGE(size)};
    MUST(recvmmsg(peer, &message, 1, 0, NULL));
    return message.msg_len;
}

FRAME long by_splice_out(int peer, long size)
{
    return MUST(splice(pipe_ends[0], NULL, peer, NULL, MUST(write(pipe_ends[1], buffer, size)), 0));
}

FRAME long by_splice_in(int peer, long size)
{
    return MUST(read(pipe_ends[0], buffer, MUST(splice(peer, NULL, pipe_ends[1], NULL, size, 0))));
}

static void print_moved(const char *name, const char *event, long calls, long bytes)
{
    printf("\"%s\": {\"event\": \"%s\", \"calls\": %ld, \"bytes\": %ld}, ", name, event, calls, bytes);
}

static void exchange(const int pair[2], const char *sender, long (*put)(int, long), const char *receiver,
                     long (*get)(int, long))
{
    long sent = 0, received = 0, receives = 0;
    for (int i = 0; i < ROUNDS; i++)
        for (sent += put(pair[0], 100 + 37 * i); received < sent; receives++)
            received += get(pair[1], sent - received);
    print_moved(sender, "tcp-send", ROUNDS, sent);
    print_moved(receiver, "tcp-receive", receives, received);
}
#define EXCHANGE(put, get) exchange(pair, #put, put, #get, get)

FRAME long bulk_out(int peer, long size)
{
    return send(peer, buffer, size < (long)sizeof buffer ? size : (long)sizeof buffer, MSG_DONTWAIT);
}

FRAME long bulk_in(int peer)
{
    return recv(peer, buffer, 20000, MSG_DONTWAIT);
}

/* The sender outruns the receiver, so some calls move less than asked, and some fail and move nothing. */
static void transfer_in_bulk(const int pair[2])
{
    long sent = 0, sends = 0, received = 0, receives = 0, moved;
    while (received < BULK_BYTES) {
        if (sent < BULK_BYTES && (moved = bulk_out(pair[0], BULK_BYTES - sent)) > 0) {
            sent += moved;
            sends++;
        }
        if ((moved = bulk_in(pair[1])) > 0) {
            received += moved;
            receives++;
        }
    }
    print_moved("bulk_out", "tcp-send", sends, sent);
    print_moved("bulk_in", "tcp-receive", receives, received);
}

static int protocol;

static struct endpoint bind_any_port(const char *address, int type)
{
    struct addrinfo *found;
    if (getaddrinfo(address, "0", &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &found))
        errx(1, "bad address %s", address);
    struct endpoint bound = {.socket =
                                 MUST(socket(found->ai_family, type, type == SOCK_STREAM ? protocol : 0)),
                             .length = sizeof bound.address};
    MUST(bind(bound.socket, found->ai_addr, found->ai_addrlen));
    MUST(getsockname(bound.socket, (struct sockaddr *)&bound.address, &bound.length));
    freeaddrinfo(found);
    return bound;
}

INLINE int port_of(const struct endpoint *endpoint)
{
    return ntohs(((const struct sockaddr_in *)&endpoint->address)->sin_port);
}

INLINE int dial(const struct endpoint *to, int type)
{
    bool is_stream = type == SOCK_STREAM && to->address.ss_family != AF_UNIX;
    int client = MUST(socket(to->address.ss_family, type, is_stream ? protocol : 0));
    return connect(client, (const struct sockaddr *)&to->address, to->length) == 0 ? client : -1;
}

FRAME int open_connection(const struct endpoint *server)
{
    return MUST(dial(server, SOCK_STREAM));
}

FRAME void be_refused(const struct endpoint *deaf)
{
    if (dial(deaf, SOCK_STREAM) >= 0)
        errx(1, "connected to a port that does not listen");
}

FRAME int by_accept(int listener)
{
    return MUST(accept(listener, NULL, NULL));
}

FRAME int by_accept4(int listener)
{
    return MUST(accept4(listener, NULL, NULL, SOCK_CLOEXEC));
}

FRAME void not_tcp(const char *address)
{
    struct endpoint udp = bind_any_port(address, SOCK_DGRAM);
    MUST(send(MUST(dial(&udp, SOCK_DGRAM)), buffer, 100, 0));
    MUST(recv(udp.socket, buffer, 100, 0));

    struct endpoint local = {.socket = MUST(socket(AF_UNIX, SOCK_STREAM, 0)), .length = sizeof local.address};
    MUST(bind(local.socket, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t)));
    MUST(getsockname(local.socket, (struct sockaddr *)&local.address, &local.length));
    MUST(listen(local.socket, 1));
    MUST(write(MUST(dial(&local, SOCK_STREAM)), buffer, 100));
    MUST(read(MUST(accept(local.socket, NULL, NULL)), buffer, 100));
}

/* Looks at a byte, reads it, and then meets an empty socket and the end of the stream. */
FRAME void move_nothing(const int pair[2])
{
    long sent = by_write(pair[0], 1);
    MUST(recv(pair[1], buffer, 1, MSG_PEEK));
    by_read(pair[1], sent);
    recv(pair[1], buffer, 1, MSG_DONTWAIT);
    MUST(send(pair[0], buffer, 0, 0));
    MUST(shutdown(pair[0], SHUT_WR));
    MUST(recv(pair[1], buffer, 1, 0));
}

FRAME void *bystander(void *unused)
{
    while (!finished)
        spin(MS);
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: tcp ADDRESS CONNECTIONS PROTOCOL");
    protocol = atoi(argv[3]);
    pthread_t spinner;
    pthread_create(&spinner, NULL, bystander, NULL);
    MUST(write(file = MUST(memfd_create("payload", 0)), buffer, sizeof buffer));
    MUST(pipe(pipe_ends));
    struct endpoint server = bind_any_port(argv[1], SOCK_STREAM), deaf = bind_any_port(argv[1], SOCK_STREAM);
    MUST(listen(server.socket, 8));

    int pair[2] = {-1, -1};
    long connect_ns = 0;
    for (int i = 0; i < atoi(argv[2]); i++) {
        close(pair[0]);
        close(pair[1]);
        connect_ns -= clock_ns(CLOCK_MONOTONIC);
        pair[0] = open_connection(&server);
        connect_ns += clock_ns(CLOCK_MONOTONIC);
        pair[1] = i % 2 ? by_accept(server.socket) : by_accept4(server.socket);
    }
    be_refused(&deaf);
    MUST(setsockopt(pair[0], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));

    printf("{\"port\": %d, \"deaf_port\": %d, \"connect_us\": %ld, ", port_of(&server), port_of(&deaf),
           connect_ns / 1000);
    EXCHANGE(by_write, by_read);
    EXCHANGE(by_send, by_recv);
    EXCHANGE(by_writev, by_readv);
    EXCHANGE(by_sendmsg, by_recvmsg);
    EXCHANGE(by_pwritev2, by_preadv2);
    EXCHANGE(by_sendmmsg, by_recvmmsg);
    EXCHANGE(by_sendfile, by_recvfrom);
    EXCHANGE(by_splice_out, by_splice_in);
    transfer_in_bulk(pair);
    not_tcp(argv[1]);
    move_nothing(pair);
    finished = true;
    pthread_join(spinner, NULL);
    end_truth();
}
