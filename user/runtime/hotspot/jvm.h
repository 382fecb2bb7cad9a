/* A running JVM, seen from outside. Nothing here signals it, stops it or writes to it, and nothing read from
 * it is trusted. A jvm belongs to one thread at a time. */
#pragma once

#include "include/runtime/hotspot/layout.h"
#include "object/object_file.h"
#include "process/mapped_code.h"
#include "runtime/hotspot/code/sites.h"
#include "runtime/hotspot/owners.h"
#include "runtime/hotspot/threads.h"

enum jvm_state {
    JVM_STARTING, /* it has no interpreter yet, and so has run no Java */
    JVM_RECOGNISED,
    JVM_UNRECOGNISED,
    JVM_OPENJ9,
};

struct jvm;

/* OpenJ9 has a libjvm.so too, with no tables, and then loads libj9vm29.so. So the greatest tells which it is.
 */
enum jvm_library {
    JVM_LIBRARY_NONE,
    JVM_LIBRARY_LIBJVM,
    JVM_LIBRARY_OPENJ9,
};

enum jvm_library jvm_library_at(const char *path);
/* The greatest, or NULL. */
const struct mapped_code_file *jvm_library_among(const struct mapped_code *code);

/* The libjvm that a JDK's `java`, `javac` or the like will load, for g_free; NULL for any other program. */
char *jvm_library_of_launcher(const char *program_path);

/* `libjvm`, either of those, is used during the call only. `load_bias` is what the dynamic linker added to
 * its addresses. Fails only if the process's memory cannot be opened. */
struct jvm *jvm_open(pid_t pid, struct object_file *libjvm, uint64_t load_bias, GError **error);

/* Finds the library in the process's mappings, opens the JVM and refreshes it. Fails for any other program.
 */
struct jvm *jvm_find(pid_t pid, GError **error);

void jvm_destroy(struct jvm *jvm);
DEFINE_AUTO(jvm, jvm_destroy)

/* Looks at a starting JVM again; true if its state or its layout changed. Tables that lack something may just
 * be uninitialized, so they count against the JVM only if the caller knows that it `has_started`. */
bool jvm_refresh(struct jvm *jvm, bool has_started);

/* Whether a later refresh could still change anything. */
bool jvm_is_settled(const struct jvm *jvm);

bool jvm_is_alive(const struct jvm *jvm);
enum jvm_state jvm_state(const struct jvm *jvm);

/* Why the state is JVM_UNRECOGNISED, as in "its tables do not describe CodeBlob::_size"; otherwise NULL. */
const char *jvm_problem(const struct jvm *jvm);

/* For HotSpot's walker. Only if the state is JVM_RECOGNISED. */
struct code_layout jvm_code_layout(const struct jvm *jvm);

/* These are NULL or 0 unless the state is JVM_RECOGNISED. */
const struct jvm_layout *jvm_layout(const struct jvm *jvm);
struct sites *jvm_sites(const struct jvm *jvm);
struct owners *jvm_owners(const struct jvm *jvm);
unsigned jvm_version(const struct jvm *jvm);    /* 17 */
const char *jvm_release(const struct jvm *jvm); /* "17.0.15+6" */

/* False only if it is known that no garbage collection has begun yet. */
bool jvm_has_collected(const struct jvm *jvm);

/* The present value of a boolean -XX flag, such as "DebugNonSafepoints". False if the JVM has no such flag or
 * its tables cannot be read. Takes a few milliseconds. */
bool jvm_read_flag(const struct jvm *jvm, const char *name, bool *value);

/* The name that Java knows the thread by, if it has one. `tid` is as hearth sees it. */
bool jvm_thread_name(struct jvm *jvm, pid_t tid, struct name_reading *reading);
/* The same by what the thread itself gets from gettid. */
bool jvm_name_of_own_thread(struct jvm *jvm, pid_t own_tid, struct name_reading *reading);

/* The address of its JavaThread, or 0. `tid` is as hearth sees it. */
uint64_t jvm_find_java_thread(struct jvm *jvm, pid_t tid);

/* Reads its tables, if it has got as far as making its heap. That may be before it is recognised, and changes
 * no state. Once this has been true, jvm_vm is not NULL. */
bool jvm_bind(struct jvm *jvm);
const struct vm *jvm_vm(const struct jvm *jvm);
