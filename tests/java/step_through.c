/* step_through PID TID BURSTS STEPS
 *
 * Single-steps a thread of a JVM and prints the walker's stack at every instruction, as folded text, with
 * a blank line and a short free run after each burst of steps. Timer samples seldom land on the few
 * instructions at which a frame is half built; this lands on all of them. A second column, after a tab, gives
 * the PC and the bytes there. Java methods that have a frame end in _[j]. */
#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "bpf/runtime/hotspot/step.h"
#include "process/procfs.h"
#include "runtime/hotspot/frames.h"
#include "symbolize/native.h"
#include "tests/unit/find_rule.h"

enum {
    PAUSE_US = 500
};

struct library {
    uint64_t start, end, file_offset;
    struct object_file *object;
    struct unwind_table *table;
};

struct target {
    struct process_memory *memory;
    struct jvm *jvm;
    GArray *libraries;
    struct code_layout layout;
};

WALK_INLINE bool walk_read(struct walk *walk, __u64 address, void *buffer, __u32 size)
{
    return process_memory_read(((struct target *)walk->environment)->memory, address, buffer, size);
}

/* Native frames are left by their files' tables directly, so the walker never asks for these. */
WALK_FUNCTION(int, walk_find_region, G_GNUC_UNUSED struct walk *walk, G_GNUC_UNUSED __u64 address)
{
    return 0;
}

WALK_INLINE const struct unwind_node *walk_find_node(G_GNUC_UNUSED struct walk *walk,
                                                     G_GNUC_UNUSED __u32 file, G_GNUC_UNUSED __u32 node)
{
    return NULL;
}

WALK_INLINE const struct unwind_rule *walk_find_rule(G_GNUC_UNUSED struct walk *walk,
                                                     G_GNUC_UNUSED __u32 rule)
{
    return NULL;
}

WALK_INLINE const struct code_layout *walk_find_layout(struct walk *walk)
{
    return &((struct target *)walk->environment)->layout;
}

static GArray *open_libraries(pid_t pid)
{
    GArray *libraries = g_array_new(false, false, sizeof(struct library));
    g_autofree char *maps = procfs_read(pid, "maps", 1 << 24, NULL, NULL);
    for (char *rest = maps, *line; (line = strsep(&rest, "\n"));) {
        if (!strstr(line, " r-xp "))
            continue;
        char *next, *path = strchr(line, '/');
        struct library library = {.start = strtoull(line, &next, 16)};
        library.end = strtoull(next + 1, &next, 16);
        library.file_offset = strtoull(next + strlen(" r-xp "), NULL, 16);
        library.object = path ? object_file_open(open(path, O_RDONLY | O_CLOEXEC), path, -1, NULL)
                              : object_file_open_vdso(NULL);
        if (library.object && (library.table = unwind_table_build(library.object, NULL)))
            g_array_append_val(libraries, library);
    }
    return libraries;
}

static void step_native(struct walk *walk, const GArray *libraries)
{
    uint64_t address = walk->pc - !walk->interrupted;
    for (unsigned i = 0; i < libraries->len; i++) {
        const struct library *library = &g_array_index(libraries, struct library, i);
        if (address < library->start || address >= library->end)
            continue;
        uint32_t offset = address - library->start + library->file_offset;
        const struct unwind_rule *rule = unwind_table_find(library->table, offset);
        walk_push(walk, word_native(i, offset));
        if (rule->kind == UNWIND_OUTERMOST)
            walk_stop(walk, WALK_WHOLE);
        else if (rule->kind == UNWIND_SIGNAL)
            signal_step(walk);
        else if (rule->kind == UNWIND_NONE)
            frame_pointer_step(walk);
        else
            apply_rule(walk, rule);
        return;
    }
    walk_stop(walk, WALK_INCOMPLETE);
}

static bool read_registers(pid_t tid, struct user_registers *registers)
{
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &(struct iovec){&r, sizeof r}) != 0)
        return false;
