/* An ELF program or library, with whatever names its code: its own symbols, a separate debug file,
 * MiniDebugInfo, Go's table and DWARF. Opening reads only the headers; the rest is loaded on first need.
 *
 * The file is untrusted. It is read and never mapped, so one that shrinks cannot raise SIGBUS. A damaged or
 * huge part costs what that part would have given, and the file gets one notice. An object belongs to one
 * thread at a time. */
#pragma once

#include <stdint.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/memory_pool.h"

struct object_file;

/* Takes over `fd`, also on failure. `path` is as the process sees it. `root_fd`, which is duplicated, is the
 * process's root, where debug files are looked for as well as in hearth's own; it may be -1. */
struct object_file *object_file_open(int fd, const char *path, int root_fd, GError **error);

/* The same for an image that begins at `start` in the file. Its offsets count from there. */
struct object_file *object_file_open_at(int fd, uint64_t start, const char *path, int root_fd,
                                        GError **error);

/* A file that names a program which ran elsewhere, so it may be a debug file that has no code. No other is
 * looked for. Takes over both images; `shared` is the one that .gnu_debugaltlink names, or NULL. */
struct elf_image;
struct object_file *object_file_open_alone(struct elf_image *image, struct elf_image *shared,
                                           const char *path);

/* hearth's own vDSO, which is that of every 64-bit process. Its path is "[vdso]" and its descriptor -1. */
struct object_file *object_file_open_vdso(GError **error);

void object_file_destroy(struct object_file *object);
DEFINE_AUTO(object_file, object_file_destroy)

/* Closes all of its descriptors, and keeps what it has loaded. It must not be read until it is reopened. */
void object_file_close(struct object_file *object);
/* For one that is closed. The descriptors are as for object_file_open. False if `fd` holds something else. */
bool object_file_reopen(struct object_file *object, int fd, int root_fd);
/* Whether the last reading had a setback (base/guard.h) in the search for its debug file. */
bool object_file_awaits_debug_file(const struct object_file *object);

/* In hexadecimal, or "". */
const char *object_file_build_id(const struct object_file *object);
const char *object_file_path(const struct object_file *object);
int object_file_fd(const struct object_file *object);
/* Whether it has 64-bit code for this machine. */
bool object_file_is_native(const struct object_file *object);
bool object_file_is_go(const struct object_file *object);
/* The offsets from the first byte of its code to after the last. */
void object_file_code_range(const struct object_file *object, uint64_t *start, uint64_t *end);
/* True once the file has been found to hold something other than it did, after which nothing has a name. */
bool object_file_was_overwritten(const struct object_file *object);

/* The dynamic linker that a program asks for, or NULL. It lives as long as the object. */
const char *object_file_interpreter(struct object_file *object);
/* The DT_NEEDED names, ended by NULL. They live as long as the object. */
const char *const *object_file_needed(struct object_file *object);

/* The folders that it names to look for those in, with $ORIGIN replaced; for g_strfreev. */
char **object_file_run_path(struct object_file *object);

/* Drops symbol tables and DWARF, which load again on need. */
void object_file_trim(struct object_file *object);
size_t object_file_memory_bytes(const struct object_file *object);
/* The part of that which no trim frees, and which is not taken from its pool. */
size_t object_file_header_bytes(const struct object_file *object);
/* Its symbols, and the building of its unwind table, take from the pool; a refusal is a setback. Call this
 * before any reading. The pool must outlive the object, and must not trim it while it is being read. */
void object_file_use_pool(struct object_file *object, struct memory_pool *pool);

/* DWARF larger than this once decompressed is left unread, which costs lines and inlined functions. A lower
 * limit is the caller's choice, and passing it gives no notice. */
#define OBJECT_DEFAULT_DWARF_LIMIT_BYTES ((size_t)512 << 20)
void object_file_limit_dwarf(struct object_file *object, size_t max_bytes);

