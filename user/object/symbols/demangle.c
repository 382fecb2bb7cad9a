#include "object/symbols/demangle.h"

/* libiberty.h would otherwise declare basename, at odds with glibc. */
#define HAVE_DECL_BASENAME 1
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h> /* Fedora's place for it */
#endif
#include <setjmp.h>
#include <string.h>

/* A symbol of a few hundred bytes can expand to gigabytes through back references. */
#define MAX_DEMANGLED_BYTES ((size_t)16 << 10)

typedef int demangler(const char *symbol, int options, demangle_callbackref callback, void *data);

struct output {
    GString *text;
    jmp_buf too_long;
};

static void append_output(const char *text, size_t length, void *data)
{
    struct output *output = data;
    /* The callback demanglers cannot be told to stop. They keep their state on the stack, so this is safe. */
    if (output->text->len + length > MAX_DEMANGLED_BYTES)
        longjmp(output->too_long, 1);
    g_string_append_len(output->text, text, (gssize)length);
}

static bool run_bounded(demangler *run, const char *symbol, int options, struct output *output)
{
    if (setjmp(output->too_long))
        return false;
    return run(symbol, options, append_output, output) != 0;
}

static char *run_demangler(demangler *run, const char *symbol, int options)
{
    struct output output = {.text = g_string_new(NULL)};
    bool done = run_bounded(run, symbol, options, &output);
    return g_string_free(output.text, !done);
}

static bool starts_copy_suffix(const char *text)
{
    static const char *const suffixes[] = {".cold",       ".isra",   ".part", ".constprop",  ".lto_priv",
                                           ".localalias", ".__uniq", ".llvm", ".specialized"};
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        size_t length = strlen(suffixes[i]);
        if (strncmp(text, suffixes[i], length) == 0 && (text[length] == '\0' || text[length] == '.'))
            return true;
    }
    return false;
}

/* Two dots begin no suffix: they are how Rust's older scheme writes "::". */
static char *without_copy_suffix(const char *symbol)
{
    for (const char *dot = strchr(symbol, '.'); dot; dot = strchr(dot + 1, '.'))
        if (dot > symbol && dot[-1] != '.' && starts_copy_suffix(dot))
            return g_strndup(symbol, (size_t)(dot - symbol));
    return g_strdup(symbol);
}

static struct demangled demangle_cpp(const char *symbol)
{
    struct demangled result = {.name = run_demangler(cplus_demangle_v3_callback, symbol, DMGL_RET_DROP)};
    if (!result.name)
        return result;
    result.is_cpp = true;
    g_autofree char *full = run_demangler(cplus_demangle_v3_callback, symbol, DMGL_PARAMS | DMGL_RET_DROP);
    if (full && g_str_has_prefix(full, result.name) && full[strlen(result.name)] == '(')
        result.signature = g_strdup(full + strlen(result.name));
    return result;
}

struct demangled demangle(const char *symbol)
{
    g_autofree char *plain = without_copy_suffix(symbol);
    struct demangled result = {0};
    /* Rust's older scheme is also valid C++, so Rust goes first. */
    if (g_str_has_prefix(plain, "_R") || g_str_has_prefix(plain, "_ZN"))
        result.name = run_demangler(rust_demangle_callback, plain, 0);
    if (!result.name && g_str_has_prefix(plain, "_Z"))
        result = demangle_cpp(plain);
    if (!result.name)
        result.name = g_steal_pointer(&plain);
    return result;
}

void demangled_clear(struct demangled *demangled)
{
    g_clear_pointer(&demangled->name, g_free);
    g_clear_pointer(&demangled->signature, g_free);
}
