#include "capture/kernel/libbpf_log.h"

#include <bpf/libbpf.h>
#include <glib.h>
#include <stdio.h>

G_GNUC_PRINTF(2, 0)
static int print_warning(enum libbpf_print_level level, const char *format, va_list arguments)
{
    return level == LIBBPF_WARN ? vfprintf(stderr, format, arguments) : 0;
}

void libbpf_log_only_when_asked(void)
{
    libbpf_set_print(g_getenv("HEARTH_DEBUG") ? print_warning : NULL);
}
