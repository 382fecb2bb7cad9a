/* Preloaded, makes uname report the release in $RELEASE and the version in $VERSION. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

int uname(struct utsname *name)
{
    int result = (int)syscall(SYS_uname, name);
    snprintf(name->release, sizeof name->release, "%s", getenv("RELEASE"));
    snprintf(name->version, sizeof name->version, "%s", getenv("VERSION"));
    return result;
}
