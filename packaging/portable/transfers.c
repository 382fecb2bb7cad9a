/* The settings that every libcurl handle begins with, debuginfod's included. */
#include <curl/curl.h>
#include <stdint.h>

#include "packaging/portable/wrap.h"
#include "push/authorities.h"

/* From <openssl/crypto.h>, which building hearth does not otherwise need. */
#define OPENSSL_INIT_NO_LOAD_CONFIG 0x80
int OPENSSL_init_crypto(uint64_t options, const void *settings);

/* The host's openssl.cnf is written for its own OpenSSL, and may demand modules that cannot be loaded. */
__attribute__((constructor)) static void ignore_openssl_config(void)
{
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
}

static void set_defaults(CURL *curl)
{
    /* So that no URL, redirect or proxy leads to what is left out. */
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https,file");
    curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_SOCKS5_AUTH, CURLAUTH_BASIC);
    authorities_trust_host(curl);
}

WRAP(curl_easy_init);
CURL *wrap_curl_easy_init(void)
{
    CURL *curl = real_curl_easy_init();
    if (curl)
        set_defaults(curl);
    return curl;
}

WRAP(curl_easy_reset);
void wrap_curl_easy_reset(CURL *curl)
{
    real_curl_easy_reset(curl);
    set_defaults(curl);
}
