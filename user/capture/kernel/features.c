#include "capture/kernel/features.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <string.h>

#include "base/cleanup.h"
#include "capture/kernel/machine.h"
#include "capture/kernel/uprobe_set.h"

/* clang-format off */
#define SET(to, value) {BPF_ALU64 | BPF_MOV | BPF_K, to, 0, 0, value}
#define LOAD_MAP(to, fd) {BPF_LD | BPF_DW | BPF_IMM, to, BPF_PSEUDO_MAP_FD, 0, fd}, {0}
#define CALL_AHEAD(distance) {BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_CALL, 0, distance}
#define RETURN SET(BPF_REG_0, 0), {BPF_JMP | BPF_EXIT, 0, 0, 0, 0}
/* clang-format on */

#define LOAD(type, code, options)                                                                            \
    bpf_prog_load(type, "hearth_probe", "GPL", code, G_N_ELEMENTS(code), options)

static const struct bpf_insn nothing[] = {RETURN};

/* Only the verifier's own refusal counts. Any other failure will come again, with a better message. */
static bool is_accepted(int program_fd)
{
    AUTO_FD fd = program_fd;
    return fd >= 0 || errno != EINVAL;
}

static bool has_helper(enum bpf_func_id helper)
{
    return libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, helper, NULL) != 0;
}

static bool has_tail_calls_beside_functions(void)
{
    AUTO_FD array = bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, NULL, 4, 4, 1, NULL);
    const struct bpf_insn code[] = {
        LOAD_MAP(BPF_REG_2, array),
        SET(BPF_REG_3, 0),
        {BPF_JMP | BPF_CALL, .imm = BPF_FUNC_tail_call},
        CALL_AHEAD(2),
        RETURN,
        RETURN,
    };
    return array < 0 || is_accepted(LOAD(BPF_PROG_TYPE_PERF_EVENT, code, NULL));
}

static bool has_pointer_arguments(void)
{
    struct btf *btf = btf__new_empty();
    if (!btf)
        return true;
    int number = btf__add_int(btf, "int", sizeof(int), BTF_INT_SIGNED), pointer = btf__add_ptr(btf, number);
    int prototype = btf__add_func_proto(btf, number);
    btf__add_func_param(btf, "argument", pointer);
    uint32_t callee = (uint32_t)btf__add_func(btf, "callee", BTF_FUNC_GLOBAL, prototype);
    uint32_t caller =
        (uint32_t)btf__add_func(btf, "caller", BTF_FUNC_STATIC, btf__add_func_proto(btf, number));
    const struct bpf_insn code[] = {SET(BPF_REG_1, 0), CALL_AHEAD(2), RETURN, RETURN};
    const struct bpf_func_info functions[] = {{0, caller}, {4, callee}};
    bool has = btf__load_into_kernel(btf) == 0;
    LIBBPF_OPTS(bpf_prog_load_opts, options, .prog_btf_fd = (uint32_t)btf__fd(btf), .func_info = functions,
                .func_info_cnt = G_N_ELEMENTS(functions), .func_info_rec_size = sizeof(*functions));
    has = has && is_accepted(LOAD(BPF_PROG_TYPE_PERF_EVENT, code, &options));
    btf__free(btf);
    return has;
}

/* A JIT that lacks an instruction fails in a way of its own, and only if it cannot leave the program to the
 * interpreter, as it cannot with a function. */
static bool has_atomics(void)
{
    const struct bpf_insn code[] = {
        CALL_AHEAD(2),
        RETURN,
        SET(BPF_REG_1, 0),
        {BPF_STX | BPF_MEM | BPF_DW, BPF_REG_10, BPF_REG_1, -8, 0},
        {BPF_STX | BPF_ATOMIC | BPF_DW, BPF_REG_10, BPF_REG_1, -8, BPF_XCHG},
        RETURN,
    };
    AUTO_FD fd = LOAD(BPF_PROG_TYPE_PERF_EVENT, code, NULL);
    return fd >= 0;
}

static bool has_typed_tasks(void)
{
    return has_helper(BPF_FUNC_get_current_task_btf) && has_helper(BPF_FUNC_task_pt_regs);
}

/* Only a perf event's program is refused. Another type would make an old kernel print a warning. */
static bool has_growing_hashes(void)
{
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_NO_PREALLOC);
    AUTO_FD hash = bpf_map_create(BPF_MAP_TYPE_HASH, NULL, 4, 4, 1, &options);
    const struct bpf_insn code[] = {LOAD_MAP(BPF_REG_1, hash), RETURN};
    return hash < 0 || is_accepted(LOAD(BPF_PROG_TYPE_PERF_EVENT, code, NULL));
}

