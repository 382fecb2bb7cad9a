#include "capture/load/walkers.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdatomic.h>

#include "base/cleanup.h"
#include "base/notice.h"
#include "base/thread.h"
#include "capture/kernel/builds.h"
#include "capture/kernel/libbpf_log.h"
#include "capture/kernel/skeleton.h"

#define HOOK_ROW(hook, section, _) {#hook, section},
static const struct hook {
    const char *name;
    const char *section; /* or the beginning of it; the last row that fits is taken */
} hooks[] = {WALKER_HOOKS(HOOK_ROW, )};
#define HOOKS G_N_ELEMENTS(hooks)

#define WALKER_NAME(NAME, name) [WALKER_##NAME] = #name,
#define HEAP_WALKER_NAME(NAME, name) [HEAP_WALKER(INTERPRETER_##NAME)] = #name "_heap",
static const char *const walker_names[WALKER_SLOTS] = {[WALKER_NATIVE] = "native",
                                                       [LABEL_WALKER] = "go_heap",
                                                       RUNTIME_WALKERS(WALKER_NAME)
                                                           RUNTIME_INTERPRETERS(HEAP_WALKER_NAME)};

/* One walker's programs, one for each hook in use. Several threads load them at once. */
struct walker_load {
    const struct walkers *walkers;
    enum walker walker;
    bool is_requested;
    GThread *loaders[HOOKS];  /* until they are joined */
    _Atomic size_t next_hook; /* that no thread has taken */
    _Atomic int failure;      /* an errno */
    int program_fds[HOOKS];
};

struct walkers {
    const struct capture_bpf *skeleton;
    const char *types_path;
    size_t most_loaders; /* for one walker */
    bool is_served[HOOKS];
    struct walker_load loads[WALKER_SLOTS];
};

struct walkers *walkers_create(const struct capture_bpf *skeleton, const char *types_path, bool spares_memory)
{
    struct walkers *walkers = g_new0(struct walkers, 1);
    walkers->skeleton = skeleton;
    walkers->types_path = types_path;
    /* One CPU is left to the caller, which has tables to build or joins in. */
    walkers->most_loaders = spares_memory ? 0 : MAX(g_get_num_processors() - 1, 1);
    for (enum walker walker = 0; walker < WALKER_SLOTS; walker++) {
        walkers->loads[walker] = (struct walker_load){.walkers = walkers, .walker = walker};
        for (size_t hook = 0; hook < HOOKS; hook++)
            walkers->loads[walker].program_fds[hook] = -1;
    }
    return walkers;
}

static void join_loaders(struct walker_load *load)
{
    for (size_t i = 0; i < HOOKS; i++)
        g_clear_pointer(&load->loaders[i], g_thread_join);
}

void walkers_destroy(struct walkers *walkers)
{
    if (!walkers)
        return;
    for (struct walker_load *load = walkers->loads; load < walkers->loads + WALKER_SLOTS; load++) {
        load->next_hook = HOOKS;
        join_loaders(load);
        for (size_t hook = 0; hook < HOOKS; hook++)
            fd_close(&load->program_fds[hook]);
    }
    g_free(walkers);
}

void walkers_serve(struct walkers *walkers, const struct bpf_program *program)
{
    size_t hook = HOOKS - 1;
    while (hook && !g_str_has_prefix(bpf_program__section_name(program), hooks[hook].section))
        hook--;
    walkers->is_served[hook] = true;
}

static bool share_maps(const struct bpf_object *original, struct bpf_object *copy)
{
    struct bpf_map *map, *shared = NULL;
    bpf_object__for_each_map(map, copy)
    {
        shared = bpf_object__next_map(original, shared);
        if (bpf_map__reuse_fd(map, bpf_map__fd(shared)) != 0)
            return false;
    }
    return true;
}

/* libbpf loads an object once, and its programs one after another. So this one comes from a copy of the
 * events' object, on the same maps. Returns its descriptor, or -1 with errno. */
