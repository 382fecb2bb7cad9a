#include "timing/probe_plan.h"

#include <elf.h>
#include <string.h>

#include "base/notice.h"
#include "base/wildcards.h"
#include "object/object_file.h"
#include "timing/code_scan.h"

enum {
    MAX_FUNCTION_BYTES = 4 << 20,
    MAX_PARTS = 32, /* a function, its cold parts, and what it tail-calls */
    GO_PROLOGUE_BYTES = 32,
};

struct extent {
    uint64_t offset, size;
};

struct function {
    struct extent extent;
    char *name;
    bool is_go;
    GPtrArray *names; /* the timed_names that match it */
    uint16_t number;
    uint16_t entry_flags;
    GArray *returns;
    bool leaves_unseen; /* by a way that no probe on a return instruction covers */
    bool unprobeable;
    bool reported;
};

struct probe_plan {
    struct object_file *object;
    GPtrArray *names;
    GPtrArray *functions;
    GHashTable *by_offset; /* the same, so that aliases are one function */
    GArray *extents;       /* of every function, in order; only while planning */
    GArray *hooks;         /* struct call_probe, for exceptions */
    bool reads_stacks;
    struct extent go_main;
};

static const struct {
    const char *symbol;
    uint16_t flags;
} runtime_hooks[] = {
    {"__cxa_throw", PROBE_THROW},
    {"__cxa_rethrow", PROBE_THROW},
    {"__cxa_begin_catch", PROBE_CATCH},
    /* Where a function that has recovered from a panic goes on. */
    {"runtime.deferreturn", PROBE_CATCH | PROBE_GO},
    {"_Unwind_RaiseException", 0},
};

static void destroy_function(void *data)
{
    struct function *function = data;
    g_free(function->name);
    g_ptr_array_unref(function->names);
    g_array_unref(function->returns);
    g_free(function);
}

/* Where a suffix begins that marks a compiler's copy of a whole function, or NULL. */
static const char *copy_suffix(const char *name)
{
    static const char *const suffixes[] = {" [clone ", ".constprop.", ".isra.", ".lto_priv.", ".llvm."};
    const char *first = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        const char *found = strstr(name, suffixes[i]);
        first = found && (!first || found < first) ? found : first;
    }
    return first;
}

/* What the function is called in the table; NULL for code that is jumped to and never called. */
static char *shown_name(const char *symbol, const char *demangled)
{
    if (g_str_has_suffix(symbol, ".cold") || strstr(symbol, ".cold.") || g_str_has_suffix(symbol, "@plt"))
        return NULL;
    /* This is only the rest of a function whose start was inlined: as a whole, it would count calls twice. */
    const char *part = strstr(symbol, ".part."), *suffix = copy_suffix(demangled);
    g_autofree char *name = suffix ? g_strndup(demangled, (size_t)(suffix - demangled)) : g_strdup(demangled);
    return part && !strstr(name, ".part.") ? g_strconcat(name, part, NULL) : g_steal_pointer(&name);
}

static void add_match(struct probe_plan *plan, struct timed_name *name, const char *shown,
                      struct extent extent)
{
    struct function *function = g_hash_table_lookup(plan->by_offset, &extent.offset);
    if (!function) {
        function = g_new0(struct function, 1);
        function->extent = extent;
        function->name = g_strdup(shown);
        function->is_go = object_file_is_go(plan->object) && strchr(shown, '.') && !strstr(shown, ".part.");
        function->names = g_ptr_array_new();
        function->returns = g_array_new(FALSE, FALSE, sizeof(uint64_t));
        g_ptr_array_add(plan->functions, function);
        g_hash_table_insert(plan->by_offset, &function->extent.offset, function);
    }
    g_ptr_array_add(function->names, name);
}

static void visit_function(const char *symbol, const char *demangled, uint64_t offset, uint64_t size,
                           void *data)
{
    struct probe_plan *plan = data;
    struct extent extent = {offset, size};
    g_array_append_val(plan->extents, extent);
    for (size_t i = 0; i < G_N_ELEMENTS(runtime_hooks); i++) {
        if (strcmp(symbol, runtime_hooks[i].symbol) != 0)
            continue;
        plan->reads_stacks = true;
        if (runtime_hooks[i].flags)
            g_array_append_vals(plan->hooks, &(struct call_probe){offset, runtime_hooks[i].flags, 0}, 1);
    }
    if (strcmp(symbol, "runtime.main") == 0)
        plan->go_main = extent;
    g_autofree char *shown = shown_name(symbol, demangled);
    for (guint i = 0; shown && i < plan->names->len; i++) {
        struct timed_name *name = plan->names->pdata[i];
        if ((wildcards_match(name->glob, shown) || strcmp(name->glob, symbol) == 0) &&
            timed_name_allows_file(name, object_file_path(plan->object)))
            add_match(plan, name, shown, extent);
    }
}

static int compare_extents(const void *left, const void *right)
{
    const struct extent *a = left, *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (a->size > b->size) - (a->size < b->size);
}

