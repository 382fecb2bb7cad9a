/* The part of the kernel's BTF that a BPF object's relocations can refer to. libbpf searches all of the BTF
 * once for each type that it relocates, which for a whole kernel takes longer than the rest of loading. */
#pragma once

#include "base/error.h"

struct btf;

/* Writes as raw BTF the kernel's types that have namesakes in `object`, and those that they hold by value.
 * Pointers lose their targets, and types their IDs. */
bool btf_subset_write(const struct btf *kernel, const struct btf *object, int fd, GError **error);
