#include "capture/events/allocator_sites.h"

#include "base/notice.h"
#include "include/allocator.h"
#include "object/function_flow.h"

/* No allocator has nearly so many. */
#define MOST_FUNCTIONS 512

/* Each name may also have one of these before it. jemalloc is built with the first two, also for Rust. */
static const char *const prefixes[] = {"je_", "_rjem_", "tc_", "mi_", "__libc_", ""};

static const struct known_function {
    const char *name;
    enum allocator_call call;
} known_functions[] = {
    {"malloc", LIKE_PLAIN_MALLOC},
    {"mallocx", LIKE_PLAIN_MALLOC},
    {"malloc_small", LIKE_PLAIN_MALLOC},
    {"malloc_skip_new_handler", LIKE_MALLOC},
    {"malloc_aligned", LIKE_MALLOC},
    {"zalloc", LIKE_MALLOC},
    {"zalloc_aligned", LIKE_MALLOC},
    {"valloc", LIKE_MALLOC},
    {"pvalloc", LIKE_MALLOC},
    {"calloc", LIKE_CALLOC},
    {"calloc_aligned", LIKE_CALLOC},
    {"mallocn", LIKE_CALLOC},
    {"realloc", LIKE_REALLOC},
    {"reallocf", LIKE_REALLOC},
    {"rallocx", LIKE_REALLOC},
    {"realloc_aligned", LIKE_REALLOC},
    {"reallocarray", LIKE_REALLOCARRAY},
    {"reallocn", LIKE_REALLOCARRAY},
    {"memalign", LIKE_MEMALIGN},
    {"aligned_alloc", LIKE_MEMALIGN},
    {"posix_memalign", LIKE_POSIX_MEMALIGN},
    {"free", LIKE_FREE},
    {"free_sized", LIKE_FREE},
    {"free_aligned_sized", LIKE_FREE},
    {"free_size", LIKE_FREE},
    {"free_aligned", LIKE_FREE},
    {"free_size_aligned", LIKE_FREE},
    {"dallocx", LIKE_FREE},
    {"sdallocx", LIKE_FREE},
    {"mmap", LIKE_MMAP},
    {"mremap", LIKE_MREMAP},
    {"munmap", LIKE_MUNMAP},
};

struct function {
    uint64_t address, size;
    enum allocator_call call;
    bool is_standard; /* by a name that means the same in any file */
};

struct survey {
    const struct object_file *object;
    GArray *functions;
    GHashTable *entries; /* their addresses, to one more than their index */
    bool is_c_library;
    bool is_allocator; /* jemalloc, tcmalloc or mimalloc is in it */
};

static bool is_standard(const char *name)
{
    static const char *const names[] = {
        "malloc",        "calloc",         "realloc", "reallocarray", "memalign",
        "aligned_alloc", "posix_memalign", "valloc",  "free",         NULL};
    return g_strv_contains(names, name);
}

/* The global operators new and delete, but not the forms that construct in place. */
static bool classify_operator(const char *name, enum allocator_call *call)
{
    static const char *const forms[] = {"", "RKSt9nothrow_t", "St11align_val_t",
                                        "St11align_val_tRKSt9nothrow_t", NULL};
    bool is_new = g_str_has_prefix(name, "_Znwm") || g_str_has_prefix(name, "_Znam");
    if (!is_new && !g_str_has_prefix(name, "_ZdlPv") && !g_str_has_prefix(name, "_ZdaPv"))
        return false;
    const char *form = name + strlen(is_new ? "_Znwm" : "_ZdlPv");
    *call = is_new ? LIKE_NEW : LIKE_FREE;
    return g_strv_contains(forms, form + (!is_new && *form == 'm'));
}

