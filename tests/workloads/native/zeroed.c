/* zeroed MILLISECONDS: runs generated code in memory that is a private mapping of /dev/zero. */
#include <fcntl.h>
#include <sys/mman.h>

#include "capture/truth.h"

/* A function with a frame pointer that counts its argument down. */
#ifdef __aarch64__
static const uint32_t code[] = {0xa9bf7bfd, 0x910003fd, 0xf1000400, 0x54ffffe1, 0xa8c17bfd, 0xd65f03c0};
#else
static const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};
#endif

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: zeroed MILLISECONDS");
    int fd = MUST(open("/dev/zero", O_RDWR));
    char *page = (char *)MUST(mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0));
    memcpy(page, code, sizeof(code));
    MUST(mprotect(page, PAGE, PROT_READ | PROT_EXEC));
    __builtin___clear_cache(page, page + PAGE);
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < strtol(argv[1], NULL, 10) * MS)
        ((void (*)(long))page)(1000000);
    return 0;
}
