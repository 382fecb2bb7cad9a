#include "capture/load/probe_cost.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <link.h>

#include "base/clock.h"
#include "base/units.h"
#include "capture/kernel/skeleton.h"
#include "capture/load/probe_links.h"
#include "include/allocator.h"
#include "include/placed_probe.h"

enum {
    ROUNDS = 5,
    CALLS_PER_ROUND = 100,
};

#ifdef __aarch64__
#define EMULATED_BODY "b 1f\n1: ret\n"
#define STEPPED_BODY "mov x0, x1\nret\n"
#else
#define EMULATED_BODY "push %rbp\npop %rbp\nret\n"
#define STEPPED_BODY "mov %rdi, %rax\nret\n"
#endif
#define TRIAL_FUNCTION(name, body)                                                                           \
    __asm__(".pushsection .text\n.p2align 4\n.globl " #name "\n.hidden " #name "\n" #name ":\n" body         \
            ".popsection\n");                                                                                \
    __attribute__((visibility("hidden"))) void name(void)

TRIAL_FUNCTION(trial_emulated, EMULATED_BODY);
TRIAL_FUNCTION(trial_stepped, STEPPED_BODY);
TRIAL_FUNCTION(trial_returning, EMULATED_BODY);

static void (*const trials[TRAP_KINDS])(void) = {
    [TRAP_EMULATED] = trial_emulated, [TRAP_STEPPED] = trial_stepped, [TRAP_RETURN] = trial_returning};

/* The program itself is listed first. */
static int list_sites(struct dl_phdr_info *program, size_t size G_GNUC_UNUSED, void *sites)
{
    for (enum trap_kind trap = 0; trap < TRAP_KINDS; trap++) {
        for (const ElfW(Phdr) *segment = program->dlpi_phdr;
             segment < program->dlpi_phdr + program->dlpi_phnum; segment++) {
            uint64_t within = (uintptr_t)trials[trap] - program->dlpi_addr - segment->p_vaddr;
            struct probe_site site = {trap == TRAP_RETURN ? "on_trial_call" : "on_trial_point",
                                      .file_offset = segment->p_offset + within};
            if (segment->p_type == PT_LOAD && within < segment->p_filesz)
                g_array_append_val(sites, site);
        }
    }
    return 1;
}

static int64_t time_trial_ns(void (*trial)(void))
{
    int64_t least_ns = INT64_MAX;
    for (int round = 0; round < ROUNDS; round++) {
        int64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
        for (int call = 0; call < CALLS_PER_ROUND; call++)
            trial();
        least_ns = MIN(least_ns, clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
    }
    return least_ns / CALLS_PER_ROUND;
}

static bool time_traps(const struct programs *programs, int64_t costs_ns[TRAP_KINDS])
{
    g_autoptr(GArray) sites = g_array_new(FALSE, FALSE, sizeof(struct probe_site));
    dl_iterate_phdr(list_sites, sites);
    AUTO_FD own_file = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    AUTO(probe_links) links = own_file < 0 ? NULL : probe_links_create(programs, getpid(), own_file, sites);
    for (enum trap_kind trap = 0; links && trap < TRAP_KINDS; trap++)
        costs_ns[trap] = time_trial_ns(trials[trap]);
    costs_ns[TRAP_RETURN] = MAX(costs_ns[TRAP_RETURN] - costs_ns[TRAP_EMULATED], 0);
    return links;
}

static int64_t count_hits(const struct capture_bpf *skeleton, enum trap_kind trap)
{
    int cpu_count = MAX(libbpf_num_possible_cpus(), 1);
    g_autofree int64_t *by_cpu = g_new0(int64_t, cpu_count);
    bpf_map_lookup_elem(bpf_map__fd(skeleton->maps.placed_hits), &(uint32_t){trap}, by_cpu);
    int64_t hits = 0;
    for (int cpu = 0; cpu < cpu_count; cpu++)
        hits += by_cpu[cpu];
    return hits;
}

char *probe_cost_describe(const struct programs *programs)
{
    const struct capture_bpf *skeleton = programs_skeleton(programs);
    int64_t costs_ns[TRAP_KINDS] = {0}, hits = 0, cost_ns = (int64_t)skeleton->bss->gauges.probed_stack_ns;
    if (!(skeleton->rodata->settings.events & ALLOCATOR_EVENTS) || !time_traps(programs, costs_ns))
        return NULL;
    for (enum trap_kind trap = 0; trap < TRAP_KINDS; trap++) {
        int64_t count = count_hits(skeleton, trap);
        hits += count;
        cost_ns += count * costs_ns[trap];
    }
    g_autofree char *times = format_count(hits), *cost = format_duration(cost_ns);
    /* The kernel adds to a thread's CPU time only at its ticks, so a short run has too little. */
    int64_t cpu_ns = (int64_t)skeleton->bss->gauges.probed_cpu_ns;
    g_autofree char *share = cpu_ns < 50 * NS_PER_MS
                                 ? g_strdup("")
                                 : g_strdup_printf(", %.0f%% of the CPU time of the threads that allocate",
                                                   MIN(100.0 * (double)cost_ns / (double)cpu_ns, 99));
    return hits ? g_strdup_printf("%s hits took about %s%s", times, cost, share) : NULL;
}
