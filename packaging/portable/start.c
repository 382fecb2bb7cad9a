/* What the portable file does before hearth's main. */
#include <nss.h>
#include <stdio.h>
#include <string.h>

#include "packaging/portable/wrap.h"

extern const char portable_notice[];

int main(int argc, char **argv);
WRAP(main);

int wrap_main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--notice") == 0)
        return fputs(portable_notice, stdout) < 0 || fflush(stdout) != 0;
    /* These services are within the C library. The host's nsswitch.conf may name only others, as "compat". */
    __nss_configure_lookup("passwd", "files");
    __nss_configure_lookup("group", "files");
    __nss_configure_lookup("initgroups", "files");
    __nss_configure_lookup("hosts", "files dns");
    return real_main(argc, argv);
}