static bool classify(const char *name, enum allocator_call *call)
{
    const char *const *prefix = prefixes;
    while (!g_str_has_prefix(name, *prefix))
        prefix++;
    for (size_t i = 0; i < G_N_ELEMENTS(known_functions); i++) {
        const struct known_function *known = &known_functions[i];
        *call = known->call;
        /* Without their prefix, mimalloc's names are anybody's. */
        if (strcmp(name + strlen(*prefix), known->name) == 0)
            return **prefix || is_standard(name) || g_str_has_suffix(name, "allocx") ||
                   g_str_has_suffix(name, "_sized") || g_str_has_suffix(name, "map") ||
                   strcmp(name, "pvalloc") == 0;
    }
    return classify_operator(name, call);
}

static void note_symbol(const char *name, uint64_t address, uint64_t size, void *data)
{
    static const char *const marks[] = {"mallctl",      "mallocx",   "je_mallocx",
                                        "je_malloc",    "tc_malloc", "_rjem_mallocx",
                                        "_rjem_malloc", "mi_free",   NULL};
    struct survey *survey = data;
    struct function function = {address, size, .is_standard = is_standard(name)};
    survey->is_c_library |= strcmp(name, "__libc_start_main") == 0;
    survey->is_allocator |= g_strv_contains(marks, name);
    uint64_t file_offset;
    if (!classify(name, &function.call) || !object_file_code_offset(survey->object, address, &file_offset) ||
        survey->functions->len >= MOST_FUNCTIONS)
        return;
    size_t number = GPOINTER_TO_SIZE(g_hash_table_lookup(survey->entries, GSIZE_TO_POINTER(address)));
    if (!number) {
        g_array_append_val(survey->functions, function);
        g_hash_table_insert(survey->entries, GSIZE_TO_POINTER(address),
                            GSIZE_TO_POINTER(survey->functions->len));
        return;
    }
    struct function *alias = &g_array_index(survey->functions, struct function, number - 1);
    alias->is_standard |= function.is_standard;
    if (function.call == LIKE_NEW)
        alias->call = LIKE_NEW;
}

static void note_function(const char *name, const char *demangled G_GNUC_UNUSED, uint64_t file_offset,
                          uint64_t size, void *data)
{
    uint64_t address;
    if (object_file_address_of(((struct survey *)data)->object, file_offset, &address))
        note_symbol(name, address, size, data);
}

/* A stripped program may have an allocator linked in that only its debug file shows. */
static void take_survey(struct object_file *object, struct survey *survey)
{
    object_file_for_each_own_symbol(object, note_symbol, survey);
    bool is_program = object_file_interpreter(object) || !object_file_needed(object)[0];
    if (is_program && !survey->functions->len && !object_file_has_section(object, ".symtab") &&
        !object_file_is_go(object))
        object_file_for_each_function(object, note_function, survey);
}

static unsigned count_arguments(enum allocator_call call)
{
    static const unsigned beyond_first[] = {
        [LIKE_CALLOC] = 1,         [LIKE_REALLOC] = 1, [LIKE_REALLOCARRAY] = 2, [LIKE_MEMALIGN] = 1,
        [LIKE_POSIX_MEMALIGN] = 2, [LIKE_MMAP] = 3,    [LIKE_MREMAP] = 2,       [LIKE_MUNMAP] = 1,
    };
    return 1 + beyond_first[call];
}

static void add_site(struct object_file *object, GArray *sites, const char *program, uint64_t address,
                     enum allocator_call call)
{
    struct function_entry entry = call == END_OF_NEW
                                      ? (struct function_entry){.address = address}
                                      : function_cheapest_entry(object, address, count_arguments(call));
    struct probe_site site = {program, .value = call | (entry.is_shifted ? ARGUMENTS_SHIFTED : 0)};
    if (!object_file_code_offset(object, entry.address, &site.file_offset))
        return;
    for (guint i = 0; i < sites->len; i++) {
        if (g_array_index(sites, struct probe_site, i).file_offset == site.file_offset)
            return;
    }
    g_array_append_val(sites, site);
}

static bool takes_block(enum allocator_call call)
{
    return call < LIKE_MMAP || call == LIKE_PLAIN_MALLOC || call == LIKE_NEW;
}

