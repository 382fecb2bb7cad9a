/* Catches what the code under test writes to standard error. */
#pragma once

#include <glib.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

struct notices {
    int caught_fd;
    int saved_fd;
};

static inline struct notices notices_catch(void)
{
    struct notices notices = {memfd_create("notices", 0), dup(STDERR_FILENO)};
    dup2(notices.caught_fd, STDERR_FILENO);
    return notices;
}

/* Restores standard error, and returns the text for g_free. */
static inline char *notices_release(struct notices notices)
{
    enum {
        MAX_BYTES = 4096
    };
    char *text = g_malloc0(MAX_BYTES + 1);
    dup2(notices.saved_fd, STDERR_FILENO);
    if (pread(notices.caught_fd, text, MAX_BYTES, 0) < 0)
        g_error("cannot read the notices");
    close(notices.caught_fd);
    close(notices.saved_fd);
    return text;
}
