/* queued_reads DEVICE COUNT: on "go", submits that many direct reads at once, says "queued", and waits for
 * them.
 */
#include "truth.h"

#include <fcntl.h>
#include <linux/aio_abi.h>
#include <sys/syscall.h>

static char buffer[PAGE] __attribute__((aligned(PAGE)));

FRAME void submit_reads(aio_context_t context, int device, long count)
{
    for (long i = 0; i < count; i++) {
        struct iocb request = {
            .aio_fildes = (uint32_t)device, .aio_buf = (uintptr_t)buffer, .aio_nbytes = PAGE};
        MUST(syscall(SYS_io_submit, context, 1, &(struct iocb *){&request}));
    }
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: queued_reads DEVICE COUNT");
    long count = atol(argv[2]);
    aio_context_t context = 0;
    int device = MUST(open(argv[1], O_RDONLY | O_DIRECT));
    MUST(syscall(SYS_io_setup, count, &context));
    wait_for_go();
    submit_reads(context, device, count);
    puts("queued");
    fflush(stdout);
    for (struct io_event done[256]; count > 0;)
        count -= MUST(syscall(SYS_io_getevents, context, 1, 256, done, NULL));
}
