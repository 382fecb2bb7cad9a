/* libbpf's own messages, the verifier's log among them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* They go to standard error if HEARTH_DEBUG is set, and else nowhere. */
void libbpf_log_only_when_asked(void);

/* With HEARTH_DEBUG=verifier, the log is each program's statistics, and is shown for those that load too. */
uint32_t libbpf_log_verifier_level(void);
/* HEARTH_DEBUG=walkers is the same, and asks for the walkers that are otherwise loaded when a file needs
 * them. */
bool libbpf_log_wants_all_walkers(void);
