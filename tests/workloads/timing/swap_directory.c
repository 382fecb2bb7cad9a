/* Preloaded into hearth, this plays a parent directory's owner who wins the race: each directory that hearth
 * makes is at once replaced by the one that SWAP_IN names. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int mkdirat(int fd, const char *path, mode_t mode)
{
    const char *other = getenv("SWAP_IN");
    int result = (int)syscall(SYS_mkdirat, fd, path, mode);
    if (result == 0 && other)
        renameat(AT_FDCWD, other, fd, path);
    return result;
}
