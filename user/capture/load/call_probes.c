#include "capture/load/call_probes.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdio.h>

#include "calls.skel.h"
#include "capture/kernel/builds.h"
#include "capture/kernel/features.h"
#include "capture/kernel/libbpf_log.h"
#include "capture/kernel/perf_event.h"
#include "capture/kernel/permission.h"
#include "capture/kernel/uprobe_set.h"
#include "process/procfs.h"

struct attachment {
    pid_t pid;
    struct bpf_link *link; /* or, for many probes at once: */
    int set_fd;
};

struct call_probes {
    struct calls_bpf *bpf;
    bool has_sets, has_cookies;
    GArray *attachments;
};

static void clear_attachment(void *data)
{
    struct attachment *attachment = data;
    bpf_link__destroy(attachment->link);
    fd_close(&attachment->set_fd);
}

static bool load(struct call_probes *probes, GError **error)
{
    uint32_t missing;
    if (!permission_check_programs(error) || !procfs_check_mounted(error) ||
        !features_find_missing(NULL, &missing, error))
        return false;
    probes->has_sets = !(missing & FEATURE_BIT(FEATURE_UPROBE_SETS));
    probes->has_cookies = !(missing & FEATURE_BIT(FEATURE_COOKIES));
    if (!probes->has_sets && !permission_check_perf_events(error))
        return false;
    probes->bpf = builds_open_calls(features_unused(missing));
    if (!probes->bpf)
        return fail_errno(error, "cannot open the BPF program that times calls");
    probes->bpf->rodata->pid_namespace = procfs_own_pid_namespace();
    if (probes->has_sets)
        bpf_program__set_expected_attach_type(probes->bpf->progs.on_probe, ATTACH_UPROBE_SET);
    if (calls_bpf__load(probes->bpf) == 0 && calls_bpf__attach(probes->bpf) == 0)
        return true;
    int cause = errno;
    return permission_check_lockdown(error) &&
           fail(error, "cannot load the BPF program that times calls: %s", g_strerror(cause));
}

struct call_probes *call_probes_create(GError **error)
{
    struct call_probes *probes = g_new0(struct call_probes, 1);
    probes->attachments = g_array_new(FALSE, FALSE, sizeof(struct attachment));
    g_array_set_clear_func(probes->attachments, clear_attachment);
    libbpf_log_only_when_asked();
    if (load(probes, error))
        return probes;
    call_probes_destroy(probes);
    return NULL;
}

void call_probes_destroy(struct call_probes *probes)
{
    if (!probes)
        return;
    g_array_unref(probes->attachments);
    calls_bpf__destroy(probes->bpf);
    g_free(probes);
}

static uint64_t cookie_of(const struct call_probe *probe, pid_t pid)
{
    union probe_meaning meaning = {.flags = probe->flags, .function = probe->function, .pid = (uint32_t)pid};
    return meaning.cookie;
}

static bool attach_singly(struct call_probes *probes, pid_t pid, const char *path,
                          const struct call_probe *list, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t cookie = cookie_of(&list[i], pid);
        AUTO_FD fd =
            perf_event_open_uprobe(path, list[i].file_offset, list[i].flags & PROBE_RETURNED, pid, cookie);
        LIBBPF_OPTS(bpf_perf_event_opts, options, .bpf_cookie = probes->has_cookies ? cookie : 0);
        struct attachment attachment = {.pid = pid, .set_fd = -1};
        if (fd < 0 || !(attachment.link =
                            bpf_program__attach_perf_event_opts(probes->bpf->progs.on_probe, fd, &options)))
            return false;
        fd_steal(&fd);
        g_array_append_val(probes->attachments, attachment);
    }
    return true;
}