#ifdef __aarch64__
    *registers = (struct user_registers){.general[REGISTER_SP] = r.sp, .pc = r.pc};
    memcpy(registers->general, r.regs, sizeof r.regs);
#else
    *registers = (struct user_registers){.general = {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp,
                                                     r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15},
                                         .pc = r.rip};
#endif
    return true;
}

static void take_stack(struct walk *walk, const struct target *target)
{
    const struct jvm_layout *layout = jvm_layout(target->jvm);
    walk_enter_registers(walk);
    while (walk->end == WALK_RUNNING) {
        if (walk->pc >= layout->code_low && walk->pc < layout->code_high)
            hotspot_step(walk);
        else
            step_native(walk, target->libraries);
    }
}

static void print_stack(struct walk *walk, const struct target *target, struct profile *profile)
{
    g_autoptr(GArray) frames = g_array_new(false, false, sizeof(frame_id));
    const __u64 *words = walk->words;
    for (size_t i = 0; i < walk->depth;) {
        if (word_kind(words[i]) != WORD_NATIVE) {
            i += symbolize_jvm(target->jvm, profile, words + i, walk->depth - i, frames);
            continue;
        }
        struct library *library = &g_array_index(target->libraries, struct library, word_file(words[i]));
        symbolize_native(profile, library->object, (uint32_t)words[i++], frames);
    }
    printf("java%s", walk->end == WALK_WHOLE ? "" : ";" MARKER_INCOMPLETE);
    for (unsigned i = frames->len; i-- > 0;) {
        const struct frame *frame = profile_frame(profile, g_array_index(frames, frame_id, i));
        bool is_java = frame->kind == FRAME_COMPILED || frame->kind == FRAME_INTERPRETED;
        const char *mark = frame->flags & FRAME_INLINED ? "_[i]" : is_java ? "_[j]" : "";
        printf(";%s%s", profile_string(profile, frame->name), mark);
    }
    printf(" 1\t%llx %016llx\n", walk->registers.pc,
           __builtin_bswap64(jvm_word(walk, walk->registers.pc)) + 0ULL);
}

/* Waits for the thread to stop, and returns the signal to pass on: the JVM takes faults on purpose. */
static long await_stop(pid_t tid)
{
    int status;
    if (waitpid(tid, &status, __WALL) != tid || !WIFSTOPPED(status))
        exit(0);
    return WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
}

/* The two take turns, and waking another CPU for each would take most of the time. */
static void share_cpu_with(pid_t tid)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    sched_setaffinity(tid, sizeof one, &one);
}

int main(int argc, char **argv)
{
    g_assert(argc == 5);
    pid_t pid = (pid_t)strtol(argv[1], NULL, 10), tid = (pid_t)strtol(argv[2], NULL, 10);
    struct target target = {.memory = process_memory_open(pid, NULL),
                            .jvm = jvm_find(pid, NULL),
                            .libraries = open_libraries(pid)};
    g_assert(target.memory && target.jvm && jvm_layout(target.jvm));
    target.layout = jvm_code_layout(target.jvm);
    AUTO(profile) profile = profile_create();
    g_autofree struct walk *walk = g_new(struct walk, 1);
    if (ptrace(PTRACE_SEIZE, tid, 0, 0) != 0)
        g_error("cannot trace thread %d: %s", tid, g_strerror(errno));
    share_cpu_with(tid);

    for (long bursts = strtol(argv[3], NULL, 10); bursts > 0; bursts--) {
        ptrace(PTRACE_INTERRUPT, tid, 0, 0);
        for (long steps = strtol(argv[4], NULL, 10); steps > 0; steps--) {
            long signal = await_stop(tid);
            memset(walk, 0, sizeof *walk);
            walk->environment = &target;
            if (read_registers(tid, &walk->registers)) {
                take_stack(walk, &target);
                print_stack(walk, &target, profile);
            }
            ptrace(steps > 1 ? PTRACE_SINGLESTEP : PTRACE_CONT, tid, 0, signal);
        }
        putchar('\n');
        g_usleep(PAUSE_US);
    }
    return 0;
}
