/* Spins in a process, a thread and a function whose names would break careless output. */
#include "truth.h"

#include <pthread.h>
#include <sys/prctl.h>

/* The test renames this symbol in the file, since assemblers refuse most odd names. */
FRAME void *a_placeholder_for_an_odd_function_name(void *name)
{
    MUST(prctl(PR_SET_NAME, name));
    spin(200 * MS);
    return NULL;
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, a_placeholder_for_an_odd_function_name, "t;\n<script>\xff");
    pthread_join(thread, NULL);
}