/* Before Linux 6.10 a set fired in only one thread of its process. The fix also made a negative PID invalid,
 * which is checked before the path. */
static bool has_uprobe_sets(void)
{
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = ATTACH_UPROBE_SET);
    AUTO_FD program = LOAD(BPF_PROG_TYPE_KPROBE, nothing, &options);
    struct uprobe_set set = {.path = "/", .offsets = &(uint64_t){0}, .count = 1};
    AUTO_FD in_folder = program < 0 ? -1 : uprobe_set_attach(program, &set);
    if (program < 0 || in_folder >= 0 || errno != EBADF)
        return false;
    set.pid = -1;
    AUTO_FD in_nobody = uprobe_set_attach(program, &set);
    return in_nobody < 0 && errno == EINVAL;
}

static bool has_uprobe_sessions(void)
{
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = ATTACH_UPROBE_SESSION);
    AUTO_FD program = LOAD(BPF_PROG_TYPE_KPROBE, nothing, &options);
    struct uprobe_set set = {.path = "/", .offsets = &(uint64_t){0}, .count = 1, .is_session = true};
    AUTO_FD in_folder = program < 0 ? -1 : uprobe_set_attach(program, &set);
    return program >= 0 && in_folder < 0 && errno == EBADF;
}

/* -1 if there is no such tracepoint. */
static int count_arguments(const struct btf *types, const char *tracepoint)
{
    g_autofree char *name = g_strconcat("btf_trace_", tracepoint, NULL);
    int id = btf__find_by_name_kind(types, name, BTF_KIND_TYPEDEF);
    if (id < 0)
        return -1;
    const struct btf_type *pointer = btf__type_by_id(types, btf__type_by_id(types, (uint32_t)id)->type);
    /* The first is the tracepoint's own. */
    return btf_vlen(btf__type_by_id(types, pointer->type)) - 1;
}

static bool has_switch_state(const struct btf *types)
{
    return count_arguments(types, "sched_switch") > 3;
}

static bool has_bio_first(const struct btf *types)
{
    return count_arguments(types, "block_bio_queue") != 2;
}

static bool has_maple_tree(const struct btf *types)
{
    int id = btf__find_by_name_kind(types, "vm_area_struct", BTF_KIND_STRUCT);
    const struct btf_type *mapping = id > 0 ? btf__type_by_id(types, (uint32_t)id) : NULL;
    for (int i = 0; mapping && i < btf_vlen(mapping); i++) {
        if (strcmp(btf__name_by_offset(types, btf_members(mapping)[i].name_off), "vm_rb") == 0)
            return false;
    }
    return true;
}

/* Each has one way to be found. */
static const struct feature {
    struct feature_text text;
    enum bpf_func_id helper;
    bool (*ask_verifier)(void);
    bool (*ask_types)(const struct btf *types);
    const char *tracepoints[2];
    bool is_layout; /* the programs follow the kernel's structures, so it cannot be done without */
} features[KERNEL_FEATURES] = {
    [FEATURE_POINTER_ARGUMENTS] = {{"pointer-arguments", "each function looks its state up"},
                                   .ask_verifier = has_pointer_arguments},
    [FEATURE_ATOMICS] = {{"atomics", "words are swapped under a lock"}, .ask_verifier = has_atomics},
    [FEATURE_LOOPS] = {{"loops", "long loops are nested short ones"}, .helper = BPF_FUNC_loop},
    [FEATURE_TYPED_TASKS] = {{"typed-tasks", "each member of a task is read by a call"},
                             .ask_verifier = has_typed_tasks},
    [FEATURE_TASK_STORAGE] = {{"task-storage", "threads are kept in a table of fixed size"},
                              .helper = BPF_FUNC_task_storage_get},
    [FEATURE_COOKIES] = {{"cookies", "a probe is known by its perf event"},
                         .helper = BPF_FUNC_get_attach_cookie},
    [FEATURE_DYNPTRS] = {{"dynptrs", "a copy of a stack takes up to twice its room"},
                         .helper = BPF_FUNC_ringbuf_reserve_dynptr},
    [FEATURE_SNPRINTF] = {{"snprintf", "kernel frames are named by an iterator"},
                          .helper = BPF_FUNC_snprintf},
    [FEATURE_GROWING_HASHES] = {{"growing-hashes", "the memory for unwind tables is all taken at the start"},
                                .ask_verifier = has_growing_hashes},
    [FEATURE_UPROBE_SETS] = {{"uprobe-sets", "probes are placed and removed one by one"},
                             .ask_verifier = has_uprobe_sets},
    [FEATURE_UPROBE_SESSIONS] = {{"uprobe-sessions", "inuse traps the return of every malloc"},
                                 .ask_verifier = has_uprobe_sessions},
    [FEATURE_UNFILTERED_RETURNS] = {{"unfiltered-returns",
                                     "malloc and inuse leave out processes under seccomp"},
                                    .ask_verifier = machine_has_unfiltered_returns},
    [FEATURE_SWITCH_STATE] = {{"switch-state", "a wait's state is read from its thread"},
                              .ask_types = has_switch_state},
    [FEATURE_SCHED_EXIT] = {{"sched-exit", "recording waits slows every system call a little"},
                            .tracepoints = {"sched_exit_tp"}},
    [FEATURE_SOCKET_TRACEPOINTS] = {{"socket-tracepoints", "TCP through io_uring is not counted"},
                                    .tracepoints = {"sock_send_length", "sock_recv_length"}},
    [FEATURE_MAPLE_TREE] = {{"maple-tree", "mappings are found in the older tree"},
                            .ask_types = has_maple_tree,
                            .is_layout = true},
    [FEATURE_BIO_FIRST] = {{"bio-first", "I/O to a partition is labelled with its disk"},
                           .ask_types = has_bio_first,
                           .is_layout = true},
};

