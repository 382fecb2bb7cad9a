#include "push/authorities.h"

#include <glib.h>
#include <unistd.h>

static const char *const bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Ubuntu, Alpine, Arch, Gentoo */
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* RHEL, Fedora, Amazon Linux */
    "/etc/pki/tls/certs/ca-bundle.crt",                  /* the same, without update-ca-trust */
    "/etc/ssl/ca-bundle.pem",                            /* SUSE */
    "/var/lib/ca-certificates/ca-bundle.pem",            /* SUSE, without that link */
    "/etc/ssl/cert.pem",                                 /* Alpine's smallest root, Void */
};

static const char *find_bundle(void)
{
    const char *named = g_getenv("SSL_CERT_FILE");
    if (named && *named)
        return named;
    for (size_t i = 0; i < G_N_ELEMENTS(bundles); i++) {
        if (access(bundles[i], R_OK) == 0)
            return bundles[i];
    }
    return NULL;
}

void authorities_trust_host(CURL *curl)
{
    const char *bundle = find_bundle(), *named = g_getenv("SSL_CERT_DIR");
    const char *folder = named && *named ? named : "/etc/ssl/certs";
    curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
    curl_easy_setopt(curl, CURLOPT_CAPATH, folder);
    curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO, bundle);
    curl_easy_setopt(curl, CURLOPT_PROXY_CAPATH, folder);
}