/* The address that the linker gave to the byte at this offset. */
bool object_file_address_of(const struct object_file *object, uint64_t file_offset, uint64_t *address);
/* The other way, for code only. */
bool object_file_code_offset(const struct object_file *object, uint64_t address, uint64_t *file_offset);
/* What the dynamic linker added to the file's addresses, given one mapping's start and offset. */
bool object_file_load_bias(const struct object_file *object, uint64_t start, uint64_t file_offset,
                           uint64_t *bias);

/* The offset and the linker's address of the nth segment of code; false if there are not so many. */
bool object_file_code_segment(const struct object_file *object, size_t number, uint64_t *file_offset,
                              uint64_t *address);
bool object_file_has_section(const struct object_file *object, const char *name);
/* The contents of a section, and its address. NULL if there is none, or it is larger than `max_size`. */
GBytes *object_file_read_section(const struct object_file *object, const char *name, size_t max_size,
                                 uint64_t *address);
/* What the file holds for that address, before any relocation. */
bool object_file_read(const struct object_file *object, uint64_t address, void *buffer, size_t size);

/* Finds `prefix` in .rodata, and copies as much of the rest of that string as fits. */
bool object_file_find_text(const struct object_file *object, const char *prefix, char *rest,
                           size_t rest_size);

/* These two visit defined functions and variables, and never look for a debug file. A static program exports
 * nothing, so for that both visit all that it has. */
typedef void object_symbol_visitor(const char *name, uint64_t address, uint64_t size, void *data);
void object_file_for_each_export(struct object_file *object, object_symbol_visitor *visit, void *data);
void object_file_for_each_own_symbol(struct object_file *object, object_symbol_visitor *visit, void *data);
/* This one does, if the file has no full table of its own. */
void object_file_for_each_symbol(struct object_file *object, object_symbol_visitor *visit, void *data);

/* A defined function or variable, by its name in the file. Either result may be NULL. A variable that takes
 * no room in the file has the offset 0. */
bool object_file_find_symbol(struct object_file *object, const char *name, uint64_t *address,
                             uint64_t *file_offset);

/* Whether the address is in one of its sections that a program can write. */
bool object_file_has_variables_at(const struct object_file *object, uint64_t address);

struct object_variable {
    char *name; /* demangled, for g_free; NULL if there is none */
    uint64_t address, size;
};

/* The variable that holds the address. This reads all of the file's symbols. */
struct object_variable object_file_variable_at(struct object_file *object, uint64_t address);

/* Visits every named function once, and each alias apart. `demangled` is the name that frames
 * show, with no parameter list. The strings last for the call only. Indirect functions (IFUNC) are left out,
 * since their symbols mark only the code that picks an implementation. */
typedef void object_function_visitor(const char *name, const char *demangled, uint64_t file_offset,
                                     uint64_t size, void *data);
void object_file_for_each_function(struct object_file *object, object_function_visitor *visit, void *data);

struct source_frame {
    const char *name;      /* demangled, with no parameter list */
    const char *signature; /* the parameter list, or NULL */
    const char *file;      /* or NULL */
    uint32_t line;         /* or 0 */
    bool inlined;          /* into the frame visited next */
    bool is_cpp;
    bool lacks_dwarf; /* with which it might have a line, and functions inlined into it */
};

/* Visits the functions that the instruction at this offset belongs to, innermost first. The strings last for
 * the call only. False, with no visit, when the code has no name. */
typedef void source_frame_visitor(const struct source_frame *frame, void *data);
bool object_file_describe(struct object_file *object, uint64_t file_offset, source_frame_visitor *visit,
                          void *data);
/* The same by the address that the linker gave. */
bool object_file_describe_address(struct object_file *object, uint64_t address, source_frame_visitor *visit,
                                  void *data);
/* Loads its DWARF, and says whether it has any that can be read. */
bool object_file_has_dwarf(struct object_file *object);
