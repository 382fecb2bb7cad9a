/* hearth's own program and libraries in memory. */
#pragma once

/* Unmaps the pages of their constants, which come back when they are next read. Most were needed only to
 * start: the tables by which libraries are linked, and the BPF programs. */
void own_pages_drop_constants(void);
