#include "capture/kernel/machine.h"

#include <bpf/btf.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

#include "capture/capture.h"
#include "capture/kernel/libbpf_log.h"
#include "capture/kernel/permission.h"
#include "process/procfs.h"

#define BTF_DIRECTORY "/sys/kernel/btf"
#define VERSION(major, minor, patch) ((major)*UINT64_C(1000000000) + (minor)*UINT64_C(1000000) + (patch))

struct machine {
    struct btf *btf;
    GHashTable *tracepoints; /* their names, which point into the BTF */
    uint32_t missing_features;
};

static uint64_t parse_version(const char *text)
{
    uint64_t parts[3] = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(parts) && g_ascii_isdigit(*text); i++) {
        char *end;
        parts[i] = g_ascii_strtoull(text, &end, 10);
        text = end + (*end == '.');
    }
    return VERSION(parts[0], parts[1], parts[2]);
}

static uint64_t kernel_version(const struct utsname *kernel)
{
    /* Debian's release stays at 6.1.0, and its real version is in the other string. */
    const char *debian = strstr(kernel->version, "Debian ");
    uint64_t version = parse_version(kernel->release);
    uint64_t packaged = debian ? parse_version(debian + strlen("Debian ")) : 0;
    return packaged / VERSION(0, 1, 0) == version / VERSION(0, 1, 0) ? packaged : version;
}

/* The last setting wins, and what follows "--" is for init. */
static bool boots_without_hardened_usercopy(void)
{
    g_autofree char *line = NULL;
    g_auto(GStrv) words =
        g_strsplit(g_file_get_contents("/proc/cmdline", &line, NULL, NULL) ? g_strchomp(line) : "", " ", -1);
    bool is_off = false;
    for (char **word = words; *word && strcmp(*word, "--") != 0; word++) {
        if (g_str_has_prefix(*word, "hardened_usercopy="))
            is_off = g_strv_contains((const char *[]){"off", "0", "n", "N", NULL}, strchr(*word, '=') + 1);
    }
    return is_off;
}

/* True too if the symbols cannot be read. */
static bool may_have_global_function(const char *name)
{
    FILE *symbols = fopen("/proc/kallsyms", "re");
    g_autofree char *wanted = g_strdup_printf(" T %s\n", name);
    char line[1024];
    bool found = !symbols;
    while (!found && fgets(line, sizeof(line), symbols))
        found = g_str_has_suffix(line, wanted);
    if (symbols)
        fclose(symbols);
    return found;
}

/* Under an older number, a vendor may have added the check, the fix, or both. The check came after folios,
 * and made find_vmap_area global. The fix leaves no trace, but came with the changes to BPF that added
 * bpf_refcount. */
static bool may_have_backported_lock(const struct btf *btf)
{
    return btf__find_by_name_kind(btf, "folio", BTF_KIND_STRUCT) > 0 &&
           btf__find_by_name_kind(btf, "bpf_refcount", BTF_KIND_STRUCT) < 0 &&
           may_have_global_function("find_vmap_area");
}

/* True too if the kernel's BTF cannot be read. */
static bool may_lock_in_usercopy(uint64_t version)
{
    struct btf *btf = btf__parse_raw(BTF_DIRECTORY "/vmlinux");
    bool may = !btf || (btf__find_by_name_kind(btf, "__check_object_size", BTF_KIND_FUNC) > 0 &&
                        (version >= VERSION(5, 19, 0) || may_have_backported_lock(btf)));
    btf__free(btf);
    return may;
}

/* From Linux 5.19, hardened usercopy checks the buffer of each read of user memory under vmap_area_lock,
 * which the code that was interrupted may hold. Linux 6.1.36 and 6.3.10 leave that check out when page faults
 * are disabled. To try would be to risk the machine, so the version counts. */
bool machine_check_safe(GError **error)
{
    struct utsname kernel;
    uname(&kernel);
    uint64_t version = kernel_version(&kernel);
    if (version >= VERSION(6, 3, 10) || (version >= VERSION(6, 1, 36) && version < VERSION(6, 2, 0)) ||
        boots_without_hardened_usercopy() || !may_lock_in_usercopy(version))
        return true;
    return fail(error,
                "Linux %s can lock up when stacks are read, as it has CONFIG_HARDENED_USERCOPY; update to "
                "6.1.36, 6.3.10 or newer, or boot with hardened_usercopy=off",
                kernel.release);
}

