#include "symbolize/kernel.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/notice.h"
#include "object/demangle.h"
#include "symbolize/kernel_extents.h"

#define KERNEL_IMAGE "vmlinux"
#define NAME_UNNAMED "[kernel]"
#define EXTENTS_FRESH_NS (50 * NS_PER_MS)
/* After a read of the symbols, this many times its cost must pass before the next: at most 5% of a CPU. */
#define READ_PAUSE_FACTOR 20
/* An address in no known extent may be in a trampoline, or in nothing that has a name. Reading the symbols
 * for it is a guess, so those pauses grow. */
#define MAX_GUESS_PAUSE_NS (300 * NS_PER_S)
/* How far such code is taken to reach from its symbol. */
#define UNSIZED_CODE_BYTES 4096

struct kernel_symbol {
    uint64_t address;
    uint32_t name;   /* offsets into `names` */
    uint32_t module; /* 0 in the kernel's image */
};

struct kernel_symbols {
    char *kallsyms_path;
    char *modules_path;
    GArray *sorted; /* struct kernel_symbol; NULL until first needed */
    GString *names;
    uint64_t image_start;
    uint64_t image_end;
    GArray *extents_at_read;
    GArray *extents;
    int64_t extents_read_ns;
    int64_t read_ns;
    int64_t read_pause_ns;
    int64_t guess_pause_ns;
    bool is_hidden;
};

struct kernel_symbols *kernel_symbols_create_from(const char *kallsyms_path, const char *modules_path)
{
    struct kernel_symbols *symbols = g_new0(struct kernel_symbols, 1);
    symbols->kallsyms_path = g_strdup(kallsyms_path);
    symbols->modules_path = g_strdup(modules_path);
    symbols->names = g_string_new(NULL);
    return symbols;
}

struct kernel_symbols *kernel_symbols_create(GError **error G_GNUC_UNUSED)
{
    return kernel_symbols_create_from("/proc/kallsyms", "/proc/modules");
}

static void forget(struct kernel_symbols *symbols)
{
    g_clear_pointer(&symbols->sorted, g_array_unref);
    g_clear_pointer(&symbols->extents_at_read, g_array_unref);
    g_clear_pointer(&symbols->extents, g_array_unref);
}

void kernel_symbols_destroy(struct kernel_symbols *symbols)
{
    if (!symbols)
        return;
    forget(symbols);
    g_string_free(symbols->names, TRUE);
    g_free(symbols->kallsyms_path);
    g_free(symbols->modules_path);
    g_free(symbols);
}

static uint32_t keep_name(struct kernel_symbols *symbols, const char *name, size_t length)
{
    size_t offset = symbols->names->len;
    g_string_append_len(symbols->names, name, (gssize)length);
    g_string_append_c(symbols->names, '\0');
    return (uint32_t)offset;
}

/* A line is "ADDRESS TYPE NAME", then for a module a tab and "[MODULE]". */
static void add_line(struct kernel_symbols *symbols, const char *line)
{
    char *rest = NULL;
    struct kernel_symbol symbol = {.address = g_ascii_strtoull(line, &rest, 16)};
    if (symbol.address == 0 || rest[0] != ' ' || !rest[1] || !strchr("tTwW", rest[1]) || rest[2] != ' ')
        return;
    const char *name = rest + 3;
    /* The padding before each function, and the labels of the assembler. */
    if (g_str_has_prefix(name, "__pfx_") || g_str_has_prefix(name, "__cfi_") || *name == '$' || *name == '.')
        return;
    size_t length = strcspn(name, "\t\n");
    symbol.name = keep_name(symbols, name, length);
    if (name[length] == '\t' && name[length + 1] == '[') {
        symbol.module = keep_name(symbols, name + length + 2, strcspn(name + length + 2, "]\n"));
    } else {
        symbols->image_start = MIN(symbols->image_start, symbol.address);
        symbols->image_end = MAX(symbols->image_end, symbol.address);
    }
    g_array_append_val(symbols->sorted, symbol);
}

/* Of aliases the best comes last, where a search ends: fewest leading underscores, then shortest. */
static int compare_symbols(const void *left, const void *right, void *names)
{
    const struct kernel_symbol *a = left;
    const struct kernel_symbol *b = right;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    const char *a_name = (const char *)names + a->name;
    const char *b_name = (const char *)names + b->name;
    int underscores = (int)strspn(b_name, "_") - (int)strspn(a_name, "_");
    return underscores ? underscores : (int)strlen(b_name) - (int)strlen(a_name);
}

