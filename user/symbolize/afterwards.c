#include "symbolize/afterwards.h"

#include <string.h>

#include "object/elf/layout.h"
#include "profile/model/merge.h"
#include "symbolize/native.h"

/* The first function calls the C library within this many bytes. */
#define ENTRY_BYTES 64
#define SMALLEST_PAGE_BYTES 4096

/* The frames of one build ID that wait for its file. */
struct wanted {
    string_id build_id, module;
    GArray *frames;
    GArray *first_frames; /* those of them with which a stack begins */
    bool needs_names, needs_layout;
    double weight;
    stack_id last_stack; /* that has added to the weight */
};

struct naming_run {
    struct symbol_files *files;
    struct profile *profile;
    GPtrArray *replacements;
    GPtrArray *missing; /* sentences */
    bool has_gained;
};

static void unref_frames(void *frames)
{
    if (frames)
        g_array_unref(frames);
}

static GPtrArray *create_replacements(const struct profile *profile)
{
    GPtrArray *replacements = g_ptr_array_new_with_free_func(unref_frames);
    g_ptr_array_set_size(replacements, (int)profile_frame_count(profile));
    return replacements;
}

static void destroy_wanted(void *data)
{
    struct wanted *wanted = data;
    g_array_unref(wanted->frames);
    g_array_unref(wanted->first_frames);
    g_free(wanted);
}

static bool is_native(const struct frame *frame)
{
    return frame->kind == FRAME_NATIVE || frame->kind == FRAME_CPP;
}

static bool waits_for_file(const struct frame *frame)
{
    return is_native(frame) && frame->build_id && frame->address &&
           (frame->flags & (FRAME_UNNAMED | FRAME_LINKED));
}

/* By stack: its shares of all events, added up. */
static double *weigh_stacks(const struct profile *profile)
{
    size_t count;
    const struct sample *samples = profile_samples(profile, &count);
    g_autofree double *totals = g_new0(double, profile_event_count(profile) + 1);
    double *weights = g_new0(double, profile_stack_count(profile));
    for (size_t i = 0; i < count; i++)
        totals[samples[i].event] +=
            (double)samples[i].values[profile_event(profile, samples[i].event)->default_measure];
    for (size_t i = 0; i < count; i++) {
        int64_t value = samples[i].values[profile_event(profile, samples[i].event)->default_measure];
        if (totals[samples[i].event] > 0)
            weights[samples[i].stack] += (double)value / totals[samples[i].event];
    }
    return weights;
}

static void weigh_builds(const struct profile *profile, struct wanted *const *by_frame)
{
    g_autofree double *weights = weigh_stacks(profile);
    for (stack_id stack = 1; stack < profile_stack_count(profile); stack++) {
        size_t depth;
        const frame_id *frames = profile_stack(profile, stack, &depth);
        if (depth && by_frame[frames[0]])
            g_array_append_val(by_frame[frames[0]]->first_frames, frames[0]);
        for (size_t i = 0; i < depth; i++) {
            struct wanted *wanted = by_frame[frames[i]];
            if (wanted && wanted->last_stack != stack) {
                wanted->last_stack = stack;
                wanted->weight += weights[stack];
            }
        }
    }
}

static int compare_needs(const void *left, const void *right)
{
    const struct wanted *a = *(struct wanted *const *)left, *b = *(struct wanted *const *)right;
    return a->needs_names != b->needs_names ? b->needs_names - a->needs_names
                                            : (a->weight < b->weight) - (a->weight > b->weight);
}

/* Those that lack names come first, and among equals the heaviest. */
static GPtrArray *list_wanted(const struct profile *profile)
{
    GPtrArray *list = g_ptr_array_new_with_free_func(destroy_wanted);
    g_autofree struct wanted **by_build_id = g_new0(struct wanted *, profile_string_count(profile));
    g_autofree struct wanted **by_frame = g_new0(struct wanted *, profile_frame_count(profile) + 1);
    for (frame_id id = 0; id < profile_frame_count(profile); id++) {
        const struct frame *frame = profile_frame(profile, id);
        if (!waits_for_file(frame))
            continue;
        struct wanted *wanted = by_build_id[frame->build_id];
        if (!wanted) {
            wanted = by_build_id[frame->build_id] = g_new(struct wanted, 1);
            *wanted = (struct wanted){.build_id = frame->build_id,
                                      .module = frame->module,
                                      .frames = g_array_new(FALSE, FALSE, sizeof(frame_id)),
                                      .first_frames = g_array_new(FALSE, FALSE, sizeof(frame_id))};
            g_ptr_array_add(list, wanted);
        }
        wanted->needs_names |= (frame->flags & FRAME_UNNAMED) != 0;
        wanted->needs_layout |= !(frame->flags & FRAME_LINKED);
        g_array_append_val(wanted->frames, id);
        by_frame[id] = wanted;
    }
    if (list->len > 0)
        weigh_builds(profile, by_frame);
    g_ptr_array_sort(list, compare_needs);
    return list;
}

/* patchelf makes room in a program that is not position-independent by moving all code on by whole pages, and
 * leaves its build ID. The offset of the first function gives that away. */
