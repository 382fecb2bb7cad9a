/* native_table hearth|libdw FILE: makes a file's unwind rows, and prints their number and their size in
 * bytes. The peer only asks libdw for each row in turn, and keeps none. */
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "object/unwind_table.h"

static bool with_hearth(int fd, const char *path, GError **error)
{
    AUTO(object_file) object = object_file_open(fd, path, -1, error);
    AUTO(unwind_table) table = object ? unwind_table_build(object, error) : NULL;
    if (table)
        printf("%zu %zu\n", table->row_count,
               table->row_count * sizeof(*table->rows) + table->rule_count * sizeof(*table->rules));
    return table != NULL;
}

static size_t count_rows(Dwarf_CFI *cfi, uint64_t start, uint64_t size)
{
    size_t count = 0;
    for (Dwarf_Addr address = start; address < start + size;) {
        g_autofree Dwarf_Frame *frame = NULL;
        if (dwarf_cfi_addrframe(cfi, address, &frame) == 0 &&
            dwarf_frame_info(frame, NULL, &address, NULL) >= 0)
            count++;
        else
            address = (address | 15) + 1; /* past the padding, to the next function */
    }
    return count;
}

static bool with_libdw(int fd, GError **error)
{
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    Dwarf_CFI *cfi = dwarf_getcfi_elf(elf);
    size_t count = 0;
    for (Elf_Scn *section = NULL; cfi && (section = elf_nextscn(elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        if (header && (header->sh_flags & SHF_EXECINSTR))
            count += count_rows(cfi, header->sh_addr, header->sh_size);
    }
    printf("%zu 0\n", count);
    return count > 0 || fail(error, "libdw finds no rows");
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return HEARTH_ERROR_USAGE;
    g_autoptr(GError) error = NULL;
    int fd = open(argv[2], O_RDONLY | O_CLOEXEC);
    if (strcmp(argv[1], "libdw") == 0 ? with_libdw(fd, &error) : with_hearth(fd, argv[2], &error))
        return EXIT_SUCCESS;
    g_printerr("%s\n", error->message);
    return EXIT_FAILURE;
}
