/* Which addresses need a token, and which Host and Authorization headers pass. No socket is opened. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "agent/http/access.h"

#undef fail
#include <cmocka.h>

/* `token` may be NULL. */
static struct access *create(const char *listen, const char *token, GError **error)
{
    AUTO(agent_settings) settings = agent_settings_create();
    assert_true(agent_settings_set(settings, "listen", listen, NULL));
    assert_true(agent_settings_set(settings, "allow-host", "profiles.example", NULL));
    if (!token)
        return access_create(settings, error);
    AUTO_FD fd = g_file_open_tmp(NULL, &settings->token_file, NULL);
    assert_int_equal(write(fd, token, strlen(token)), strlen(token));
    struct access *access = access_create(settings, error);
    unlink(settings->token_file);
    return access;
}

static void only_loopback_goes_without_a_token(void **state)
{
    (void)state;
    static const char *const local[] = {"127.0.0.1:1", "127.8.9.10:0", "[::1]:7070", "localhost:7070"};
    static const char *const open[] = {"0.0.0.0:1", ":1", "[::]:1", "192.0.2.1:1", "[::ffff:192.0.2.1]:1",
                                       "0:1"};
    for (size_t i = 0; i < G_N_ELEMENTS(local); i++) {
        AUTO(access) access = create(local[i], NULL, NULL);
        assert_non_null(access);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(open); i++) {
        g_autoptr(GError) error = NULL;
        assert_null(create(open[i], NULL, &error));
        assert_non_null(strstr(error->message, "--token-file"));
        assert_null(create(open[i], " \n", NULL));
        AUTO(access) access = create(open[i], "secret\n", NULL);
        assert_non_null(access);
    }
}

static void a_malformed_address_is_a_usage_error(void **state)
{
    (void)state;
    static const char *const bad[] = {"7070",   "127.0.0.1", "127.0.0.1:", "127.0.0.1:65536",
                                      "::1:80", "[::1",      "[::1]80"};
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
        g_autoptr(GError) error = NULL;
        assert_null(create(bad[i], NULL, &error));
        assert_int_equal(error->code, HEARTH_ERROR_USAGE);
    }
}

static void only_own_names_and_addresses_pass_as_host(void **state)
{
    (void)state;
    AUTO(access) access = create("127.0.0.1:1", NULL, NULL);
    static const char *const good[] = {"127.0.0.1:1", "LocalHost", "[::1]:9", "192.0.2.1",
                                       "profiles.example:443"};
    static const char *const bad[] = {NULL,
                                      "",
                                      "other.example",
                                      "localhost.other.example",
                                      "127.0.0.1.other.example",
                                      "localhost:1@other.example",
                                      "[localhost"};
    for (size_t i = 0; i < G_N_ELEMENTS(good); i++)
        assert_true(access_allows_host(access, good[i]));
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_false(access_allows_host(access, bad[i]));
}

static void only_the_whole_token_passes(void **state)
{
    (void)state;
    AUTO(access) access = create("127.0.0.1:1", "secret\n", NULL);
    assert_true(access_allows_credentials(access, "Bearer secret"));
    assert_true(access_allows_credentials(access, "basic bWU6c2VjcmV0")); /* me:secret */
    static const char *const bad[] = {
        NULL,     "",        "secret",        "Bearer ", "Bearer secre", "Bearer secret2",
        "Basic ", "Basic !", "Basic c2VjcmV0"};
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_false(access_allows_credentials(access, bad[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_loopback_goes_without_a_token),
        cmocka_unit_test(a_malformed_address_is_a_usage_error),
        cmocka_unit_test(only_own_names_and_addresses_pass_as_host),
        cmocka_unit_test(only_the_whole_token_passes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
