#include "capture/kernel/libbpf_log.h"

#include <bpf/libbpf.h>
#include <glib.h>
#include <stdio.h>

#define VERIFIER_STATISTICS 4

bool libbpf_log_wants_all_walkers(void)
{
    return g_strcmp0(g_getenv("HEARTH_DEBUG"), "walkers") == 0;
}

static bool shows_statistics(void)
{
    return g_strcmp0(g_getenv("HEARTH_DEBUG"), "verifier") == 0 || libbpf_log_wants_all_walkers();
}

G_GNUC_PRINTF(2, 0)
static int print_warning(enum libbpf_print_level level, const char *format, va_list arguments)
{
    bool is_wanted = level == LIBBPF_WARN || (shows_statistics() && strstr(format, "PROG LOAD LOG"));
    return is_wanted ? vfprintf(stderr, format, arguments) : 0;
}

void libbpf_log_only_when_asked(void)
{
    libbpf_set_print(g_getenv("HEARTH_DEBUG") ? print_warning : NULL);
}

uint32_t libbpf_log_verifier_level(void)
{
    return shows_statistics() ? VERIFIER_STATISTICS : 0;
}