/* Attaches either the return probes of the list, or the others. */
static bool attach_together(struct call_probes *probes, pid_t pid, const char *path,
                            const struct call_probe *list, size_t count, bool returns)
{
    g_autofree uint64_t *offsets = g_new(uint64_t, count), *cookies = g_new(uint64_t, count);
    struct uprobe_set set = {path, offsets, cookies, .pid = pid, .at_returns = returns};
    for (size_t i = 0; i < count; i++) {
        if (!!(list[i].flags & PROBE_RETURNED) == returns) {
            offsets[set.count] = list[i].file_offset;
            cookies[set.count++] = cookie_of(&list[i], pid);
        }
    }
    if (set.count == 0)
        return true;
    struct attachment attachment = {.pid = pid};
    attachment.set_fd = uprobe_set_attach(bpf_program__fd(probes->bpf->progs.on_probe), &set);
    if (attachment.set_fd < 0)
        return false;
    g_array_append_val(probes->attachments, attachment);
    return true;
}

bool call_probes_attach(struct call_probes *probes, pid_t pid, int file_fd, const char *name,
                        const struct call_probe *list, size_t count, GError **error)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file_fd);
    guint before = probes->attachments->len;
    bool attached = probes->has_sets ? attach_together(probes, pid, path, list, count, false) &&
                                           attach_together(probes, pid, path, list, count, true)
                                     : attach_singly(probes, pid, path, list, count);
    if (!attached ||
        bpf_map_update_elem(bpf_map__fd(probes->bpf->maps.probed_pids), &pid, &(uint8_t){1}, BPF_ANY) != 0) {
        error_set_errno(error, "cannot place probes in %s for process %d%s", name, pid,
                        permission_uprobe_advice(errno));
        g_array_set_size(probes->attachments, before);
        return false;
    }
    return true;
}

void call_probes_detach(struct call_probes *probes, pid_t pid)
{
    bpf_map_delete_elem(bpf_map__fd(probes->bpf->maps.probed_pids), &pid);
    for (guint i = probes->attachments->len; i > 0; i--) {
        if (g_array_index(probes->attachments, struct attachment, i - 1).pid == pid)
            g_array_remove_index_fast(probes->attachments, i - 1);
    }
}

void call_probes_start(struct call_probes *probes, pid_t held_pid)
{
    probes->bpf->bss->enable_at_exec_of = (uint32_t)held_pid;
    probes->bpf->bss->enabled = held_pid == 0;
}

void call_probes_stop(struct call_probes *probes)
{
    probes->bpf->bss->enabled = 0;
    g_array_set_size(probes->attachments, 0);
}

static GHashTable *read_map(const struct bpf_map *map, GHashFunc hash, GEqualFunc equal)
{
    GHashTable *table = g_hash_table_new_full(hash, equal, g_free, g_free);
    for (const void *previous = NULL;;) {
        g_autofree void *key = g_malloc(bpf_map__key_size(map)), *value = g_malloc(bpf_map__value_size(map));
        /* A key that a program has deleted meanwhile leads back to the first. */
        if (g_hash_table_size(table) == bpf_map__max_entries(map) ||
            bpf_map_get_next_key(bpf_map__fd(map), previous, key) != 0 ||
            bpf_map_lookup_elem(bpf_map__fd(map), key, value) != 0)
            return table;
        previous = key;
        g_hash_table_insert(table, g_steal_pointer(&key), g_steal_pointer(&value));
    }
}

GHashTable *call_probes_read_slowest(struct call_probes *probes)
{
    return read_map(probes->bpf->maps.slow_calls, NULL, NULL);
}

struct call_results call_probes_read(struct call_probes *probes)
{
    return (struct call_results){
        .paths = read_map(probes->bpf->maps.paths, g_int64_hash, g_int64_equal),
        .buckets = read_map(probes->bpf->maps.buckets, NULL, NULL),
        .lost_calls = probes->bpf->bss->lost_calls,
        .lost_durations = probes->bpf->bss->lost_durations,
        .lost_slow_calls = probes->bpf->bss->lost_slow_calls,
        .forks = probes->bpf->bss->forks,
    };
}
