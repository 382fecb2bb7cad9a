/* Host names that neither /etc/hosts nor DNS knows, such as the machine's own under systemd. */
#include <glib.h>
#include <netdb.h>
#include <string.h>

#include "packaging/portable/getent.h"
#include "packaging/portable/wrap.h"

WRAP(getaddrinfo);
int wrap_getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                     struct addrinfo **found)
{
    int status = real_getaddrinfo(name, service, hints, found);
    struct addrinfo numeric = hints ? *hints : (struct addrinfo){0};
    if (status == 0 || !name || numeric.ai_flags & AI_NUMERICHOST)
        return status;
    g_autofree char *answer = getent_ask("ahosts", name);
    if (!answer)
        return status;

    /* Each line is an address and a type of socket. glibc frees a list node by node, so lists can be joined.
     */
    numeric.ai_flags |= AI_NUMERICHOST;
    g_auto(GStrv) lines = g_strsplit(answer, "\n", -1);
    struct addrinfo **end = found;
    for (char **line = lines; *line; line++) {
        g_autofree char *address = g_strndup(*line, strcspn(*line, " \t"));
        if (!strstr(*line, " STREAM") || real_getaddrinfo(address, service, &numeric, end) != 0)
            continue;
        while (*end)
            end = &(*end)->ai_next;
    }
    return end == found ? status : 0;
}