static bool has_been_moved(const struct profile *profile, const struct wanted *wanted,
                           const struct build *build)
{
    bool is_pages_from_entry = false;
    for (guint i = 0; build->fixed_entry && i < wanted->first_frames->len; i++) {
        const struct frame *frame = profile_frame(profile, g_array_index(wanted->first_frames, frame_id, i));
        if (frame->flags & FRAME_LINKED)
            continue;
        uint64_t address;
        if (elf_layout_address_of(build->layout, frame->address, &address) &&
            address - build->fixed_entry < ENTRY_BYTES)
            return false;
        is_pages_from_entry |= (frame->address - build->fixed_entry) % SMALLEST_PAGE_BYTES < ENTRY_BYTES;
    }
    return is_pages_from_entry;
}

/* What takes the frame's place, outermost first; or NULL. */
static GArray *name_frame_at(struct profile *profile, struct object_file *object, const struct frame *old,
                             uint64_t address)
{
    g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(frame_id));
    if (!symbolize_address(profile, object, old, address, found))
        return NULL;
    /* The program knew which of a function's names it exports, and a debug file may not. */
    frame_id *outermost = &g_array_index(found, frame_id, found->len - 1);
    if (!(old->flags & FRAME_UNNAMED)) {
        struct frame frame = *profile_frame(profile, *outermost);
        frame.name = old->name;
        frame.signature = old->signature;
        frame.kind = old->kind;
        *outermost = profile_add_frame(profile, &frame);
    }
    GArray *frames = g_array_sized_new(FALSE, FALSE, sizeof(frame_id), found->len);
    for (guint i = found->len; i > 0; i--)
        g_array_append_val(frames, g_array_index(found, frame_id, i - 1));
    return frames;
}

struct outcome {
    bool lacks_names, lacks_layout;
};

static struct outcome name_frames(struct naming_run *run, const struct wanted *wanted,
                                  const struct build *build)
{
    struct outcome outcome = {.lacks_names = wanted->needs_names && !build->object};
    bool trusts_offsets = !has_been_moved(run->profile, wanted, build);
    for (guint i = 0; build->object && i < wanted->frames->len; i++) {
        frame_id id = g_array_index(wanted->frames, frame_id, i);
        struct frame old = *profile_frame(run->profile, id);
        uint64_t address = old.address;
        if (!(old.flags & FRAME_LINKED) &&
            !(trusts_offsets && elf_layout_address_of(build->layout, old.address, &address))) {
            outcome.lacks_layout = true;
            continue;
        }
        run->replacements->pdata[id] = name_frame_at(run->profile, build->object, &old, address);
        run->has_gained |= run->replacements->pdata[id] != NULL;
        outcome.lacks_names |=
            !run->replacements->pdata[id] && (old.flags & FRAME_UNNAMED) && !build->has_dwarf;
    }
    return outcome;
}

static void name_build(struct naming_run *run, const struct wanted *wanted)
{
    /* Copies, since the profile's strings move as it grows. */
    g_autofree char *build_id = g_ascii_strdown(profile_string(run->profile, wanted->build_id), -1);
    g_autofree char *module =
        g_strdup(wanted->module ? profile_string(run->profile, wanted->module) : "a program");
    const struct build *build = symbol_files_find(
        run->files, &(struct build_request){build_id, module, wanted->needs_names, wanted->needs_layout});
    struct outcome outcome = name_frames(run, wanted, build);
    const char *lack = outcome.lacks_layout
                           ? "names (they need the very program that ran, beside its symbols)"
                       : outcome.lacks_names ? "names"
                       : !build->has_dwarf   ? "lines"
                                             : NULL;
    if (lack)
        g_ptr_array_add(run->missing,
                        g_strdup_printf("build ID %s is missing, so %s lacks %s", build_id, module, lack));
    if (build->missing_shared_id)
        g_ptr_array_add(
            run->missing,
            g_strdup_printf("build ID %s, a file that dwz made, is missing, so %s lacks inlined functions",
                            build->missing_shared_id, module));
}

/* Of files, and not of perf maps or of memory. */
static void list_files_without_build_id(struct naming_run *run)
{
    g_autofree bool *is_listed = g_new0(bool, profile_string_count(run->profile));
    for (frame_id id = 0; id < profile_frame_count(run->profile); id++) {
        const struct frame *frame = profile_frame(run->profile, id);
        const char *module = profile_string(run->profile, frame->module);
        if (!is_native(frame) || !(frame->flags & FRAME_UNNAMED) || frame->build_id ||
            is_listed[frame->module] || module[0] != '/' || module[1] == '/' ||
            g_str_has_suffix(module, ".map"))
            continue;
        is_listed[frame->module] = true;
        g_ptr_array_add(
            run->missing,
            g_strdup_printf("%s was recorded without a build ID, so no file can name it", module));
    }
}

static void replace_profile(struct profile **profile, const GPtrArray *replacements)
{
    AUTO(profile) old = *profile;
    *profile = profile_replace_frames(old, replacements);
}

void name_afterwards(struct symbol_files *files, struct profile **profile)
{
    if (!files || !*profile || !symbol_files_are_wanted(files))
        return;
    g_autoptr(GPtrArray) wanted = list_wanted(*profile), replacements = create_replacements(*profile);
    g_autoptr(GPtrArray) missing = g_ptr_array_new_with_free_func(g_free);
    struct naming_run run = {files, *profile, replacements, missing, false};
    symbol_files_begin(files);
    for (guint i = 0; i < wanted->len; i++)
        name_build(&run, wanted->pdata[i]);
    list_files_without_build_id(&run);
    symbol_files_end(files, missing);
    if (run.has_gained)
        replace_profile(profile, replacements);
}
