/* Turns a symbol into the name that its source gives the function: C++ and Rust are demangled, and the
 * suffixes of a compiler's copies (.cold, .isra.0, .llvm.123) are dropped. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct demangled {
    char *name;
    char *signature; /* "(int, char const*) const", or NULL */
    bool is_cpp;
};

struct demangled demangle(const char *symbol);
void demangled_clear(struct demangled *demangled);
#define AUTO_DEMANGLED __attribute__((cleanup(demangled_clear))) struct demangled