struct feature_text feature_describe(enum kernel_feature feature)
{
    return features[feature].text;
}

bool features_check_required(GError **error)
{
    return has_tail_calls_beside_functions() ||
           fail(error, "this kernel cannot make a tail call from a BPF function; that takes Linux 5.10 on "
                       "x86-64 or 6.0 on arm64, and net.core.bpf_jit_enable=1");
}

static bool is_present(const struct feature *feature, const struct btf *types)
{
    if (feature->helper)
        return has_helper(feature->helper);
    if (feature->ask_verifier)
        return feature->ask_verifier();
    if (!types)
        return true;
    return feature->ask_types ? feature->ask_types(types)
                              : count_arguments(types, feature->tracepoints[0]) >= 0;
}

static bool add_named(uint32_t *missing, const char *name, GError **error)
{
    for (enum kernel_feature feature = 0; feature < KERNEL_FEATURES; feature++) {
        if (!features[feature].is_layout && strcmp(features[feature].text.name, name) == 0) {
            *missing |= FEATURE_BIT(feature);
            return true;
        }
    }
    return fail_usage(error, "HEARTH_WITHOUT names '%s', which is no feature that can be left unused", name);
}

bool features_find_missing(const struct btf *types, uint32_t *missing, GError **error)
{
    *missing = 0;
    g_auto(GStrv) names = g_strsplit(g_getenv("HEARTH_WITHOUT") ?: "", ",", -1);
    for (char **name = names; *name; name++) {
        if (!add_named(missing, *name, error))
            return false;
    }
    for (enum kernel_feature feature = 0; feature < KERNEL_FEATURES; feature++)
        *missing |= is_present(&features[feature], types) ? 0 : FEATURE_BIT(feature);
    /* A set's probes differ only in their cookies. */
    if (*missing & FEATURE_BIT(FEATURE_COOKIES))
        *missing |= FEATURE_BIT(FEATURE_UPROBE_SETS);
    if (*missing & FEATURE_BIT(FEATURE_UPROBE_SETS))
        *missing |= FEATURE_BIT(FEATURE_UPROBE_SESSIONS);
    return true;
}

bool features_allow_tracepoint(uint32_t missing, const char *name)
{
    for (enum kernel_feature feature = 0; feature < KERNEL_FEATURES; feature++) {
        const char *const *own = features[feature].tracepoints;
        if (missing & FEATURE_BIT(feature) && (g_strcmp0(own[0], name) == 0 || g_strcmp0(own[1], name) == 0))
            return false;
    }
    return true;
}

bool features_try_tracepoint(const char *name)
{
    AUTO_FD program = LOAD(BPF_PROG_TYPE_RAW_TRACEPOINT, nothing, NULL);
    AUTO_FD link = program < 0 ? -1 : bpf_raw_tracepoint_open(name, program);
    return link >= 0 || errno != ENOENT;
}
