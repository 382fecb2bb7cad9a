/* Opens the build of a BPF object that suits the kernel. `unused` is as from features_unused. Each returns
 * NULL with errno on failure. */
#pragma once

#include <stdint.h>

struct bpf_object;
struct calls_bpf;
struct capture_bpf;

/* `types_path` is the kernel's BTF, or the part of it that the object names. */
struct capture_bpf *builds_open_capture(uint32_t unused, const char *types_path);
/* One more of that object, with no skeleton and no settings, to be given the first one's maps. */
struct bpf_object *builds_copy_capture(const struct capture_bpf *first, const char *types_path);

struct calls_bpf *builds_open_calls(uint32_t unused);
