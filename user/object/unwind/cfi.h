/* Rows from DWARF call frame information, in .eh_frame or .debug_frame.
 *
 * libdw answers for one address at a time, running the function's program anew and allocating for each row.
 * This runs each program once, which matters because every new process waits for its tables. */
#pragma once

#include "object/unwind/row_list.h"

/* `source` holds the section, and may be the debug file of the list's image. After a failure the list has the
 * rows of every entry that was sound. */
bool cfi_add_rows(struct row_list *rows, const struct elf_image *source, const struct elf_section *section,
                  GError **error);

/* Gives code that has no rule yet the entries that .eh_frame_hdr lists for it. That index is all that the
 * program's own unwinder goes by, so entries may lie anywhere: BOLT keeps those of the functions that it has
 * not moved in a second section. */
bool cfi_fill_from_index(struct row_list *rows, GError **error);

/* The addresses at which that index says that entries begin, as uint64_t. A sound file has them in order. */
GArray *cfi_list_entry_starts(const struct elf_image *image);
