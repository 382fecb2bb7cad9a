/* Deadlines for sockets. A time-out on idleness lets a client hold a connection for ever by sending a byte
 * now and then; a thread here shuts each socket down when its time is up. Safe from any thread. */
#pragma once

struct deadlines;

struct deadlines *deadlines_create(void);
void deadlines_destroy(struct deadlines *deadlines);

/* Replaces the socket's deadline. Clear it before the socket is closed. */
void deadlines_set(struct deadlines *deadlines, int socket_fd, int seconds);
void deadlines_clear(struct deadlines *deadlines, int socket_fd);
