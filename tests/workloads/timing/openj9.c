/* A stand-in for an OpenJ9 JVM, to be built under the name of its library, libj9vm29.so. It answers SIGQUIT
 * with a javacore, unless it is given -Xrs, and spins meanwhile. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile sig_atomic_t asked;

static void note_signal(int number)
{
    asked = number;
}

static void write_javacore(int number)
{
    char path[4096];
    const char *directory = getenv("IBM_JAVACOREDIR");
    snprintf(path, sizeof(path), "%s/javacore.20250101.120000.%d.%04d.txt", directory ? directory : ".",
             getpid(), number);
    FILE *out = fopen(path, "w");
    if (!out)
        exit(1);
    fputs("0SECTION       TITLE subcomponent dump routine\n"
          "1TISIGINFO     Dump Event \"user\" (00004000) received\n"
          "1CIENVVARS     Environment Variables\n"
          "NULL           ------------------------------------------------------------------------\n",
          out);
    for (char **entry = environ; *entry; entry++)
        fprintf(out, "2CIENVVAR      %s\n", *entry);
    fflush(out);
    usleep(200000);
    fprintf(out,
            "NULL\n"
            "0SECTION       THREADS subcomponent dump routine\n"
            "3XMTHREADINFO      \"Default Executor-thread-1234\" J9VMThread:0x00000000000B8700, "
            "omrthread_t:0x00007F3A5C00B0A0, java/lang/Thread:0x00000000FFF01234, state:R, prio=5\n"
            "3XMTHREADINFO1            (native thread ID:0x%X, native priority:0x5, native policy:UNKNOWN)\n"
            "3XMTHREADINFO3           Java callstack:\n"
            "4XESTACKTRACE                at com/example/App.run(App.java:10)\n"
            "NULL           ---------------------- END OF DUMP -------------------------------------\n",
            getpid());
    fclose(out);
}

int main(int argc, char **argv)
{
    if (argc < 2 || strcmp(argv[1], "-Xrs") != 0)
        signal(SIGQUIT, note_signal);
    else
        signal(SIGQUIT, SIG_DFL);
    puts("ready");
    fflush(stdout);
    for (int number = 1;; number++) {
        while (!asked)
            continue;
        asked = 0;
        write_javacore(number);
    }
}
