/* libbpf's own messages, the verifier's log among them. */
#pragma once

/* They go to standard error if HEARTH_DEBUG is set, and else nowhere. */
void libbpf_log_only_when_asked(void);
