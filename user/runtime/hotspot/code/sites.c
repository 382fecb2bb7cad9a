#include "runtime/hotspot/code/sites.h"

#include "runtime/hotspot/code/code_cache.h"
#include "runtime/hotspot/code/scopes.h"

/* A hash table's slot, and what malloc adds. */
enum {
    ENTRY_BYTES = 48
};

/* What is kept of compiled code in which some place has been named. */
struct compilation {
    struct nmethod *nmethod; /* NULL once it is known to have gone */
    const struct method *root;
};

struct sites {
    const struct vm *vm;
    const struct jvm_layout *layout;
    struct routines *routines;
    GHashTable *methods;      /* a set of struct method, by address and fingerprint */
    GHashTable *compiled;     /* compiled site to struct site */
    GHashTable *compilations; /* by compile ID */
    GHashTable *numbered;     /* compile ID and a method's number there, to struct method */
    GHashTable *stubs;        /* PC to name */
    struct site *partial;     /* the answer for a new place in code that has gone */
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

static void free_compilation(void *compilation)
{
    g_free(((struct compilation *)compilation)->nmethod);
    g_free(compilation);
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
        .routines = routines_create(stub_list),
        .methods = g_hash_table_new_full(hash_method, same_method, free_method, NULL),
        .compiled = g_hash_table_new_full(hash_key, NULL, NULL, g_free),
        .compilations = g_hash_table_new_full(NULL, NULL, NULL, free_compilation),
        .numbered = g_hash_table_new(hash_key, NULL),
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
    g_hash_table_unref(sites->compilations);
    g_hash_table_unref(sites->numbered);
    routines_destroy(sites->routines);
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
    g_hash_table_remove_all(sites->compilations);
    g_hash_table_remove_all(sites->numbered);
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

static const struct method *method_at(struct sites *sites, uint64_t address)
{
    uint32_t fingerprint;
    return method_fingerprint(sites->vm, sites->layout, address, &fingerprint)
               ? find_method(sites, address, fingerprint)
               : NULL;
}

/* Compiled code keeps its methods loaded. If it had gone before this read, no later one will ask. */
static const struct method *numbered_method(struct sites *sites, const struct compilation *compilation,
                                            uint32_t number)
{
    void *key = GSIZE_TO_POINTER((uint64_t)compilation->nmethod->compile_id << 32 | number);
    const struct method *method = g_hash_table_lookup(sites->numbered, key);
    if (method)
        return method;
    uint64_t address = nmethod_method(sites->vm, compilation->nmethod, number);
    method = address == compilation->root->address ? compilation->root : method_at(sites, address);
    if (method) {
        g_hash_table_insert(sites->numbered, key, (void *)method);
        sites->bytes += ENTRY_BYTES;
    }
    return method;
}

static uint64_t pc_of(const struct sites *sites, uint64_t compiled_site)
{
    return sites->layout->code_low + jvm_site_cache_offset(compiled_site);
}

static struct compilation *find_compilation(struct sites *sites, uint64_t compiled_site)
{
    uint32_t id = jvm_site_compile_id(compiled_site);
    struct compilation *compilation = g_hash_table_lookup(sites->compilations, GUINT_TO_POINTER(id));
    if (compilation)
        return compilation;
    g_autofree struct nmethod *nmethod =
        nmethod_read(sites->vm, sites->layout, pc_of(sites, compiled_site), id);
    const struct method *root = nmethod ? method_at(sites, nmethod->method) : NULL;
    if (!root || !nmethod_is_there(sites->vm, sites->layout, nmethod))
        return NULL;
    sites->bytes += ENTRY_BYTES + sizeof *compilation + nmethod_memory_bytes(nmethod);
    compilation = g_new(struct compilation, 1);
    *compilation = (struct compilation){g_steal_pointer(&nmethod), root};
    g_hash_table_insert(sites->compilations, GUINT_TO_POINTER(id), compilation);
    return compilation;
}

static struct site *root_site(const struct compilation *compilation, uint32_t line)
{
    struct site *site = g_malloc(site_bytes(1));
    site->count = 1;
    site->frames[0] = (struct site_frame){compilation->root, line};
    return site;
}

static struct site *read_site(struct sites *sites, const struct compilation *compilation,
                              uint64_t compiled_site)
{
    struct scopes scopes;
    if (!(compiled_site & JVM_CALLING ? scopes_calling : scopes_running)(
            sites->vm, compilation->nmethod, pc_of(sites, compiled_site), &scopes))
        return NULL;
    if (!scopes.count)
        return root_site(compilation, 0);
    g_autofree struct site *site = g_malloc(site_bytes(scopes.count));
    site->count = scopes.count;
    for (size_t i = 0; i < scopes.count; i++) {
        struct scope scope = scopes.at[scopes.count - 1 - i];
        const struct method *method = numbered_method(sites, compilation, scope.method_number);
        if (!method)
            return NULL;
        uint32_t line =
            scope.bytecode_index == BYTECODE_UNKNOWN ? 0 : method_line(method, scope.bytecode_index);
        site->frames[i] = (struct site_frame){method, line};
    }
    return site->frames[site->count - 1].method == compilation->root ? g_steal_pointer(&site) : NULL;
}

/* From JDK 26 the JVM can copy compiled code to another place, where it keeps its compile ID. */
static void follow_move(struct sites *sites, struct compilation *compilation, uint64_t compiled_site)
{
    uint64_t pc = pc_of(sites, compiled_site);
    const struct nmethod *known = compilation->nmethod;
    if (known && pc - known->code <= known->code_bytes)
        return;
    struct nmethod *found = nmethod_read(sites->vm, sites->layout, pc, jvm_site_compile_id(compiled_site));
    if (!found)
        return;
    sites->bytes += nmethod_memory_bytes(found) - (known ? nmethod_memory_bytes(known) : 0);
    g_free(compilation->nmethod);
    compilation->nmethod = found;
}

static struct site *name_site(struct sites *sites, struct compilation *compilation, uint64_t compiled_site)
{
    if (compiled_site & JVM_OUTSIDE_BODY)
        return root_site(compilation, method_line(compilation->root, 0));
    follow_move(sites, compilation, compiled_site);
    if (!compilation->nmethod)
        return NULL;
    g_autofree struct site *site = read_site(sites, compilation, compiled_site);
    if (nmethod_is_there(sites->vm, sites->layout, compilation->nmethod))
        return g_steal_pointer(&site);
    sites->bytes -= nmethod_memory_bytes(compilation->nmethod);
    g_clear_pointer(&compilation->nmethod, g_free);
    return NULL;
}

const struct site *sites_compiled(struct sites *sites, uint64_t compiled_site)
{
    struct site *site = g_hash_table_lookup(sites->compiled, GSIZE_TO_POINTER(compiled_site));
    if (site)
        return site;
    struct compilation *compilation = find_compilation(sites, compiled_site);
    if (!compilation)
        return NULL;
    if (!(site = name_site(sites, compilation, compiled_site))) {
        sites->partial->frames[1].method = compilation->root;
        return sites->partial;
    }
    g_hash_table_insert(sites->compiled, GSIZE_TO_POINTER(compiled_site), site);
    sites->bytes += ENTRY_BYTES + site_bytes(site->count);
    return site;
}

const char *sites_stub(struct sites *sites, uint64_t pc)
{
    char *name = g_hash_table_lookup(sites->stubs, GSIZE_TO_POINTER(pc));
    if (!name && (name = stub_name(sites->vm, sites->layout, sites->routines, pc))) {
        g_hash_table_insert(sites->stubs, GSIZE_TO_POINTER(pc), name);
        sites->bytes += ENTRY_BYTES + strlen(name);
    }
    return name;
}
