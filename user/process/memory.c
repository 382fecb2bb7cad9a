#include "process/memory.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

/* /proc/PID/mem rather than process_vm_readv: the descriptor names one address space, not a PID. */
struct process_memory {
    int fd;
};

struct process_memory *process_memory_open(pid_t pid, GError **error)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        error_set_errno(error, "cannot read the memory of process %d", pid);
        return NULL;
    }
    struct process_memory *memory = g_new(struct process_memory, 1);
    memory->fd = fd;
    return memory;
}

void process_memory_destroy(struct process_memory *memory)
{
    if (!memory)
        return;
    fd_close(&memory->fd);
    g_free(memory);
}

size_t process_memory_read_some(const struct process_memory *memory, uint64_t address, void *buffer,
                                size_t size)
{
    if (address > INT64_MAX) {
        errno = EFAULT;
        return 0;
    }
    ssize_t count = TEMP_FAILURE_RETRY(pread(memory->fd, buffer, size, (off_t)address));
    if (count < 0)
        return 0;
    if ((size_t)count < size)
        errno = count ? EFAULT : ESRCH;
    return (size_t)count;
}

bool process_memory_read(const struct process_memory *memory, uint64_t address, void *buffer, size_t size)
{
    return process_memory_read_some(memory, address, buffer, size) == size;
}

bool process_memory_read_string(const struct process_memory *memory, uint64_t address, char *buffer,
                                size_t size)
{
    return memchr(buffer, '\0', process_memory_read_some(memory, address, buffer, size)) != NULL;
}
