/* false_starts MODE MILLISECONDS: spends its time under a frame that looks like a stack's first and is not.
 */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "capture/truth.h"

#define STACK_BYTES (256 << 10)
#define SA_RESTORER 0x04000000

static long budget_ns;
static volatile long sink;

FRAME __attribute__((used)) static void burn(void)
{
    spin(budget_ns);
}

/* The top of a stack is told by its place in a page, so this goes through a whole page. */
FRAME static void at_every_depth(void (*function)(void))
{
    budget_ns /= PAGE / 64;
    for (long depth = 0; depth < PAGE / 64; depth++) {
        *(volatile char *)__builtin_alloca(48 + sink) = 0;
        function();
    }
}

FRAME static void zeroed(void)
{
    void *volatile *slot = (void **)__builtin_frame_address(0) + 1;
    void *return_address = *slot;
    *slot = NULL;
    burn();
    *slot = return_address;
}

FRAME static void with_buffer(void)
{
    volatile uint8_t buffer[1024] = {0};
    zeroed();
    sink = buffer[0];
}

static void *in_thread(void *unused)
{
    at_every_depth(with_buffer);
    return unused;
}

static void *fork_from_thread(void *unused)
{
    if (MUST(fork()) == 0)
        _exit(in_thread(NULL) != NULL);
    wait(NULL);
    return unused;
}

static void run_thread(void *(*function)(void *))
{
    pthread_t thread;
    pthread_create(&thread, NULL, function, NULL);
    pthread_join(thread, NULL);
}

static void run_context(void)
{
    ucontext_t context, creator;
    getcontext(&context);
    context.uc_stack.ss_sp =
        mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    context.uc_stack.ss_size = STACK_BYTES;
    context.uc_link = &creator;
    makecontext(&context, with_buffer, 0);
    swapcontext(&creator, &context);
}

#ifdef __x86_64__
void bystander(void), restorer(void);
__asm__(".text; .fill 16, 1, 0xcc; bystander: ret; .fill 16, 1, 0x90; restorer: mov $15, %eax; syscall");

/* The table knows nothing of the step over the red zone, and so puts the return address among the pointers.
 */
FRAME static void stray_pointer(void)
{
    void (*volatile pointers[20])(void);
    for (int i = 0; i < 20; i++)
        pointers[i] = bystander;
    __asm__ volatile("sub $128, %%rsp; call burn; add $128, %%rsp"
                     :
                     :
                     : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "memory");
    sink = pointers[0] == NULL;
}

FRAME static void replaced(void)
{
    void (*volatile * slot)(void) = (void (**)(void))__builtin_frame_address(0) + 1;
    void (*return_address)(void) = *slot;
    *slot = bystander;
    burn();
    *slot = return_address;
}

FRAME static void handler(int number)
{
    burn();
    sink = number;
}

FRAME static void signalled(void)
{
    unsigned long action[] = {(unsigned long)handler, SA_RESTORER, (unsigned long)restorer, 0};
    MUST(syscall(SYS_rt_sigaction, SIGUSR1, action, NULL, sizeof(long)));
    raise(SIGUSR1);
}

FRAME static void probed(void)
{
    __asm__ volatile("sub $8, %rsp; .cfi_adjust_cfa_offset 8; direct_call: call burn; lea burn(%rip), %rax;"
                     "indirect_call: call *%rax; add $8, %rsp; .cfi_adjust_cfa_offset -8");
}
#endif

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: false_starts MODE MILLISECONDS");
    budget_ns = strtol(argv[2], NULL, 10) * MS;
    if (strcmp(argv[1], "zeroed-in-main") == 0)
        at_every_depth(with_buffer);
    else if (strcmp(argv[1], "zeroed-in-thread") == 0)
        run_thread(in_thread);
    else if (strcmp(argv[1], "zeroed-after-fork") == 0)
        run_thread(fork_from_thread);
    else if (strcmp(argv[1], "zeroed-in-coroutine") == 0)
        run_context();
#ifdef __x86_64__
    else if (strcmp(argv[1], "stray_pointer") == 0)
        stray_pointer();
    else if (strcmp(argv[1], "replaced") == 0)
        replaced();
    else if (strcmp(argv[1], "signalled") == 0)
        signalled();
    else
        probed();
#endif
    return 0;
}
