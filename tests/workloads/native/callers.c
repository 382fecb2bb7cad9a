/* callers COUNT FILE: makes COUNT of each kind of call that blocks inside glibc, each from a function of its
 * own that has no frame pointer. */
#include <fcntl.h>
#include <netinet/in.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "capture/truth.h"

FRAME static void call_nanosleep(void)
{
    nap(2 * MS);
}

FRAME static void call_pwrite(int fd, const void *block, long index)
{
    MUST(pwrite(fd, block, PAGE, index * PAGE));
}

FRAME static void call_pread(int fd, void *block, long index)
{
    MUST(pread(fd, block, PAGE, index * PAGE));
}

FRAME static void call_connect(int fd, const struct sockaddr_in *address)
{
    MUST(connect(fd, (const struct sockaddr *)address, sizeof(*address)));
}

/* The parent waits inside the part of clone that has no call frame information. */
FRAME static void call_spawn(void)
{
    pid_t child = 0;
    char *arguments[] = {"true", NULL};
    if (posix_spawnp(&child, "true", NULL, NULL, arguments, environ) != 0)
        errx(1, "posix_spawnp");
    MUST(waitpid(child, NULL, 0));
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: callers COUNT FILE");
    static _Alignas(PAGE) char block[PAGE];
    int file = (int)MUST(open(argv[2], O_RDWR | O_DIRECT));
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    int listener = (int)MUST(socket(AF_INET, SOCK_STREAM, 0));
    MUST(bind(listener, (struct sockaddr *)&address, size));
    MUST(getsockname(listener, (struct sockaddr *)&address, &size));
    MUST(listen(listener, 16));
    for (long i = strtol(argv[1], NULL, 10); i-- > 0;) {
        call_nanosleep();
        call_pwrite(file, block, i);
        call_pread(file, block, i);
        int client = (int)MUST(socket(AF_INET, SOCK_STREAM, 0));
        call_connect(client, &address);
        close((int)MUST(accept(listener, NULL, NULL)));
        close(client);
    }
    call_spawn();
    return 0;
}