static void read_symbols(struct kernel_symbols *symbols)
{
    int64_t started_cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    forget(symbols);
    g_string_assign(symbols->names, KERNEL_IMAGE);
    g_string_append_c(symbols->names, '\0');
    symbols->sorted = g_array_new(FALSE, FALSE, sizeof(struct kernel_symbol));
    symbols->image_start = UINT64_MAX;
    symbols->image_end = 0;
    symbols->extents = kernel_extents_read(symbols->modules_path);
    symbols->extents_at_read = g_array_ref(symbols->extents);
    symbols->extents_read_ns = clock_monotonic_ns();

    FILE *file = fopen(symbols->kallsyms_path, "re");
    if (file) {
        char line[1024];
        while (fgets(line, sizeof(line), file))
            add_line(symbols, line);
        (void)fclose(file);
    }
    g_array_sort_with_data(symbols->sorted, compare_symbols, symbols->names->str);
    symbols->read_ns = clock_monotonic_ns();
    symbols->read_pause_ns = READ_PAUSE_FACTOR * (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - started_cpu_ns);
    symbols->is_hidden = symbols->sorted->len == 0;
    if (symbols->is_hidden)
        notice("%s shows no addresses, so kernel frames have no names: hearth needs CAP_SYSLOG, and "
               "kernel.kptr_restrict below 2",
               symbols->kallsyms_path);
}

static const struct kernel_symbol *symbol_before(const struct kernel_symbols *symbols, uint64_t address)
{
    size_t low = 0;
    for (size_t high = symbols->sorted->len; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (g_array_index(symbols->sorted, struct kernel_symbol, middle).address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &g_array_index(symbols->sorted, struct kernel_symbol, low - 1) : NULL;
}

static bool is_same_extent(const struct kernel_extent *a, const struct kernel_extent *b)
{
    return a && b && a->start == b->start && a->identity == b->identity;
}

/* A symbol applies if it was read while the code that is at the address now was already there. */
static const struct kernel_symbol *find_loaded(const struct kernel_symbols *symbols, uint64_t address)
{
    const struct kernel_symbol *symbol = symbol_before(symbols, address);
    if (!symbol || symbol->module == 0)
        return NULL;
    const struct kernel_extent *then = kernel_extents_find(symbols->extents_at_read, symbol->address);
    const struct kernel_extent *now = kernel_extents_find(symbols->extents, address);
    if (now)
        return is_same_extent(then, now) ? symbol : NULL;
    /* The code has been unloaded since, or its size is not known. */
    uint64_t end = then ? then->start + then->size : symbol->address + UNSIZED_CODE_BYTES;
    return address < end ? symbol : NULL;
}

static bool should_read_again(struct kernel_symbols *symbols, uint64_t address)
{
    int64_t waited_ns = clock_monotonic_ns() - symbols->read_ns;
    if (waited_ns < symbols->read_pause_ns)
        return false;
    const struct kernel_extent *now = kernel_extents_find(symbols->extents, address);
    if (now && !is_same_extent(now, kernel_extents_find(symbols->extents_at_read, address)))
        return true;
    if (waited_ns < symbols->guess_pause_ns)
        return false;
    symbols->guess_pause_ns =
        MIN(2 * MAX(symbols->guess_pause_ns, symbols->read_pause_ns), MAX_GUESS_PAUSE_NS);
    return true;
}

static const struct kernel_symbol *find_symbol(struct kernel_symbols *symbols, uint64_t address)
{
    if (!symbols->sorted)
        read_symbols(symbols);
    if (symbols->is_hidden)
        return NULL;
    if (address >= symbols->image_start && address < symbols->image_end)
        return symbol_before(symbols, address);

    if (clock_monotonic_ns() - symbols->extents_read_ns > EXTENTS_FRESH_NS) {
        g_array_unref(symbols->extents);
        symbols->extents = kernel_extents_read(symbols->modules_path);
        symbols->extents_read_ns = clock_monotonic_ns();
    }
    if (!find_loaded(symbols, address) && should_read_again(symbols, address))
        read_symbols(symbols);
    return find_loaded(symbols, address);
}

frame_id symbolize_kernel(struct kernel_symbols *symbols, struct profile *profile, uint64_t address)
{
    const struct kernel_symbol *symbol = find_symbol(symbols, address);
    struct frame frame = {.kind = FRAME_KERNEL};
    if (symbol) {
        AUTO_DEMANGLED function = demangle(symbols->names->str + symbol->name);
        frame.name = profile_intern(profile, function.name);
        frame.module = profile_intern(profile, symbols->names->str + symbol->module);
    } else {
        /* The address is not kept: a recording may be passed around, and would give the kernel's layout away.
         */
        frame.name = profile_intern(profile, NAME_UNNAMED);
        frame.flags = FRAME_UNNAMED;
    }
    return profile_add_frame(profile, &frame);
}
