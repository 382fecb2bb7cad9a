#include "capture/load/probe_links.h"

#include <bpf/libbpf.h>

#include "base/guarded_io.h"
#include "capture/kernel/perf_event.h"
#include "capture/kernel/uprobe_set.h"
#include "include/placed_probe.h"
#include "object/decode/instruction.h"

struct probe_links {
    GArray *set_fds;
    GPtrArray *singles; /* struct bpf_link */
};

/* Of one program. */
struct request {
    const struct programs *programs;
    const struct bpf_program *program;
    struct uprobe_set set;
};

static enum trap_kind trap_at(int file_fd, uint64_t file_offset)
{
    uint8_t code[INSTRUCTION_MAX_BYTES] = {0};
    guarded_pread(file_fd, code, sizeof(code), (off_t)file_offset);
    struct instruction instruction = instruction_decode(HOST_MACHINE, reader_over(code, sizeof(code)));
    return instruction_is_emulated(HOST_MACHINE, &instruction, code) ? TRAP_EMULATED : TRAP_STEPPED;
}

static bool attach_single(struct probe_links *links, const struct request *request, uint32_t index)
{
    const struct uprobe_set *set = &request->set;
    uint64_t cookie = set->cookies[index];
    AUTO_FD fd = perf_event_open_uprobe(set->path, set->offsets[index], set->at_returns, set->pid, cookie);
    LIBBPF_OPTS(bpf_perf_event_opts, options,
                .bpf_cookie = programs_use(request->programs, FEATURE_COOKIES) ? cookie : 0);
    struct bpf_link *link =
        fd < 0 ? NULL : bpf_program__attach_perf_event_opts(request->program, fd, &options);
    if (!link)
        return false;
    fd_steal(&fd);
    g_ptr_array_add(links->singles, link);
    return true;
}

static bool attach(struct probe_links *links, const struct request *request)
{
    if (!programs_use(request->programs, FEATURE_UPROBE_SETS)) {
        uint32_t index = 0;
        while (index < request->set.count && attach_single(links, request, index))
            index++;
        return index == request->set.count;
    }
    int fd = uprobe_set_attach(bpf_program__fd(request->program), &request->set);
    if (fd >= 0)
        g_array_append_val(links->set_fds, fd);
    return fd >= 0;
}

/* Those of the sites that have the same program as the one at `first`. */
static bool attach_program(struct probe_links *links, const struct programs *programs, pid_t pid, int file_fd,
                           const GArray *sites, guint first)
{
    const struct probe_site *list = (const struct probe_site *)sites->data;
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file_fd);
    g_autofree uint64_t *offsets = g_new(uint64_t, sites->len), *cookies = g_new(uint64_t, sites->len);
    g_autofree uint64_t *return_cookies = g_new(uint64_t, sites->len);
    struct request request = {
        programs, programs_find(programs, list[first].program), {path, offsets, cookies, .pid = pid}};
    for (guint i = first; i < sites->len; i++) {
        if (strcmp(list[i].program, list[first].program) != 0)
            continue;
        union probe_cookie cookie = {{(uint32_t)pid, list[i].value, trap_at(file_fd, list[i].file_offset)}};
        offsets[request.set.count] = list[i].file_offset;
        cookies[request.set.count] = cookie.word;
        cookie.trap = TRAP_RETURN;
        return_cookies[request.set.count++] = cookie.word;
    }
    bool is_paired = strcmp(bpf_program__section_name(request.program), PAIRED_SECTION) == 0;
    request.set.is_session = is_paired && programs_use(programs, FEATURE_UPROBE_SESSIONS);
    struct request returns = request;
    returns.set.cookies = return_cookies;
    returns.set.at_returns = true;
    /* No entry may be seen whose return is not. */
    return (!is_paired || request.set.is_session || attach(links, &returns)) && attach(links, &request);
}

struct probe_links *probe_links_create(const struct programs *programs, pid_t pid, int file_fd,
                                       const GArray *sites)
{
    struct probe_links *links = g_new(struct probe_links, 1);
    *links = (struct probe_links){g_array_new(FALSE, FALSE, sizeof(int)), g_ptr_array_new()};
    g_autoptr(GHashTable) done = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < sites->len; i++) {
        if (g_hash_table_add(done, (char *)g_array_index(sites, struct probe_site, i).program) &&
            !attach_program(links, programs, pid, file_fd, sites, i)) {
            int cause = errno;
            probe_links_destroy(links);
            errno = cause;
            return NULL;
        }
    }
    return links;
}

void probe_links_destroy(struct probe_links *links)
{
    if (!links)
        return;
    for (guint i = links->set_fds->len; i > 0; i--)
        close(g_array_index(links->set_fds, int, i - 1));
    for (guint i = links->singles->len; i > 0; i--)
        bpf_link__destroy(links->singles->pdata[i - 1]);
    g_array_unref(links->set_fds);
    g_ptr_array_unref(links->singles);
    g_free(links);
}
