#include "process/memory.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/guarded_io.h"

enum {
    PAGE_BYTES = 4096,
    KEPT_PAGES = 127, /* a prime, since a runtime's areas begin at round addresses */
};

struct kept_page {
    uint64_t start; /* 0 for none */
    char *bytes;
};

/* /proc/PID/mem rather than process_vm_readv: the descriptor names one address space, not a PID. */
struct process_memory {
    pid_t pid;
    int fd;
    struct kept_page *pages; /* only in a view, which does not own `fd` */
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
    *memory = (struct process_memory){.pid = pid, .fd = fd};
    return memory;
}

struct process_memory *process_memory_view(const struct process_memory *memory)
{
    struct process_memory *view = g_new(struct process_memory, 1);
    *view = (struct process_memory){memory->pid, memory->fd, g_new0(struct kept_page, KEPT_PAGES)};
    return view;
}

void process_memory_destroy(struct process_memory *memory)
{
    if (!memory)
        return;
    if (!memory->pages)
        fd_close(&memory->fd);
    for (size_t i = 0; memory->pages && i < KEPT_PAGES; i++)
        g_free(memory->pages[i].bytes);
    g_free(memory->pages);
    g_free(memory);
}

static size_t read_anew(const struct process_memory *memory, uint64_t address, void *buffer, size_t size)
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

size_t process_memory_read_some(const struct process_memory *memory, uint64_t address, void *buffer,
                                size_t size)
{
    uint64_t into = address % PAGE_BYTES, start = address - into;
    if (!memory->pages || !start || !size || size > PAGE_BYTES - into)
        return read_anew(memory, address, buffer, size);
    struct kept_page *page = &memory->pages[start / PAGE_BYTES % KEPT_PAGES];
    if (!page->bytes)
        page->bytes = g_malloc(PAGE_BYTES);
    if (page->start != start)
        page->start = read_anew(memory, start, page->bytes, PAGE_BYTES) == PAGE_BYTES ? start : 0;
    if (!page->start)
        return 0;
    memcpy(buffer, page->bytes + into, size);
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