static const struct extent *extent_at(const struct probe_plan *plan, uint64_t offset)
{
    const struct extent *extents = (const struct extent *)plan->extents->data;
    guint low = 0, high = plan->extents->len;
    while (low < high) {
        guint middle = (low + high) / 2;
        if (extents[middle].offset <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low && offset - extents[low - 1].offset < extents[low - 1].size ? &extents[low - 1] : NULL;
}

static uint8_t *read_code(const struct probe_plan *plan, struct extent extent)
{
    if (extent.size == 0 || extent.size > MAX_FUNCTION_BYTES)
        return NULL;
    g_autofree uint8_t *code = g_malloc(extent.size);
    ssize_t got = pread(object_file_fd(plan->object), code, extent.size, (off_t)extent.offset);
    return got == (ssize_t)extent.size ? g_steal_pointer(&code) : NULL;
}

static bool is_among(const struct extent *parts, size_t count, uint64_t offset)
{
    for (size_t i = 0; i < count; i++) {
        if (offset - parts[i].offset < parts[i].size)
            return true;
    }
    return false;
}

/* A function that ends in a jump returns where the code that it jumps to does. */
static void find_exits(const struct probe_plan *plan, struct function *function)
{
    struct extent parts[MAX_PARTS] = {function->extent};
    size_t count = 1;
    g_autoptr(GArray) jumps = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    for (size_t i = 0; i < count; i++) {
        struct code_scan scan = {.returns = function->returns, .jumps = g_array_set_size(jumps, 0)};
        g_autofree uint8_t *code = read_code(plan, parts[i]);
        bool scanned = code && code_scan_function(HOST_MACHINE, reader_over(code, parts[i].size),
                                                  parts[i].offset, &scan);
        function->leaves_unseen |= !scanned || scan.leaves_unseen;
        function->unprobeable |= i == 0 && scan.entry_unprobeable;
        for (guint j = 0; j < jumps->len; j++) {
            uint64_t target = g_array_index(jumps, uint64_t, j);
            if (i == 0 && target == function->extent.offset)
                function->entry_flags |= PROBE_LOOPS;
            if (is_among(parts, count, target))
                continue;
            const struct extent *next = extent_at(plan, target);
            if (next && count < MAX_PARTS)
                parts[count++] = *next;
            else
                function->leaves_unseen = true;
        }
    }
    if (count > 1 || function->leaves_unseen)
        function->entry_flags |= PROBE_JUMPS_OUT;
}

static void take_signature(const struct source_frame *frame, void *data)
{
    char **signature = data;
    g_free(*signature);
    *signature = g_strdup(frame->signature);
}

static void number_function(const struct probe_plan *plan, struct function *function, struct profile *profile,
                            GArray *functions)
{
    g_autofree char *signature = NULL;
    object_file_describe(plan->object, function->extent.offset, take_signature, &signature);
    struct frame frame = {
        .name = profile_intern(profile, function->name),
        .signature = profile_intern(profile, signature),
        .module = profile_intern(profile, object_file_path(plan->object)),
        .kind = signature ? FRAME_CPP : FRAME_NATIVE,
    };
    function->number = (uint16_t)functions->len;
    function->unprobeable |= functions->len >= TIMING_MAX_FUNCTIONS;
    frame_id id = profile_add_frame(profile, &frame);
    g_array_append_val(functions, id);
    for (guint i = 0; i < function->names->len; i++)
        g_array_append_val(((struct timed_name *)function->names->pdata[i])->functions, id);
}

static bool is_64_bit(int fd)
{
    unsigned char identity[EI_NIDENT];
    return pread(fd, identity, sizeof(identity), 0) == sizeof(identity) && identity[EI_CLASS] == ELFCLASS64;
}

struct probe_plan *probe_plan_create(int fd, const char *path, int root_fd, GPtrArray *names,
                                     struct profile *profile, GArray *functions)
{
    AUTO(object_file) object = object_file_open(fd, path, root_fd, NULL);
    if (!object || !is_64_bit(object_file_fd(object)))
        return NULL;
    struct probe_plan *plan = g_new0(struct probe_plan, 1);
    plan->object = g_steal_pointer(&object);
    plan->names = names;
    plan->functions = g_ptr_array_new_with_free_func(destroy_function);
    plan->by_offset = g_hash_table_new(g_int64_hash, g_int64_equal);
    plan->extents = g_array_new(FALSE, FALSE, sizeof(struct extent));
    plan->hooks = g_array_new(FALSE, FALSE, sizeof(struct call_probe));
    plan->reads_stacks = object_file_is_go(plan->object);
    object_file_for_each_function(plan->object, visit_function, plan);
    g_array_sort(plan->extents, compare_extents);
    for (guint i = 0; i < plan->functions->len; i++) {
        find_exits(plan, plan->functions->pdata[i]);
        number_function(plan, plan->functions->pdata[i], profile, functions);
    }
    g_clear_pointer(&plan->extents, g_array_unref);
    object_file_trim(plan->object);
    return plan;
}

void probe_plan_destroy(struct probe_plan *plan)
{
    if (!plan)
        return;
    object_file_destroy(plan->object);
    g_hash_table_unref(plan->by_offset);
    g_ptr_array_unref(plan->functions);
    g_array_unref(plan->hooks);
    g_free(plan);
}

struct object_file *probe_plan_object(const struct probe_plan *plan)
{
    return plan->object;
}

bool probe_plan_has_functions(const struct probe_plan *plan)
{
    return plan->functions->len > 0;
}

bool probe_plan_reads_stacks(const struct probe_plan *plan)
{
    return plan->reads_stacks;
}

/* Since Go 1.17 a register holds the goroutine, and a function begins by comparing with 0x10(%r14). */
static bool has_goroutine_register(const struct probe_plan *plan)
{
#if defined(__x86_64__)
    g_autofree uint8_t *code = read_code(plan, (struct extent){plan->go_main.offset, GO_PROLOGUE_BYTES});
    return code && memmem(code, GO_PROLOGUE_BYTES, "\x3b\x66\x10", 3);
#else
    return plan->go_main.size > 0;
#endif
}

static const char *find_obstacle(const struct probe_plan *plan, const struct function *function,
                                 bool diverted)
{
    if (function->unprobeable)
        return "the kernel cannot place a probe on its first instruction";
    if (function->is_go && !has_goroutine_register(plan))
        return "it was built by a Go older than 1.17";
    if (function->leaves_unseen && function->returns->len == 0 && !diverted)
        return "it ends in a jump that hearth cannot follow, and a return probe would break this program's "
               "exceptions or stacks; time its caller, or build it with -fno-optimize-sibling-calls";
    return NULL;
}

static void note_outcome(struct function *function, const char *obstacle)
{
    g_autofree char *message =
        g_strdup_printf("cannot time %s: %s", function->name, obstacle ? obstacle : "");
    for (guint i = 0; i < function->names->len; i++) {
        struct timed_name *name = function->names->pdata[i];
        name->matched |= !obstacle;
        if (obstacle && !name->obstacle)
            name->obstacle = g_strdup(message);
        else if (obstacle && !function->reported && strcmp(name->obstacle, message) != 0)
            notice("%s", message);
    }
    function->reported |= obstacle != NULL;
}

static void add_probes(GArray *probes, const struct function *function, bool diverted)
{
    uint16_t go = function->is_go ? PROBE_GO : 0;
    uint16_t flags = PROBE_ENTER | function->entry_flags | go | (diverted ? PROBE_DIVERTED : 0);
    g_array_append_vals(probes, &(struct call_probe){function->extent.offset, flags, function->number}, 1);
    if (diverted)
        g_array_append_vals(probes, &(struct call_probe){function->extent.offset, PROBE_RETURNED, 0}, 1);
    /* These also serve where return probes do not, which nest only 64 deep. */
    for (guint i = 0; i < function->returns->len; i++) {
        uint64_t offset = g_array_index(function->returns, uint64_t, i);
        g_array_append_vals(probes, &(struct call_probe){offset, PROBE_LEAVE | go, 0}, 1);
    }
}

static uint64_t place_of(const struct call_probe *probe)
{
    return probe->file_offset * 2 + !!(probe->flags & PROBE_RETURNED);
}

static int compare_probes(const void *a, const void *b)
{
    return (place_of(a) > place_of(b)) - (place_of(a) < place_of(b));
}

/* Probes at one place would fire in no set order, so they become one. */
static void merge_probes(GArray *probes)
{
    g_array_sort(probes, compare_probes);
    struct call_probe *list = (struct call_probe *)probes->data;
    guint kept = 0;
    for (guint i = 0; i < probes->len; i++) {
        if (kept && place_of(&list[kept - 1]) == place_of(&list[i])) {
            list[kept - 1].flags |= list[i].flags;
            list[kept - 1].function |= list[i].function;
        } else {
            list[kept++] = list[i];
        }
    }
    g_array_set_size(probes, kept);
}

GArray *probe_plan_probes(struct probe_plan *plan, bool may_divert_returns)
{
    GArray *probes = g_array_copy(plan->hooks);
    for (guint i = 0; i < plan->functions->len; i++) {
        struct function *function = plan->functions->pdata[i];
        bool diverted = function->leaves_unseen && may_divert_returns;
        const char *obstacle = find_obstacle(plan, function, diverted);
        note_outcome(function, obstacle);
        if (!obstacle)
            add_probes(probes, function, diverted);
    }
    merge_probes(probes);
    return probes;
}

static void offer_function(const char *symbol, const char *demangled, uint64_t offset, uint64_t size,
                           void *data)
{
    (void)offset;
    (void)size;
    const GPtrArray *names = data;
    g_autofree char *shown = shown_name(symbol, demangled);
    for (guint i = 0; shown && i < names->len; i++) {
        if (!((struct timed_name *)names->pdata[i])->matched)
            timed_name_consider(names->pdata[i], shown);
    }
}

void probe_plan_suggest(struct probe_plan *plan)
{
    object_file_for_each_function(plan->object, offer_function, plan->names);
    object_file_trim(plan->object);
}
