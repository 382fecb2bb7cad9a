/* same_pid FIRST SECOND ARGUMENT: runs one program to its end, then another with the very same PID. */
#include "truth.h"

#include <linux/sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static pid_t run(const char *program, const char *argument, pid_t wanted)
{
    struct clone_args how = {.exit_signal = SIGCHLD};
    if (wanted) {
        how.set_tid = (uintptr_t)&wanted;
        how.set_tid_size = 1;
    }
    pid_t pid = MUST(syscall(SYS_clone3, &how, sizeof how));
    if (pid == 0)
        MUST(execl(program, program, argument, NULL));
    MUST(waitpid(pid, NULL, 0));
    return pid;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: same_pid FIRST SECOND ARGUMENT");
    printf("{\"reused\": %d, ", run(argv[2], argv[3], run(argv[1], argv[3], 0)));
    end_truth();
}
