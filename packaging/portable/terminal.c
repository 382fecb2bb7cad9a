/* A terminal of a type that the host does not describe is taken for an xterm, as nearly all can be. */
#include "base/embed.h"
#include "packaging/portable/wrap.h"

/* The assembler finds it in the root of fetched packages. */
EMBED(portable_xterm, "usr/lib/terminfo/x/xterm");

/* From ncurses's <term_entry.h> and its private header. Both return 1 on success. */
struct termtype2;
int _nc_read_entry2(const char *name, char *path, struct termtype2 *description);
int _nc_read_termtype(struct termtype2 *description, const char *bytes, int size);

WRAP(_nc_read_entry2);
int wrap__nc_read_entry2(const char *name, char *path, struct termtype2 *description)
{
    if (real__nc_read_entry2(name, path, description) == 1)
        return 1;
    return _nc_read_termtype(description, portable_xterm, (int)EMBEDDED_SIZE(portable_xterm));
}
