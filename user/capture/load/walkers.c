#include "capture/load/walkers.h"

#include <bpf/bpf.h>
#include <malloc.h>

#include "base/notice.h"
#include "base/thread.h"
#include "capture/load/skeleton.h"

#define HOOK_ROW(hook, section, _) {#hook, section},
static const struct hook {
    const char *name;
    const char *section; /* or the beginning of it */
} hooks[] = {WALKER_HOOKS(HOOK_ROW, )};

#define WALKER_NAME(NAME, name) [WALKER_##NAME] = #name,
static const char *const walker_names[WALKERS] = {[WALKER_NATIVE] = "native", RUNTIME_WALKERS(WALKER_NAME)};

struct runtime_walker {
    const struct walkers *walkers;
    enum walker walker;
    bool is_requested;
    GThread *loader;           /* until it is joined */
    struct bpf_object *object; /* the loader's until then */
};

struct walkers {
    struct bpf_object *object;
    const char *types_path;
    bool is_served[G_N_ELEMENTS(hooks)];
    struct runtime_walker runtimes[WALKERS];
};

struct walkers *walkers_create(struct bpf_object *object, const char *types_path)
{
    struct walkers *walkers = g_new0(struct walkers, 1);
    walkers->object = object;
    walkers->types_path = types_path;
    return walkers;
}

void walkers_destroy(struct walkers *walkers)
{
    if (!walkers)
        return;
    walkers_wait(walkers);
    for (enum walker walker = 0; walker < WALKERS; walker++)
        bpf_object__close(walkers->runtimes[walker].object);
    g_free(walkers);
}

static struct bpf_program *find_program(const struct bpf_object *object, enum walker walker, size_t hook)
{
    g_autofree char *name = g_strdup_printf("walk_%s_%s", walker_names[walker], hooks[hook].name);
    return bpf_object__find_program_by_name(object, name);
}

void walkers_serve(struct walkers *walkers, const struct bpf_program *program)
{
    for (size_t hook = 0; hook < G_N_ELEMENTS(hooks); hook++) {
        if (!g_str_has_prefix(bpf_program__section_name(program), hooks[hook].section))
            continue;
        walkers->is_served[hook] = true;
        bpf_program__set_autoload(find_program(walkers->object, WALKER_NATIVE, hook), true);
    }
}

/* Of a second copy of the events' object, on the first one's maps, only this walker's programs. */
static bool load_walker(const struct walkers *walkers, enum walker walker, struct bpf_object *copy)
{
    struct bpf_program *program;
    bpf_object__for_each_program(program, copy) bpf_program__set_autoload(program, false);
    for (size_t hook = 0; hook < G_N_ELEMENTS(hooks); hook++)
        bpf_program__set_autoload(find_program(copy, walker, hook), walkers->is_served[hook]);
    struct bpf_map *map, *shared = NULL;
    bpf_object__for_each_map(map, copy)
    {
        shared = bpf_object__next_map(walkers->object, shared);
        if (bpf_map__reuse_fd(map, bpf_map__fd(shared)) != 0)
            return false;
    }
    return bpf_object__load(copy) == 0;
}

static bool install(const struct walkers *walkers, enum walker walker, const struct bpf_object *object)
{
    for (size_t hook = 0; hook < G_N_ELEMENTS(hooks); hook++) {
        g_autofree char *array = g_strconcat(hooks[hook].name, "_walkers", NULL);
        int array_fd = bpf_object__find_map_fd_by_name(walkers->object, array);
        int program_fd = bpf_program__fd(find_program(object, walker, hook));
        if (walkers->is_served[hook] &&
            bpf_map_update_elem(array_fd, &(uint32_t){walker}, &program_fd, BPF_ANY) != 0)
            return false;
    }
    return true;
}

bool walkers_install_native(const struct walkers *walkers, GError **error)
{
    return install(walkers, WALKER_NATIVE, walkers->object) ||
           fail_errno(error, "cannot install the stack walker");
}

static void *load_and_install(void *data)
{
    struct runtime_walker *runtime = data;
    size_t size;
    const void *bytes = capture_bpf__elf_bytes(&size);
    LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = runtime->walkers->types_path);
    runtime->object = bpf_object__open_mem(bytes, size, &options);
    if (!runtime->object || !load_walker(runtime->walkers, runtime->walker, runtime->object) ||
        !install(runtime->walkers, runtime->walker, runtime->object))
        notice(
            "the kernel refused the %s walker (%s; HEARTH_DEBUG=1 shows why), so that runtime's stacks are "
            "walked late and may be incomplete",
            walker_names[runtime->walker], g_strerror(errno));
    /* libbpf has read all of the kernel's BTF, and freed it. */
    malloc_trim(0);
    return NULL;
}

void walkers_request(struct walkers *walkers, enum walker walker)
{
    struct runtime_walker *runtime = &walkers->runtimes[walker];
    if (runtime->is_requested)
        return;
    *runtime = (struct runtime_walker){walkers, walker, .is_requested = true};
    runtime->loader = thread_start_without_signals("hearth-loader", load_and_install, runtime);
}

void walkers_wait(struct walkers *walkers)
{
    for (enum walker walker = 0; walker < WALKERS; walker++)
        g_clear_pointer(&walkers->runtimes[walker].loader, g_thread_join);
}
