/* The certificate authorities that the host trusts. libcurl knows only where its own distribution keeps them.
 */
#pragma once

#include <curl/curl.h>

/* SSL_CERT_FILE replaces the host's bundle, and SSL_CERT_DIR its folder of hashed names, as in OpenSSL. */
void authorities_trust_host(CURL *curl);