/* The fix leaves no trace in BTF. */
bool machine_has_unfiltered_returns(void)
{
    struct utsname kernel;
    uname(&kernel);
    uint64_t version = kernel_version(&kernel);
    return strcmp(kernel.machine, "x86_64") != 0 || version < VERSION(6, 11, 0) ||
           version >= VERSION(6, 13, 3) || (version >= VERSION(6, 12, 14) && version < VERSION(6, 13, 0));
}

bool capture_check_machine(GError **error)
{
    if (access(BTF_DIRECTORY "/vmlinux", F_OK) != 0)
        return fail(error,
                    "the kernel shows no BTF at " BTF_DIRECTORY "/vmlinux; mount /sys, or boot a kernel "
                    "built with CONFIG_DEBUG_INFO_BTF");
    return machine_check_safe(error) && permission_check_programs(error) && features_check_required(error) &&
           permission_check_lockdown(error) && permission_check_perf_events(error) &&
           permission_check_descriptors(error) && procfs_check_mounted(error);
}

static GHashTable *list_tracepoints(const struct btf *btf, uint32_t missing_features)
{
    static const char prefix[] = "btf_trace_";
    GHashTable *names = g_hash_table_new(g_str_hash, g_str_equal);
    for (uint32_t id = 1, count = btf__type_cnt(btf); id < count; id++) {
        const struct btf_type *type = btf__type_by_id(btf, id);
        const char *name = btf_is_typedef(type) ? btf__name_by_offset(btf, type->name_off) : "";
        if (g_str_has_prefix(name, prefix) &&
            features_allow_tracepoint(missing_features, name + strlen(prefix)))
            g_hash_table_add(names, (char *)name + strlen(prefix));
    }
    return names;
}

struct machine *machine_open(GError **error)
{
    if (!capture_check_machine(error))
        return NULL;
    libbpf_log_only_when_asked();
    struct btf *btf = btf__parse_raw(BTF_DIRECTORY "/vmlinux");
    if (!btf) {
        error_set_errno(error, "cannot read the kernel's BTF from " BTF_DIRECTORY "/vmlinux");
        return NULL;
    }
    uint32_t missing;
    if (!features_find_missing(btf, &missing, error)) {
        btf__free(btf);
        return NULL;
    }
    return g_memdup2(&(struct machine){btf, list_tracepoints(btf, missing), missing}, sizeof(struct machine));
}

void machine_destroy(struct machine *machine)
{
    if (!machine)
        return;
    g_hash_table_unref(machine->tracepoints);
    btf__free(machine->btf);
    g_free(machine);
}

const struct btf *machine_btf(const struct machine *machine)
{
    return machine->btf;
}

uint32_t machine_missing_features(const struct machine *machine)
{
    return machine->missing_features;
}

uint32_t machine_unused_features(const struct machine *machine)
{
    return features_unused(machine->missing_features);
}

bool machine_has_tracepoint(const struct machine *machine, const char *name)
{
    return g_hash_table_contains(machine->tracepoints, name);
}

bool machine_has_tracepoint_anywhere(const struct machine *machine, const char *name)
{
    return machine_has_tracepoint(machine, name) || features_try_tracepoint(name);
}

int machine_cgroup_subsystem(const struct machine *machine, const char *controller)
{
    g_autofree char *wanted =
        g_strconcat(strcmp(controller, "blkio") == 0 ? "io" : controller, "_cgrp_id", NULL);
    int id = btf__find_by_name_kind(machine->btf, "cgroup_subsys_id", BTF_KIND_ENUM);
    const struct btf_type *type = id > 0 ? btf__type_by_id(machine->btf, (uint32_t)id) : NULL;
    for (int i = 0; type && i < btf_vlen(type); i++) {
        if (strcmp(btf__name_by_offset(machine->btf, btf_enum(type)[i].name_off), wanted) == 0)
            return btf_enum(type)[i].val;
    }
    return -1;
}

bool cpu_list_holds(const char *list, unsigned cpu)
{
    while (g_ascii_isdigit(*list)) {
        char *end;
        uint64_t first = g_ascii_strtoull(list, &end, 10);
        uint64_t last = *end == '-' ? g_ascii_strtoull(end + 1, &end, 10) : first;
        if (cpu >= first && cpu <= last)
            return true;
        list = end + (*end == ',');
    }
    return false;
}
