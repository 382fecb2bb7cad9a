/* Preloaded, it keeps a server that listens on every address to 127.0.0.1. */
#include <arpa/inet.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind_to_loopback(int fd, const struct sockaddr *address, socklen_t size) __asm__("bind");

int bind_to_loopback(int fd, const struct sockaddr *address, socklen_t size)
{
    struct sockaddr_in four;
    struct sockaddr_in6 six;
    if (address->sa_family == AF_INET) {
        four = *(const struct sockaddr_in *)address;
        inet_pton(AF_INET, "127.0.0.1", &four.sin_addr);
        address = (const struct sockaddr *)&four;
    } else if (address->sa_family == AF_INET6) {
        six = *(const struct sockaddr_in6 *)address;
        inet_pton(AF_INET6, "::ffff:127.0.0.1", &six.sin6_addr);
        address = (const struct sockaddr *)&six;
    }
    return (int)syscall(SYS_bind, fd, address, size);
}
