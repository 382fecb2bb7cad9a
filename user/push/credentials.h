/* What proves to a server who is asking, from the variables HEARTH_<KIND>_USER, _PASSWORD, _TOKEN, _TENANT
 * and _HEADERS, or from the files that the same names with _FILE point to; and TLS files, from _CA_FILE,
 * _CERT_FILE and _KEY_FILE. They are read for each request, so that a rotated secret needs no restart. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"

struct credentials {
    GPtrArray *headers;  /* of "Name: value" */
    GPtrArray *secrets;  /* of text that must never be shown */
    const char *ca_path; /* each may be NULL */
    const char *certificate_path;
    const char *key_path;
};

struct credentials *credentials_load(const char *kind, GError **error);
void credentials_destroy(struct credentials *credentials);
DEFINE_AUTO(credentials, credentials_destroy)

void credentials_redact(const struct credentials *credentials, GString *text);
