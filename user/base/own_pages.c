#include "base/own_pages.h"

#include <glib.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

/* Code stays, since a debugger's or a tracer's breakpoints would go with its pages. */
static int drop_constants_of(struct dl_phdr_info *file, size_t size G_GNUC_UNUSED, void *unused G_GNUC_UNUSED)
{
    uintptr_t page_mask = (uintptr_t)getpagesize() - 1;
    for (const ElfW(Phdr) *segment = file->dlpi_phdr; segment < file->dlpi_phdr + file->dlpi_phnum;
         segment++) {
        uintptr_t address = file->dlpi_addr + segment->p_vaddr;
        uintptr_t start = (address + page_mask) & ~page_mask,
                  end = (address + segment->p_filesz) & ~page_mask;
        if (segment->p_type == PT_LOAD && segment->p_flags == PF_R && start < end)
            madvise((void *)start, end - start, MADV_DONTNEED); /* NOLINT(*-int-to-ptr) */
    }
    return 0;
}

void own_pages_drop_constants(void)
{
    dl_iterate_phdr(drop_constants_of, NULL);
}
