/* The paths of a task's cgroups, whose names a container chooses. */
#include "fuzz.h"

#include <stdlib.h>

#include "process/container.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct placement placement = placement_parse((const char *)data, size);
    if (placement.cgroup[0] != '/' || !placement.container_id != !placement.container_depth)
        abort();
    placement_clear(&placement);
    return 0;
}
