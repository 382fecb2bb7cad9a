#include "symbolize/kernel.h"

#include <string.h>

#include "base/clock.h"
#include "object/symbols/demangle.h"

#define KERNEL_IMAGE "vmlinux"
#define BPF_MODULE "bpf"
#define NAME_UNNAMED "[kernel]"
/* The kernel searches a module's symbols one by one, so its answers are kept. But not for long, as another
 * module may take its place. */
#define MODULE_NAMES_FRESH_NS (100 * NS_PER_MS)

struct kernel_symbols {
    kernel_describer *describe;
    void *data;
    GHashTable *in_modules; /* address -> description */
    int64_t emptied_ns;
};

struct kernel_symbols *kernel_symbols_create(kernel_describer *describe, void *data)
{
    struct kernel_symbols symbols = {describe, data, g_hash_table_new_full(NULL, NULL, NULL, g_free), 0};
    return g_memdup2(&symbols, sizeof(symbols));
}

void kernel_symbols_destroy(struct kernel_symbols *symbols)
{
    if (!symbols)
        return;
    g_hash_table_unref(symbols->in_modules);
    g_free(symbols);
}

static const char *describe(struct kernel_symbols *symbols, uint64_t address)
{
    int64_t now_ns = clock_monotonic_ns();
    if (now_ns - symbols->emptied_ns > MODULE_NAMES_FRESH_NS) {
        g_hash_table_remove_all(symbols->in_modules);
        symbols->emptied_ns = now_ns;
    }
    const char *description = g_hash_table_lookup(symbols->in_modules, GSIZE_TO_POINTER(address));
    if (!description && (description = symbols->describe(address, symbols->data)) && strchr(description, '['))
        g_hash_table_insert(symbols->in_modules, GSIZE_TO_POINTER(address), g_strdup(description));
    return description;
}

static char *module_of(const char *description)
{
    static const char *const generated[] = {"bpf_prog_", "bpf_trampoline_", "bpf_dispatcher_"};
    const char *bracket = strstr(description, " [");
    if (bracket)
        return g_strndup(bracket + 2, strcspn(bracket + 2, " ]"));
    /* The image has functions that begin so too, but what is generated goes on with a tag or a number. */
    for (size_t i = 0; i < G_N_ELEMENTS(generated); i++) {
        const char *rest =
            g_str_has_prefix(description, generated[i]) ? description + strlen(generated[i]) : "";
        if (strspn(rest, "0123456789abcdef") >= 8 || g_ascii_isdigit(*rest))
            return g_strdup(BPF_MODULE);
    }
    return g_strdup(KERNEL_IMAGE);
}

frame_id symbolize_kernel(struct kernel_symbols *symbols, struct profile *profile, uint64_t address,
                          bool *lasting)
{
    const char *description = describe(symbols, address);
    const char *offset = description ? strstr(description, "+0x") : NULL;
    struct frame frame = {.kind = FRAME_KERNEL};
    *lasting = false;
    if (offset) {
        g_autofree char *name = g_strndup(description, (size_t)(offset - description));
        g_autofree char *module = module_of(description);
        AUTO_DEMANGLED function = demangle(name);
        frame.name = profile_intern(profile, function.name);
        frame.module = profile_intern(profile, module);
        *lasting = strcmp(module, KERNEL_IMAGE) == 0;
    } else {
        /* The address is not kept: a recording may be passed around, and would give the kernel's layout away.
         */
        frame.name = profile_intern(profile, NAME_UNNAMED);
        frame.flags = FRAME_UNNAMED;
    }
    return profile_add_frame(profile, &frame);
}
