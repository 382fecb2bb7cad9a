#include "process/memory.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/guarded_io.h"

/* /proc/PID/mem rather than process_vm_readv: the descriptor names one address space, not a PID. */
struct process_memory {
    pid_t pid;
    int fd;
};

struct process_memory *process_memory_open(pid_t pid, GError **error)
{
    return process_memory_open_thread(pid, pid, error);
}

struct process_memory *process_memory_open_thread(pid_t pid, pid_t tid, GError **error)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", tid);
    int fd = guarded_open_in_proc(pid, path, O_RDONLY);
    if (fd < 0) {
        error_set_errno(error, "cannot read the memory of process %d", pid);
        return NULL;
    }
    struct process_memory *memory = g_new(struct process_memory, 1);
    *memory = (struct process_memory){pid, fd};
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
    for (size_t done = 0; done < size;) {
        size_t wanted = MIN(size - done, DEPUTY_BUFFER_BYTES);
        ssize_t count = TEMP_FAILURE_RETRY(guarded_pread_in_proc(
            memory->pid, SUBJECT_MEMORY, memory->fd, (char *)buffer + done, wanted, address + done));
        if (count < 0)
            return done;
        done += (size_t)count;
        if ((size_t)count < wanted) {
            errno = done ? EFAULT : ESRCH;
            return done;
        }
    }
    return size;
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
