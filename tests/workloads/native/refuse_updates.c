/* Preloaded into hearth, makes every update of the BPF map -DREFUSED="NAME" fail, as when memory is short. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/bpf.h>
#include <string.h>

#ifndef REFUSED
#define REFUSED ""
#endif

int bpf_map_update_elem(int fd, const void *key, const void *value, __u64 flags);

int bpf_map_update_elem(int fd, const void *key, const void *value, __u64 flags)
{
    int (*describe)(int, void *, __u32 *) = dlsym(RTLD_NEXT, "bpf_obj_get_info_by_fd");
    int (*update)(int, const void *, const void *, __u64) = dlsym(RTLD_NEXT, "bpf_map_update_elem");
    struct bpf_map_info map = {0};
    if (describe(fd, &map, &(__u32){sizeof(map)}) != 0 || strcmp(map.name, REFUSED) != 0)
        return update(fd, key, value, flags);
    errno = ENOMEM;
    return -ENOMEM;
}
