/* own_stacks MODE MILLISECONDS: spends its time on a stack that it made itself, or on its usual one with a
 * return address that it has damaged. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "capture/truth.h"

#define STACK_BYTES (256 << 10)

static long budget_ns;
static volatile long sink;

FRAME static void burn(void)
{
    work_sampled(budget_ns);
}

FRAME static void coroutine(void)
{
    burn();
    _exit(0);
}

static char *new_stack(void)
{
    return mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

FRAME static void run_context(char *stack)
{
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    context.uc_link = NULL;
    makecontext(&context, coroutine, 0);
    setcontext(&context);
}

/* The creator's frames then lie just above the new stack, and its frame pointer leads to them. */
FRAME static void run_context_in_frame(void)
{
    run_context(__builtin_alloca(STACK_BYTES + sink));
}

FRAME static void jump_to_coroutine(unsigned long return_address)
{
    char *top = new_stack() + STACK_BYTES - 256;
#ifdef __x86_64__
    __asm__ volatile("mov %0, %%rsp; push %1; jmp *%2" : : "r"(top), "r"(return_address), "r"(coroutine));
#else
    __asm__ volatile("mov sp, %0; mov x30, %1; br %2"
                     :
                     : "r"(top), "r"(return_address), "r"(coroutine)
                     : "x30");
#endif
}

FRAME static int child_main(void *unused)
{
    burn();
    return unused != NULL;
}

FRAME static void run_clone(void)
{
    waitpid((pid_t)MUST(clone(child_main, new_stack() + STACK_BYTES, SIGCHLD, NULL)), NULL, 0);
}

FRAME static void overwritten(void)
{
    void *volatile *slot = (void **)__builtin_frame_address(0) + 1;
    void *return_address = *slot;
    *slot = NULL;
    burn();
    *slot = return_address;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: own_stacks MODE MILLISECONDS");
    budget_ns = strtol(argv[2], NULL, 10) * MS;
    if (strcmp(argv[1], "context") == 0)
        run_context(new_stack());
    else if (strcmp(argv[1], "context-in-frame") == 0)
        run_context_in_frame();
    else if (strcmp(argv[1], "zero") == 0)
        jump_to_coroutine(0);
    else if (strcmp(argv[1], "filler") == 0)
        jump_to_coroutine(0xdeaddeaddeaddead);
    else if (strcmp(argv[1], "clone") == 0)
        run_clone();
    else
        overwritten();
    return 0;
}
