#include "support/evidence.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "import/thread_names.h"
#include "object/object_file.h"
#include "process/mapped_code.h"
#include "process/members.h"
#include "runtime/hotspot/attach/attach.h"
#include "runtime/perf_map/file.h"
#include "support/core_dump.h"

/* By then a new process has loaded its libraries, and a JVM has some threads to show. */
#define SETTLED_NS NS_PER_S
/* Any user can make a map of terabytes, all holes, which would take hours to pack. */
#define MAX_PERF_MAP_BYTES (1 << 30)

struct witness {
    pid_t pid;
    int64_t found_ns;
    bool settled;
    enum jvm_vendor vendor;
    bool asked;
    bool generates_code;
    bool holds_perf_map;
    struct perf_map_file perf_map;
    GPtrArray *dumps;
    GPtrArray *left_behind; /* paths of javacores */
    char *refusal;          /* why the last dump could not be had */
};

struct evidence {
    struct members *members;
    bool launched;
    bool held; /* so that the command's process still runs hearth */
    GTree *witnesses;
    GHashTable *opened; /* identities of the files whose build IDs were read */
    GTree *build_ids;   /* lines of build ID and path */
};

static void destroy_witness(void *data)
{
    struct witness *witness = data;
    if (witness->holds_perf_map)
        perf_map_file_clear(&witness->perf_map);
    g_ptr_array_unref(witness->dumps);
    g_ptr_array_unref(witness->left_behind);
    g_free(witness->refusal);
    g_free(witness);
}

static int compare_pids(const void *a, const void *b, void *unused)
{
    (void)unused;
    return GPOINTER_TO_INT(a) - GPOINTER_TO_INT(b);
}

static int compare_texts(const void *a, const void *b, void *unused)
{
    (void)unused;
    return strcmp(a, b);
}

struct evidence *evidence_create(const struct capture_target *target)
{
    struct evidence *evidence = g_new0(struct evidence, 1);
    evidence->held = evidence->launched = target->scope == CAPTURE_COMMAND;
    enum family family = evidence->launched      ? FAMILY_LAUNCHED
                         : target->with_children ? FAMILY_WHOLE
                                                 : FAMILY_FROM_NOW;
    evidence->members = target->pid_count ? members_of_processes(target->pids, target->pid_count, family)
                                          : members_of_cgroup(target->cgroup_path);
    evidence->witnesses = g_tree_new_full(compare_pids, NULL, NULL, destroy_witness);
    evidence->opened = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    evidence->build_ids = g_tree_new_full(compare_texts, NULL, g_free, NULL);
    return evidence;
}

void evidence_destroy(struct evidence *evidence)
{
    if (!evidence)
        return;
    members_destroy(evidence->members);
    g_tree_unref(evidence->witnesses);
    g_hash_table_unref(evidence->opened);
    g_tree_unref(evidence->build_ids);
    g_free(evidence);
}

static struct witness *witness_of(struct evidence *evidence, pid_t pid)
{
    struct witness *witness = g_tree_lookup(evidence->witnesses, GINT_TO_POINTER(pid));
    if (!witness) {
        witness = g_new0(struct witness, 1);
        witness->pid = pid;
        witness->found_ns = clock_monotonic_ns();
        witness->dumps = g_ptr_array_new_with_free_func(g_free);
        witness->left_behind = g_ptr_array_new_with_free_func(g_free);
        g_tree_insert(evidence->witnesses, GINT_TO_POINTER(pid), witness);
    }
    return witness;
}

static void add_build_id(struct evidence *evidence, const char *build_id, const char *path)
{
    g_autofree char *safe_path = text_printable(path);
    if (*build_id)
        g_tree_replace(evidence->build_ids, g_strdup_printf("%s %s\n", build_id, safe_path), NULL);
}

