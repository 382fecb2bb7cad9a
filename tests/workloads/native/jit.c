/* jit WHEN MILLISECONDS: runs three pieces of generated code in turn, and names them in its perf map as each
 * is made (WHEN is "growing"), only at exit ("exit") or not at all ("never"). It starts on a line of input.
 * With "reusing" they all have one address, and with "rewriting" the map also holds only the latest.
 * With "churning" there are many more at that address.
 */
#include <stdbool.h>
#include <sys/mman.h>

#include "capture/truth.h"

#define PIECES 3
#define CHURNED_PIECES 80
#define PIECE_BYTES 64

/* A function with a frame pointer that counts its argument down. */
#ifdef __aarch64__
static const uint32_t code[] = {0xa9bf7bfd, 0x910003fd, 0xf1000400, 0x54ffffe1, 0xa8c17bfd, 0xd65f03c0};
#else
static const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};
#endif

static void name_piece(const char *piece, long index, const char *mode)
{
    char path[64];
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, mode);
    if (!map)
        err(1, "%s", path);
    fprintf(map, "%lx %x generated_%ld\n", (unsigned long)piece, PIECE_BYTES, index);
    fclose(map);
}

FRAME static void run_piece(void *piece, long cpu_ns)
{
    for (long end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + cpu_ns;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns;)
        ((void (*)(long))piece)(1000000);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: jit WHEN MILLISECONDS");
    char *pieces = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    printf("%lx\n", (unsigned long)pieces);
    wait_for_go();
    bool rewrites = strcmp(argv[1], "rewriting") == 0, churns = strcmp(argv[1], "churning") == 0;
    bool reuses = rewrites || churns || strcmp(argv[1], "reusing") == 0;
    for (long i = 0; i < (churns ? CHURNED_PIECES : PIECES); i++) {
        char *piece = memcpy(pieces + (reuses ? 0 : i * PIECE_BYTES), code, sizeof(code));
        __builtin___clear_cache(piece, piece + PIECE_BYTES);
        if (reuses || strcmp(argv[1], "growing") == 0)
            name_piece(piece, i, rewrites ? "w" : "a");
        run_piece(piece, strtol(argv[2], NULL, 10) * MS);
    }
    for (long i = 0; i < PIECES && strcmp(argv[1], "exit") == 0; i++)
        name_piece(pieces + i * PIECE_BYTES, i, "a");
    return 0;
}
