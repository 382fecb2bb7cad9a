/* Asks the host's `getent`, which can load the name services that the portable file cannot: SSSD, LDAP,
 * systemd's and the rest. */
#pragma once

/* Returns what it printed, for g_free. NULL if it knows no such key, or the host has no getent. */
char *getent_ask(const char *database, const char *key);