static void examine(struct evidence *evidence, struct witness *witness)
{
    g_auto(MappedCode) code = {0};
    if (!mapped_code_read(witness->pid, &code, NULL) || code.files->len == 0)
        return;
    witness->vendor = jvm_vendor_of(witness->pid);
    witness->generates_code = code.anonymous_bytes > 0;
    if (!witness->holds_perf_map)
        perf_map_file_init(&witness->perf_map, witness->pid);
    witness->holds_perf_map = true;
    for (guint i = 0; i < code.files->len && !evidence->held; i++) {
        const struct mapped_code_file *file = code.files->pdata[i];
        bool is_new = g_hash_table_add(evidence->opened, g_strdup(file->identity));
        AUTO(object_file) object = is_new ? mapped_code_open_object(witness->pid, file, NULL) : NULL;
        if (object)
            add_build_id(evidence, object_file_build_id(object), file->path);
    }
}

/* A value may run over several lines, so all goes up to the next line with a tag of another kind. */
static char *without_environment(char *javacore)
{
    GString *kept = g_string_new(NULL);
    bool dropping = false;
    for (char *rest = javacore; rest;) {
        const char *line = strsep(&rest, "\n");
        if (g_str_has_prefix(line, "2CIENVVAR"))
            dropping = true;
        else if (g_str_has_prefix(line, "NULL") || g_str_has_prefix(line, "1CI") ||
                 g_str_has_prefix(line, "0SECTION"))
            dropping = false;
        if (!dropping)
            g_string_append(g_string_append(kept, line), rest ? "\n" : "");
    }
    return g_string_free(kept, FALSE);
}

static void dump_threads(struct witness *witness)
{
    g_autoptr(GError) failure = NULL;
    char *dump, *path;
    if (witness->vendor == JVM_VENDOR_OPENJ9) {
        g_autofree char *javacore = jvm_attach_javacore(witness->pid, &path, &failure);
        dump = javacore ? without_environment(javacore) : NULL;
        if (dump)
            g_ptr_array_add(witness->left_behind, path);
    } else {
        dump = jvm_attach_thread_dump(witness->pid, &failure);
    }
    witness->asked = true;
    g_free(witness->refusal);
    witness->refusal = dump ? NULL : g_strdup(failure->message);
    if (dump)
        g_ptr_array_add(witness->dumps, dump);
}

static bool can_be_asked(const struct witness *witness)
{
    if (witness->vendor == JVM_VENDOR_OPENJ9)
        return jvm_check_signal(witness->pid, witness->vendor, NULL);
    return witness->vendor == JVM_VENDOR_HOTSPOT && jvm_attach_check(witness->pid, NULL);
}

void evidence_look(struct evidence *evidence)
{
    const GArray *pids = members_list(evidence->members);
    for (guint i = 0; i < pids->len; i++) {
        struct witness *witness = witness_of(evidence, g_array_index(pids, pid_t, i));
        /* A start script may turn into the JVM at any time. */
        if (!witness->holds_perf_map ||
            (evidence->launched && (!witness->settled || witness->vendor == JVM_VENDOR_NONE)))
            examine(evidence, witness);
        witness->settled = clock_monotonic_ns() - witness->found_ns >= SETTLED_NS;
        if (evidence->launched && witness->settled && !witness->asked && can_be_asked(witness))
            dump_threads(witness);
    }
    evidence->held = false;
}

void evidence_conclude(struct evidence *evidence)
{
    const GArray *pids = members_list(evidence->members);
    for (guint i = 0; i < pids->len; i++) {
        struct witness *witness = witness_of(evidence, g_array_index(pids, pid_t, i));
        examine(evidence, witness);
        if (witness->vendor != JVM_VENDOR_NONE)
            dump_threads(witness);
    }
}

struct profile *evidence_name_threads(const struct evidence *evidence, struct profile *profile)
{
    for (GTreeNode *node = g_tree_node_first(evidence->witnesses); node; node = g_tree_node_next(node)) {
        const struct witness *witness = g_tree_node_value(node);
        /* In another PID namespace, its thread IDs are not the recording's. */
        if (witness->vendor != JVM_VENDOR_OPENJ9 || witness->dumps->len == 0 ||
            witness->perf_map.namespace_pid != witness->pid)
            continue;
        const char *dump = witness->dumps->pdata[witness->dumps->len - 1];
        AUTO(source) source = source_over("javacore", dump, strlen(dump));
        AUTO(thread_names) names = thread_names_create();
        size_t named;
        AUTO(profile) unnamed = thread_names_read(names, source, NULL) ? profile : NULL;
        if (unnamed)
            profile = thread_names_apply(names, unnamed, &named);
    }
    return profile;
}

