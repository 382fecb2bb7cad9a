/* Probes in one process and one file, attached in the best way that the kernel has. They stay through an
 * exec, and may be placed before the file is mapped. A child of fork does not inherit them. */
#pragma once

#include "capture/load/programs.h"

struct probe_links;

/* `sites` holds struct probe_site. NULL with errno on failure. */
struct probe_links *probe_links_create(const struct programs *programs, pid_t pid, int file_fd,
                                       const GArray *sites);
/* Waits for the kernel, which takes tens of milliseconds for each program, or before Linux 6.10 each probe.
 */
void probe_links_destroy(struct probe_links *links);
DEFINE_AUTO(probe_links, probe_links_destroy)
