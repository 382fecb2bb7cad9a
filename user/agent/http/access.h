/* Who may reach the agent: the address to listen on, the token, and the names that it answers to. */
#pragma once

#include <sys/socket.h>

#include "agent/settings.h"

struct access {
    struct sockaddr_storage address;
    socklen_t address_size;
    bool is_loopback;
    char *token; /* NULL when none is asked for */
    GPtrArray *host_names;
};

/* Refuses any address but loopback without a token. Opens no socket. */
struct access *access_create(const struct agent_settings *settings, GError **error);
void access_destroy(struct access *access);
DEFINE_AUTO(access, access_destroy)

/* Takes the Host header, which may be NULL. A page on another site can point its own name at this address,
 * and only that header then tells its requests apart. */
bool access_allows_host(const struct access *access, const char *host);

/* Takes the Authorization header, which may be NULL: "Bearer TOKEN", or Basic with the token as the password.
 */
bool access_allows_credentials(const struct access *access, const char *authorization);
