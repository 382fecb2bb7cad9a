/* A JVM agent whose own thread spins in code that it has generated. */
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#ifdef __aarch64__
static const unsigned spin[] = {0x14000000};
#else
static const unsigned char spin[] = {0xeb, 0xfe};
#endif

int Agent_OnLoad(void);

int Agent_OnLoad(void)
{
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (code == MAP_FAILED)
        return 1;
    memcpy(code, spin, sizeof spin);
    __builtin___clear_cache(code, code + sizeof spin);
    pthread_t thread;
    return pthread_create(&thread, NULL, (void *(*)(void *))code, NULL);
}
