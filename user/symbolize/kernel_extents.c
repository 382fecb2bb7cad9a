#include "symbolize/kernel_extents.h"

#include <linux/bpf.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/cleanup.h"

#define MAX_BPF_FUNCTIONS 256
#define MAX_BPF_PROGRAMS 65536

/* The columns of /proc/modules. */
enum {
    MODULE_NAME = 0,
    MODULE_SIZE = 1,
    MODULE_ADDRESS = 5,
};

static void add_modules(GArray *extents, const char *path)
{
    g_autofree char *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL))
        return;
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) columns = g_strsplit(*line, " ", -1);
        if (g_strv_length(columns) <= MODULE_ADDRESS)
            continue;
        struct kernel_extent extent = {.start = g_ascii_strtoull(columns[MODULE_ADDRESS], NULL, 16),
                                       .size = g_ascii_strtoull(columns[MODULE_SIZE], NULL, 10),
                                       .identity = g_str_hash(columns[MODULE_NAME])};
        g_array_append_val(extents, extent);
    }
}

static int bpf_call(enum bpf_cmd command, union bpf_attr *attributes)
{
    return (int)syscall(SYS_bpf, command, attributes, sizeof(*attributes));
}

static void add_bpf_program(GArray *extents, uint32_t id)
{
    /* The kernel insists that the unused part of the union be zero, which an initializer does not promise. */
    union bpf_attr request;
    memset(&request, 0, sizeof(request));
    request.prog_id = id;
    AUTO_FD fd = bpf_call(BPF_PROG_GET_FD_BY_ID, &request);
    if (fd < 0)
        return;
    uint64_t starts[MAX_BPF_FUNCTIONS] = {0};
    uint32_t sizes[MAX_BPF_FUNCTIONS] = {0};
    struct bpf_prog_info info = {.nr_jited_ksyms = MAX_BPF_FUNCTIONS,
                                 .nr_jited_func_lens = MAX_BPF_FUNCTIONS,
                                 .jited_ksyms = (uintptr_t)starts,
                                 .jited_func_lens = (uintptr_t)sizes};
    request.info.bpf_fd = (uint32_t)fd;
    request.info.info_len = sizeof(info);
    request.info.info = (uintptr_t)&info;
    if (bpf_call(BPF_OBJ_GET_INFO_BY_FD, &request) != 0)
        return;
    for (size_t i = 0; i < MAX_BPF_FUNCTIONS && starts[i] != 0; i++) {
        struct kernel_extent extent = {starts[i], sizes[i], id};
        g_array_append_val(extents, extent);
    }
}

GArray *kernel_extents_read(const char *modules_path)
{
    GArray *extents = g_array_new(FALSE, FALSE, sizeof(struct kernel_extent));
    add_modules(extents, modules_path);
    union bpf_attr request;
    memset(&request, 0, sizeof(request));
    for (size_t i = 0; i < MAX_BPF_PROGRAMS && bpf_call(BPF_PROG_GET_NEXT_ID, &request) == 0; i++) {
        add_bpf_program(extents, request.next_id);
        request.start_id = request.next_id;
    }
    return extents;
}

/* Since Linux 6.4 a module's size includes data that lies elsewhere, so its extent may overlap later ones. */
const struct kernel_extent *kernel_extents_find(const GArray *extents, uint64_t address)
{
    const struct kernel_extent *found = NULL;
    for (size_t i = 0; i < extents->len; i++) {
        const struct kernel_extent *extent = &g_array_index(extents, struct kernel_extent, i);
        if (address - extent->start < extent->size && (!found || extent->start > found->start))
            found = extent;
    }
    return found;
}
