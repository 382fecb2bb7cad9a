/* An agent that gives JDK 25's tables the names that JDK 26 has for the deoptimization handlers. */
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

int Agent_OnLoad(void);

static uint64_t exported(const char *name)
{
    return *(const uint64_t *)dlsym(dlopen("libjvm.so", RTLD_NOW | RTLD_NOLOAD), name);
}

int Agent_OnLoad(void)
{
    uint64_t stride = exported("gHotSpotVMStructEntryArrayStride");
    uint64_t first = exported("gHotSpotVMStructs") + exported("gHotSpotVMStructEntryFieldNameOffset");
    int renamed = 0;
    for (const char **name = (const char **)first; *name; name += stride / sizeof *name) {
        if (strcmp(*name, "_deopt_handler_offset") == 0) {
            *name = "_deopt_handler_entry_offset";
            renamed++;
        } else if (strcmp(*name, "_deopt_mh_handler_offset") == 0) {
            *name = "removed";
        }
    }
    return renamed != 1;
}
