/* uprobe:FILE:SYMBOL, which counts calls. */
#include "base/rooted.h"
#include "capture/kernel/skeleton.h"
#include "capture/load/event_source.h"
#include "capture/tables/warm_up.h"
#include "object/object_file.h"

#define SLOT(slot)                                                                                           \
    {                                                                                                        \
        "on_uprobe_" #slot, EVENT_BIT(EVENT_FIRST_UPROBE + (slot)), .traits = PROGRAM_WALKS                  \
    }

static const struct source_program programs[UPROBE_SLOTS + 1] = {
    SLOT(0), SLOT(1),  SLOT(2),  SLOT(3),  SLOT(4),  SLOT(5),  SLOT(6),  SLOT(7),  SLOT(8),
    SLOT(9), SLOT(10), SLOT(11), SLOT(12), SLOT(13), SLOT(14), SLOT(15), SLOT(16),
};

struct symbol_search {
    const char *wanted;
    uint64_t file_offset;
    unsigned matches;
};

static void match_function(const char *name, const char *demangled, uint64_t file_offset,
                           uint64_t size G_GNUC_UNUSED, void *data)
{
    struct symbol_search *search = data;
    if ((strcmp(name, search->wanted) != 0 && strcmp(demangled, search->wanted) != 0) ||
        file_offset == search->file_offset)
        return;
    search->file_offset = file_offset;
    search->matches++;
}

static bool resolve(struct chosen_event *event, enum event_code code G_GNUC_UNUSED,
                    const struct machine *machine G_GNUC_UNUSED, GError **error)
{
    g_auto(GStrv) parts = event_set_split_probe(event->name);
    g_autofree char *soname = g_strconcat(parts[0], ".so.6", NULL); /* as of libc, libm and libstdc++ */
    if (strchr(parts[0], '/') || g_file_test(parts[0], G_FILE_TEST_IS_REGULAR))
        event->probe = g_canonicalize_filename(parts[0], NULL);
    else if (!(event->probe = g_find_program_in_path(parts[0])) &&
             !(event->probe = find_system_library(parts[0])) && !(event->probe = find_system_library(soname)))
        return fail(error, "there is no program or library %s; give its path", parts[0]);
    int fd = rooted_open_file(-1, event->probe, 0);
    if (fd < 0)
        return fail_errno(error, "cannot read %s", event->probe);
    AUTO(object_file) object = object_file_open(fd, event->probe, -1, error);
    if (!object)
        return false;
    struct symbol_search search = {.wanted = parts[1]};
    object_file_for_each_function(object, match_function, &search);
    event->file_offset = search.file_offset;
    /* Of a symbol with several versions, this is the one that programs link to. */
    if (search.matches > 1 && !object_file_find_symbol(object, parts[1], NULL, &event->file_offset))
        return fail(error, "%u functions in %s are named %s; give one's mangled name", search.matches,
                    event->probe, parts[1]);
    return search.matches > 0 || fail(error, "%s has no function %s", event->probe, parts[1]);
}

static struct bpf_link *attach(struct capture_bpf *skeleton, const struct chosen_event *event,
                               enum event_code code)
{
    const char *program = programs[code - EVENT_FIRST_UPROBE].name;
    return bpf_program__attach_uprobe(bpf_object__find_program_by_name(skeleton->obj, program), false, -1,
                                      event->probe, event->file_offset);
}

const struct event_source uprobes_source = {.programs = programs, .resolve = resolve, .attach = attach};
