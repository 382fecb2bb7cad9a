/* Turns what the walker wrote down of a Java frame into methods and lines. Answers are kept,
 * so code that was seen once keeps its names after it is replaced or the JVM dies. */
#pragma once

#include "include/runtime/hotspot/layout.h"
#include "runtime/hotspot/method.h"

struct site_frame {
    const struct method *method; /* NULL for one that can no longer be named */
    uint32_t line;
};

/* The methods that were running at one place, innermost first. All but the last are inlined. */
struct site {
    size_t count;
    struct site_frame frames[];
};

struct sites;

/* The first two arguments must outlive the result. `stub_list` is as for stub_name. */
struct sites *sites_create(const struct vm *vm, const struct jvm_layout *layout, uint64_t stub_list);
void sites_destroy(struct sites *sites);
size_t sites_memory_bytes(const struct sites *sites);
/* Drops all answers. */
void sites_clear(struct sites *sites);

/* The arguments are as in include/runtime/hotspot/layout.h. Results last until the next call, and are NULL
 * when the code has gone without having been seen. */
const struct site *sites_compiled(struct sites *sites, uint64_t compiled_site);
const struct method *sites_interpreted(struct sites *sites, uint64_t address, uint32_t fingerprint);
const char *sites_stub(struct sites *sites, uint64_t pc);
