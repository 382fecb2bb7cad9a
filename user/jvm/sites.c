#include "jvm/sites.h"

#include "jvm/code_cache.h"

/* A hash table's slot, and what malloc adds. */
enum {
    ENTRY_BYTES = 48
};

struct sites {
    const struct vm *vm;
    const struct jvm_layout *layout;
    uint64_t stub_list;
    GHashTable *methods;  /* a set of struct method, by address and fingerprint */
    GHashTable *compiled; /* compiled site to struct site */
    GHashTable *roots;    /* compile ID to the struct method that was compiled */
    GHashTable *stubs;    /* PC to name */
    struct site *partial; /* the answer for a new place in code that has gone */
    size_t bytes;
};

static guint hash_key(const void *word)
{
    return (GPOINTER_TO_SIZE(word) * UINT64_C(0x9e3779b97f4a7c15)) >> 32;
}

static guint hash_method(const void *method)
{
    return ((const struct method *)method)->fingerprint;
}

static gboolean same_method(const void *one, const void *other)
{
    const struct method *a = one, *b = other;
    return a->address == b->address && a->fingerprint == b->fingerprint;
}

static void free_method(void *method)
{
    method_destroy(method);
}

static size_t site_bytes(size_t count)
{
    return sizeof(struct site) + count * sizeof(struct site_frame);
}

struct sites *sites_create(const struct vm *vm, const struct jvm_layout *layout, uint64_t stub_list)
{
    struct sites *sites = g_new(struct sites, 1);
    *sites = (struct sites){
        .vm = vm,
        .layout = layout,
        .stub_list = stub_list,
        .methods = g_hash_table_new_full(hash_method, same_method, free_method, NULL),
        .compiled = g_hash_table_new_full(hash_key, NULL, NULL, g_free),
        .roots = g_hash_table_new(NULL, NULL),
        .stubs = g_hash_table_new_full(hash_key, NULL, NULL, g_free),
        .partial = g_malloc0(site_bytes(2)),
    };
    sites->partial->count = 2;
    return sites;
}

void sites_destroy(struct sites *sites)
{
    if (!sites)
        return;
    g_hash_table_unref(sites->methods);
    g_hash_table_unref(sites->compiled);
    g_hash_table_unref(sites->roots);
    g_hash_table_unref(sites->stubs);
    g_free(sites->partial);
    g_free(sites);
}

size_t sites_memory_bytes(const struct sites *sites)
{
    return sites->bytes;
}

void sites_clear(struct sites *sites)
{
    g_hash_table_remove_all(sites->compiled);
    g_hash_table_remove_all(sites->roots);
    g_hash_table_remove_all(sites->methods);
    g_hash_table_remove_all(sites->stubs);
    sites->bytes = 0;
}

static const struct method *find_method(struct sites *sites, uint64_t address, uint32_t fingerprint)
{
    struct method key = {.address = address, .fingerprint = fingerprint};
    struct method *method = g_hash_table_lookup(sites->methods, &key);
    if (!method && (method = method_read(sites->vm, sites->layout, address, fingerprint))) {
        g_hash_table_add(sites->methods, method);
        sites->bytes += ENTRY_BYTES + method_memory_bytes(method);
    }
    return method;
}

const struct method *sites_interpreted(struct sites *sites, uint64_t address, uint32_t fingerprint)
{
    return find_method(sites, address, fingerprint);
}

static bool name_scope(struct sites *sites, struct scope scope, struct site_frame *frame)
{
    uint32_t fingerprint;
    if (!method_fingerprint(sites->vm, sites->layout, scope.method, &fingerprint) ||
        !(frame->method = find_method(sites, scope.method, fingerprint)))
        return false;
    frame->line =
        scope.bytecode_index == BYTECODE_UNKNOWN ? 0 : method_line(frame->method, scope.bytecode_index);
    return true;
}

static struct site *read_site(struct sites *sites, uint64_t compiled_site)
{
    uint64_t pc = sites->layout->code_low + jvm_site_cache_offset(compiled_site);
    uint32_t compile_id = jvm_site_compile_id(compiled_site);
    struct nmethod nmethod;
    if (!nmethod_find(sites->vm, sites->layout, pc, compile_id, &nmethod))
        return NULL;

    struct scope scopes[MAX_SCOPES];
    scopes[0] = (struct scope){.method = nmethod.method};
    size_t count = compiled_site & JVM_OUTSIDE_BODY ? 1 : nmethod_scopes(sites->vm, &nmethod, pc, scopes);
    g_autofree struct site *site = g_malloc(site_bytes(count));
    for (site->count = 0; site->count < count; site->count++) {
        if (!name_scope(sites, scopes[site->count], &site->frames[site->count]))
            return NULL;
    }
    /* Compile IDs are never reused, so all that was read in between belonged to this code. */
    bool still_there = nmethod_find(sites->vm, sites->layout, pc, compile_id, &nmethod);
    return count && still_there ? g_steal_pointer(&site) : NULL;
}

const struct site *sites_compiled(struct sites *sites, uint64_t compiled_site)
{
    struct site *site = g_hash_table_lookup(sites->compiled, GSIZE_TO_POINTER(compiled_site));
    if (site)
        return site;

    void *compile_id = GUINT_TO_POINTER(jvm_site_compile_id(compiled_site));
    if ((site = read_site(sites, compiled_site))) {
        g_hash_table_insert(sites->compiled, GSIZE_TO_POINTER(compiled_site), site);
        g_hash_table_insert(sites->roots, compile_id, (void *)site->frames[site->count - 1].method);
        sites->bytes += ENTRY_BYTES + site_bytes(site->count);
        return site;
    }
    sites->partial->frames[1].method = g_hash_table_lookup(sites->roots, compile_id);
    return sites->partial->frames[1].method ? sites->partial : NULL;
}

const char *sites_stub(struct sites *sites, uint64_t pc)
{
    char *name = g_hash_table_lookup(sites->stubs, GSIZE_TO_POINTER(pc));
    if (!name && (name = stub_name(sites->vm, sites->layout, sites->stub_list, pc))) {
        g_hash_table_insert(sites->stubs, GSIZE_TO_POINTER(pc), name);
        sites->bytes += ENTRY_BYTES + strlen(name);
    }
    return name;
}
