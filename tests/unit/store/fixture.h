/* A store in a temporary directory, and windows whose sums are known. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "base/clock.h"
#include "store/query.h"
#include "store/store.h"
#include "tests/unit/directory.h"

#undef fail
#include <cmocka.h>

#define MINUTE_NS (60 * NS_PER_S)
#define HOUR_NS (60 * MINUTE_NS)
#define DAY_NS (24 * HOUR_NS)
#define MIDNIGHT_NS (20000 * DAY_NS)

struct store *open_store(const char *directory, struct store_limits limits);

/* A window with the events cpu and offcpu, and no samples. */
struct profile *window_create(int64_t start_unix_ns, int64_t duration_ns);
/* Adds `count` to the stack main;`leaf` of the process. */
void window_add(struct profile *window, const char *event, const char *process, const char *leaf,
                int64_t count);

/* Appends, then trims. */
void append_window(struct store *store, const struct profile *window);
/* The same for a window in which "app" has `count` samples in `leaf`. */
void append_count(struct store *store, int64_t start_unix_ns, int64_t duration_ns, const char *leaf,
                  int64_t count);

struct profile *query_range(const char *directory, int64_t from_unix_ns, int64_t to_unix_ns);
int64_t cpu_between(const char *directory, int64_t from_unix_ns, int64_t to_unix_ns);
int64_t cpu_total(const char *directory);

/* Runs SQL on the database behind the store's back, and gives the first number of its answer. Pages keep good
 * checksums, and hash_of(TABLE, DATA) gives a dictionary's entry a good hash. */
int64_t run_sql(const char *directory, const char *sql);

/* As a failing disk would, it leaves the file's time as it was. */
void overwrite(const char *directory, const char *name, int64_t offset, const void *bytes, size_t size);
GBytes *read_file(const char *directory, const char *name);
/* In place, as cp does. */
void write_file(const char *directory, const char *name, GBytes *bytes);