static bool passes_call_on(const struct survey *survey, const struct function_flow *flow)
{
    for (guint i = 0; i < flow->reached->len; i++) {
        void *entry = GSIZE_TO_POINTER(g_array_index(flow->reached, uint64_t, i));
        size_t number = GPOINTER_TO_SIZE(g_hash_table_lookup(survey->entries, entry));
        if (takes_block(g_array_index(survey->functions, struct function, number - 1).call))
            return true;
    }
    enum allocator_call call;
    for (guint i = 0; i < flow->imports->len; i++) {
        if (classify(flow->imports->pdata[i], &call) && takes_block(call))
            return true;
    }
    return false;
}

static void add_new(struct object_file *object, const struct survey *survey, const struct function *function,
                    bool remembers, GArray *sites)
{
    g_auto(FunctionFlow) flow =
        function_flow_follow(object, function->address, function->size, survey->entries);
    if (!remembers && !flow.leaves_unseen && !flow.calls_unseen && !passes_call_on(survey, &flow)) {
        add_site(object, sites, "on_allocator_point", function->address, LIKE_PLAIN_MALLOC);
        return;
    }
    for (guint i = 0; i < flow.returns->len; i++)
        add_site(object, sites, "on_allocator_point", g_array_index(flow.returns, uint64_t, i), END_OF_NEW);
    if (flow.returns->len)
        add_site(object, sites, "on_allocator_point", function->address, LIKE_NEW);
    if (flow.leaves_unseen)
        notice("cannot follow every way out of operator new in %s, so some of its calls may not be counted",
               object_file_path(object));
}

/* Any other file's malloc is a wrapper, or may be. */
static bool is_plain(struct object_file *object, const struct survey *survey, const struct function *function)
{
    if (!survey->is_allocator && !survey->is_c_library)
        return false;
    g_auto(FunctionFlow) flow =
        function_flow_follow(object, function->address, function->size, survey->entries);
    return !passes_call_on(survey, &flow);
}

static void add_function(struct object_file *object, const struct survey *survey,
                         const struct function *function, bool remembers, GArray *sites)
{
    enum allocator_call call = function->call;
    if (call == LIKE_PLAIN_MALLOC && !is_plain(object, survey, function))
        call = LIKE_MALLOC;
    if (call == LIKE_NEW)
        add_new(object, survey, function, remembers, sites);
    else if (call == LIKE_PLAIN_MALLOC && !remembers)
        add_site(object, sites, "on_allocator_point", function->address, call);
    else if (call != LIKE_FREE && call != LIKE_MUNMAP)
        add_site(object, sites, "on_allocator_call", function->address, call);
}

/* A C++ library's new and delete call the C library, and are counted there. */
static bool is_wanted(const struct survey *survey, const struct function *function)
{
    bool is_operator = function->call == LIKE_NEW;
    return survey->is_allocator || (survey->is_c_library && !is_operator) || function->is_standard;
}

void allocator_find_sites(struct object_file *object, uint64_t events, GArray *sites)
{
    g_autoptr(GArray) functions = g_array_new(FALSE, FALSE, sizeof(struct function));
    g_autoptr(GHashTable) entries = g_hash_table_new(NULL, NULL);
    struct survey survey = {object, functions, .entries = entries};
    if (!object_file_is_native(object))
        return;
    take_survey(object, &survey);
    bool remembers = events & EVENT_BIT(EVENT_INUSE);
    const struct function *list = (const struct function *)functions->data;
    /* First, so that no block is remembered before its free would be seen. */
    for (guint i = 0; remembers && i < functions->len; i++) {
        if (is_wanted(&survey, &list[i]) && (list[i].call == LIKE_FREE || list[i].call == LIKE_MUNMAP))
            add_site(object, sites, "on_allocator_point", list[i].address, list[i].call);
    }
    for (guint i = 0; i < functions->len; i++) {
        if (is_wanted(&survey, &list[i]))
            add_function(object, &survey, &list[i], remembers, sites);
    }
}
