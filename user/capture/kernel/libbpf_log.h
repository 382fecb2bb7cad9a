/* libbpf's own messages, the verifier's log among them. */
#pragma once

#include <stdint.h>

/* They go to standard error if HEARTH_DEBUG is set, and else nowhere. */
void libbpf_log_only_when_asked(void);

/* With HEARTH_DEBUG=verifier, the log is each program's statistics, and is shown for those that load too. */
uint32_t libbpf_log_verifier_level(void);
