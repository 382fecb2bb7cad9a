/* An object's parts, for this folder's own use. Each loads on first need and lasts until the next trim; one
 * that is missing or damaged is NULL. */
#pragma once

#include <sys/stat.h>

#include "object/go/table.h"
#include "object/object_file.h"
#include "object/symbols/debug_info.h"
#include "object/symbols/symbol_table.h"

enum object_part {
    PART_DEBUG_FILE = 1 << 0,
    PART_MINI_DEBUG_FILE = 1 << 1,
    PART_DYNAMIC_SYMBOLS = 1 << 2,
    PART_FULL_SYMBOLS = 1 << 3,
    PART_GO_TABLE = 1 << 4,
    PART_DEBUG_INFO = 1 << 5,
    PART_SHARED_FILE = 1 << 6,
};

struct object_file {
    char *path;
    int root_fd; /* -1 when the process shares hearth's root */
    struct elf_image *image;
    struct stat status; /* when it was last found intact */
    uint64_t digest;    /* of some of its bytes, if it has no build ID */
    size_t dwarf_limit_bytes;
    bool is_overwritten;
    bool has_had_notice;
    bool has_lost_debug_file; /* it was not found when the object was last reopened */
    bool awaits_debug_file;
    unsigned setbacks; /* the thread's, when the present reading began */
    char *interpreter;
    char **needed;

    unsigned unavailable; /* enum object_part: looked for in vain, and not looked for again */
    struct elf_image *debug_file;
    struct elf_image *shared_file; /* dwz's, if it was given with the file */
    struct elf_image *mini_debug_file;
    struct symbol_table *dynamic_symbols;
    struct symbol_table *full_symbols;
    struct go_table *go_table;
    struct debug_info *debug_info;
    size_t debug_info_bytes; /* as its pool has been charged */
};

/* After a setback, and until the next reading begins, no part is kept or given up on, and no notice given. */
void object_begin_reading(struct object_file *object);
bool object_had_setback(const struct object_file *object);

/* Gives the object's one notice, unless `error` is NULL. `cost` says what the user goes without. */
void object_report(struct object_file *object, const GError *error, const char *cost);

/* Notes what object_is_intact will compare with. */
void object_note_contents(struct object_file *object);
/* Whether its descriptor holds what was noted. */
bool object_has_same_contents(struct object_file *object);
/* Begins a reading. False once the file has been overwritten in place: what it holds now is not what the
 * process ran. */
bool object_is_intact(struct object_file *object);

/* For an object that has been reopened. */
void object_reopen_debug_file(struct object_file *object);

const struct elf_image *object_debug_file(struct object_file *object);
/* The image with a .symtab: the file itself, its debug file or its MiniDebugInfo. */
const struct elf_image *object_full_symbols_image(struct object_file *object);
const struct symbol_table *object_dynamic_symbols(struct object_file *object);
const struct symbol_table *object_full_symbols(struct object_file *object);
const struct go_table *object_go_table(struct object_file *object);
struct debug_info *object_debug_info(struct object_file *object);
/* Each look-up may make that grow. Call this when its strings are no longer needed: if the pool has no room
 * for it, the object does without from then on. */
void object_charge_debug_info(struct object_file *object);