static int load_program(const struct walkers *walkers, const char *name)
{
    struct bpf_object *copy = builds_copy_capture(walkers->skeleton, walkers->types_path);
    if (!copy)
        return -1;
    struct bpf_program *program, *wanted = bpf_object__find_program_by_name(copy, name);
    bpf_object__for_each_program(program, copy) bpf_program__set_autoload(program, program == wanted);
    bool is_loaded = share_maps(walkers->skeleton->obj, copy) && bpf_object__load(copy) == 0;
    int fd = is_loaded ? fcntl(bpf_program__fd(wanted), F_DUPFD_CLOEXEC, 0) : -1;
    int failure = errno;
    bpf_object__close(copy);
    errno = failure;
    return fd;
}

/* The latest walker of stacks is also the one that is called first. The kernel replaces a slot's program at
 * one stroke. */
static bool load_for_hook(struct walker_load *load, size_t hook)
{
    g_autofree char *name = g_strdup_printf("walk_%s_%s", walker_names[load->walker], hooks[hook].name);
    g_autofree char *array = g_strconcat(hooks[hook].name, "_walkers", NULL);
    int array_fd = bpf_object__find_map_fd_by_name(load->walkers->skeleton->obj, array);
    int fd = load->program_fds[hook] = load_program(load->walkers, name);
    return fd >= 0 && bpf_map_update_elem(array_fd, &(uint32_t){load->walker}, &fd, BPF_ANY) == 0 &&
           (load->walker >= WALKERS ||
            bpf_map_update_elem(array_fd, &(uint32_t){WALKER_CALLED_FIRST}, &fd, BPF_ANY) == 0);
}

static void note_failure(struct walker_load *load, int failure)
{
    if (atomic_exchange(&load->failure, failure) || load->walker == WALKER_NATIVE)
        return;
    notice("the kernel refused the %s walker (%s; HEARTH_DEBUG=1 shows why), so that runtime's %s",
           walker_names[load->walker], g_strerror(failure),
           load->walker < WALKERS         ? "stacks are walked late and may be incomplete"
           : load->walker == LABEL_WALKER ? "labels will be missing"
                                          : "frames will be missing");
}

static void *load_remaining_hooks(void *data)
{
    struct walker_load *load = data;
    for (size_t hook; !load->failure && (hook = load->next_hook++) < HOOKS;) {
        if (load->walkers->is_served[hook] && !load_for_hook(load, hook))
            note_failure(load, errno);
    }
    /* For a tp_btf program libbpf has read all of the kernel's BTF, and freed it. */
    malloc_trim(0);
    return NULL;
}

static void start_loaders(struct walker_load *load, size_t hooks_for_caller)
{
    size_t served = 0;
    for (size_t hook = 0; hook < HOOKS; hook++)
        served += load->walkers->is_served[hook];
    for (size_t i = 0; i < load->walkers->most_loaders && i + hooks_for_caller < served; i++)
        load->loaders[i] = thread_start_without_signals("hearth-loader", load_remaining_hooks, load);
    load->is_requested = true;
    if (!load->walkers->most_loaders)
        load_remaining_hooks(load);
}

void walkers_request(struct walkers *walkers, enum walker walker)
{
    if (!walkers->loads[walker].is_requested)
        start_loaders(&walkers->loads[walker], 0);
}

static bool finish(struct walker_load *load)
{
    load_remaining_hooks(load);
    join_loaders(load);
    return !load->failure;
}

bool walkers_make_ready(struct walkers *walkers, GError **error)
{
    bool has_walker = false;
    for (enum walker walker = 0; walker < WALKER_SLOTS; walker++) {
        bool serves_all = walker < WALKERS && walkers->loads[walker].is_requested;
        if (walker >= ENGINE_WALKER(HEAP_INTERPRETERS) && libbpf_log_wants_all_walkers())
            walkers_request(walkers, walker);
        has_walker |= walkers->loads[walker].is_requested && finish(&walkers->loads[walker]) && serves_all;
    }
    if (has_walker)
        return true;
    struct walker_load *native = &walkers->loads[WALKER_NATIVE];
    start_loaders(native, 1);
    return finish(native) ||
           fail(error, "the kernel refused the stack walker (HEARTH_DEBUG=1 shows its reasons): %s",
                g_strerror(native->failure));
}
