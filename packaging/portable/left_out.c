/* Debian's libcurl and GnuTLS refer to Kerberos, LDAP, SSH, RTMP, cookies' public suffixes and PKCS #11.
 * hearth uses none of them, and several have no static library. transfers.c keeps libcurl away from them. */
#include <glib.h>

/* packaging/portable/link binds every other function of theirs to this one. */
void left_out_abort(void);
void left_out_abort(void)
{
    g_error("a library that the portable file leaves out was called");
}

/* libcurl calls these two whatever the protocol. */
int libssh2_init(int flags);
int libssh2_init(int flags G_GNUC_UNUSED)
{
    return 0;
}

void libssh2_exit(void);
void libssh2_exit(void)
{
}
