#include "capture/kernel/builds.h"

#include <stdlib.h>
#include <string.h>

#include "capture/kernel/libbpf_log.h"
#include "capture/kernel/skeleton.h"
#include "capture/kernel/uprobe_set.h"
#include "include/kernel_features.h"
#include "include/placed_probe.h"

#include "calls.skel.h"
#include "calls_basic.skel.h"
#include "capture_basic.skel.h"

/* What the generated NAME__open_opts does, with the chosen build's bytes. */
#define OPEN_BUILD(name, unused, options)                                                                    \
    ({                                                                                                       \
        struct name##_bpf *opened = calloc(1, sizeof(*opened));                                              \
        int failure = opened ? name##_bpf__create_skeleton(opened) : -ENOMEM;                                \
        if (!failure && FULL_BUILD_FEATURES & (unused))                                                      \
            opened->skeleton->data = name##_basic_bpf__elf_bytes(&opened->skeleton->data_sz);                \
        if (failure || (failure = bpf_object__open_skeleton(opened->skeleton, options))) {                   \
            name##_bpf__destroy(opened);                                                                     \
            opened = NULL;                                                                                   \
            errno = -failure;                                                                                \
        } else {                                                                                             \
            opened->rodata->missing_features = (unused);                                                     \
        }                                                                                                    \
        opened;                                                                                              \
    })

static void preallocate_hashes(const struct bpf_object *object)
{
    struct bpf_map *map;
    bpf_object__for_each_map(map, object)
    {
        if (bpf_map__type(map) == BPF_MAP_TYPE_HASH)
            bpf_map__set_map_flags(map, bpf_map__map_flags(map) & ~BPF_F_NO_PREALLOC);
    }
}

/* Of placed probes' programs, and of the walkers that they call. */
static void set_attach_types(const struct bpf_object *object, uint32_t unused)
{
    if (unused & FEATURE_BIT(FEATURE_UPROBE_SETS))
        return;
    struct bpf_program *program;
    bpf_object__for_each_program(program, object)
    {
        bool is_paired = strcmp(bpf_program__section_name(program), PAIRED_SECTION) == 0;
        if (is_paired && !(unused & FEATURE_BIT(FEATURE_UPROBE_SESSIONS)))
            bpf_program__set_expected_attach_type(program, ATTACH_UPROBE_SESSION);
        else if (is_paired || strcmp(bpf_program__section_name(program), PLACED_SECTION) == 0)
            bpf_program__set_expected_attach_type(program, ATTACH_UPROBE_SET);
    }
}

struct capture_bpf *builds_open_capture(uint32_t unused, const char *types_path)
{
    LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = types_path,
                .kernel_log_level = libbpf_log_verifier_level());
    struct capture_bpf *skeleton = OPEN_BUILD(capture, unused, &options);
    if (skeleton && unused & FEATURE_BIT(FEATURE_GROWING_HASHES))
        preallocate_hashes(skeleton->obj);
    if (skeleton)
        set_attach_types(skeleton->obj, unused);
    return skeleton;
}

struct bpf_object *builds_copy_capture(const struct capture_bpf *first, const char *types_path)
{
    LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = types_path,
                .kernel_log_level = libbpf_log_verifier_level());
    struct bpf_object *copy = bpf_object__open_mem(first->skeleton->data, first->skeleton->data_sz, &options);
    if (copy)
        set_attach_types(copy, first->rodata->missing_features);
    return copy;
}

struct calls_bpf *builds_open_calls(uint32_t unused)
{
    LIBBPF_OPTS(bpf_object_open_opts, options, .kernel_log_level = libbpf_log_verifier_level());
    return OPEN_BUILD(calls, unused, &options);
}
