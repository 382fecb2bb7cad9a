/* Page faults under chosen stacks, one fault to a call of touch().
 *
 * stacks distinct DIGITS   10^DIGITS stacks, each spelling its own number: main;digit_4;digit_2;touch
 * stacks deep DEPTH...     one under each depth of recursion: main;descend;descend;...;touch
 */
#include "truth.h"

#include <sys/mman.h>

#define PAGES 256

static char *pages;
static long touched;

FRAME void touch(volatile char *page)
{
    *page = 1;
}

INLINE void touch_next(void)
{
    if (touched % PAGES == 0)
        MUST(madvise(pages, PAGES * PAGE, MADV_DONTNEED));
    touch(pages + touched++ % PAGES * PAGE);
}

static void (*const digits[10])(long number, int left);

#define DIGIT(n)                                                                                             \
    FRAME void digit_##n(long number, int left)                                                              \
    {                                                                                                        \
        if (left)                                                                                            \
            digits[number % 10](number / 10, left - 1);                                                      \
        else                                                                                                 \
            touch_next();                                                                                    \
    }
#define EACH_DIGIT(apply)                                                                                    \
    apply(0) apply(1) apply(2) apply(3) apply(4) apply(5) apply(6) apply(7) apply(8) apply(9)
#define NAME(n) digit_##n,
EACH_DIGIT(DIGIT)
static void (*const digits[10])(long number, int left) = {EACH_DIGIT(NAME)};

FRAME void descend(long depth)
{
    if (depth > 1)
        descend(depth - 1);
    else
        touch_next();
    __asm__ volatile("");
}

/* Takes now the faults that touch() would otherwise meet on its own code and stack. */
FRAME void warm_up(void)
{
    volatile char stack[256 * PAGE];
    for (long offset = 0; offset < (long)sizeof stack; offset += PAGE)
        touch(stack + offset);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "usage: stacks distinct DIGITS | stacks deep DEPTH...");
    pages = mmap(NULL, PAGES * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, PAGES * PAGE, MADV_NOHUGEPAGE);
    warm_up();
    if (strcmp(argv[1], "deep") == 0) {
        for (int i = 2; i < argc; i++)
            descend(atol(argv[i]));
        return 0;
    }
    long count = 1;
    int length = atoi(argv[2]);
    for (int i = 0; i < length; i++)
        count *= 10;
    for (long number = 0; number < count; number++)
        digits[number % 10](number / 10, length - 1);
}