void evidence_add_cores(struct evidence *evidence, struct bundle_archive *archive, const char *scratch)
{
    const GArray *pids = members_list(evidence->members);
    if (pids->len == 0)
        bundle_add_missing(archive, "a core dump", "the target had exited when the recording ended");
    for (guint i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        if (bundle_add_core_dump(archive, pid, scratch) &&
            witness_of(evidence, pid)->vendor == JVM_VENDOR_OPENJ9)
            bundle_add_note(
                archive,
                "process %d is an IBM JVM: on this machine, run its JDK's 'jpackcore core.%d' (in older "
                "releases 'jextract core.%d'), and send the zip file too",
                pid, pid, pid);
    }
}

static void add_dumps(struct bundle_archive *archive, const struct witness *witness)
{
    bool is_javacore = witness->vendor == JVM_VENDOR_OPENJ9;
    g_autofree char *what = g_strdup_printf(is_javacore ? "a javacore of process %d, less its environment"
                                                        : "a thread dump of process %d",
                                            witness->pid);
    for (guint i = 0; i < witness->dumps->len; i++) {
        g_autofree char *name = g_strdup_printf("processes/%d/%s-%u.txt", witness->pid,
                                                is_javacore ? "javacore" : "thread-dump", i + 1);
        bundle_add_text(archive, name, what, witness->dumps->pdata[i]);
    }
    for (guint i = 0; i < witness->left_behind->len; i++)
        bundle_add_note(archive, "process %d has written %s, which stays there", witness->pid,
                        (const char *)witness->left_behind->pdata[i]);
    if (witness->dumps->len > 0)
        return;
    const char *why = witness->refusal ? witness->refusal : "it exited before it could be asked safely";
    bundle_add_missing(archive, what, why);
    bundle_add_note(archive, "there is no thread dump of process %d: %s", witness->pid, why);
}

static void add_perf_map(struct bundle_archive *archive, struct witness *witness)
{
    struct stat status;
    AUTO_FD fd = perf_map_file_open(&witness->perf_map, &status);
    g_autofree char *name =
        g_strdup_printf("processes/%d/perf-%d.map", witness->pid, witness->perf_map.namespace_pid);
    g_autofree char *what = g_strdup_printf("the perf map of process %d", witness->pid);
    bool is_own = fd >= 0 && !perf_map_file_is_stale(&witness->perf_map, &status);
    if (is_own && status.st_size > MAX_PERF_MAP_BYTES)
        bundle_add_missing(archive, what, "it is larger than the limit of 1 GiB");
    else if (is_own)
        bundle_add_fd(archive, name, what, fd);
    else if (fd >= 0 || witness->perf_map.has_had_notice)
        bundle_add_missing(archive, what, "the file in /tmp is not this process's own");
    else if (witness->generates_code)
        bundle_add_missing(archive, what,
                           witness->vendor == JVM_VENDOR_HOTSPOT
                               ? "it wrote none, and the recording needs none for HotSpot"
                               : "it wrote none; 'hearth doctor -p' names the flag");
}

void evidence_add(struct evidence *evidence, struct bundle_archive *archive, const struct profile *profile)
{
    for (GTreeNode *node = g_tree_node_first(evidence->witnesses); node; node = g_tree_node_next(node)) {
        struct witness *witness = g_tree_node_value(node);
        if (witness->vendor != JVM_VENDOR_NONE)
            add_dumps(archive, witness);
        if (witness->holds_perf_map)
            add_perf_map(archive, witness);
    }
    /* These cover the processes that came and went between two looks. */
    for (frame_id id = 0; id < profile_frame_count(profile); id++) {
        const struct frame *frame = profile_frame(profile, id);
        if (frame->build_id)
            add_build_id(evidence, profile_string(profile, frame->build_id),
                         profile_string(profile, frame->module));
    }
    g_autoptr(GString) lines = g_string_new(NULL);
    for (GTreeNode *node = g_tree_node_first(evidence->build_ids); node; node = g_tree_node_next(node))
        g_string_append(lines, g_tree_node_key(node));
    bundle_add_text(archive, "build-ids.txt", "the build ID and path of each program and library",
                    lines->str);
}
