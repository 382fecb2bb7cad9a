/* Scoped clean-up, in the manner of GLib's g_autoptr. */
#pragma once

#include <errno.h>
#include <glib.h>
#include <unistd.h>

/* DEFINE_AUTO(profile, profile_destroy) allows `AUTO(profile) p = profile_create();`. */
#define DEFINE_AUTO(type, destroy)                                                                           \
    static inline void type##_auto_destroy(struct type **object)                                             \
    {                                                                                                        \
        if (*object)                                                                                         \
            destroy(*object);                                                                                \
    }
#define AUTO(type) __attribute__((cleanup(type##_auto_destroy))) struct type *

/* Closes a descriptor unless it is negative, sets it to -1, and leaves errno alone. */
static inline void fd_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}
#define AUTO_FD __attribute__((cleanup(fd_close))) int

static inline int fd_steal(int *fd)
{
    int stolen = *fd;
    *fd = -1;
    return stolen;
}
