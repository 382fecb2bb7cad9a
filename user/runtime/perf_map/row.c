/* The row of perf maps, which name the generated code of any process. Code that has taken the address of
 * other code is named by the time of its samples, and the rest when the profile is taken. */
#include "runtime/runtime.h"

#include "base/clock.h"
#include "base/notice.h"
#include "profile/model/timeline_copy.h"
#include "runtime/perf_map/examine.h"
#include "runtime/perf_map/names.h"
#include "runtime/perf_map/perf_map.h"

/* The pause between looks at the maps. Samples of new code can get the old name for this long, so the longer
 * one holds only while no living process has been seen to replace its code. */
#define PAUSE_NS (10 * NS_PER_MS)
#define CONTINUOUS_PAUSE_NS (50 * NS_PER_MS)
#define LONGEST_PAUSE_NS NS_PER_S
/* Cheap looks save up for this long, so that the look that finds a change does not put off the next. */
#define SAVING_NS NS_PER_S

enum {
    MAX_ADVISED_PROCESSES = 3,
    /* With many maps or busy ones, the pauses come to this many times the CPU time of the looks. */
    PAUSE_PER_COST = 20,
    CONTINUOUS_PAUSE_PER_COST = 100,
};

/* It outlives its process until the end of the round. */
struct owner {
    struct attachment base;
    uint32_t number; /* which its stand-ins carry */
    pid_t pid;
    struct perf_map *map; /* from its first stand-in on */
    const char *advice;
    bool gone;
    bool wanted;
    bool reuses_addresses;
};

struct perf_maps {
    struct runtime_reader base;
    GPtrArray *living;
    GHashTable *by_number; /* owns them */
    uint32_t last_number;
    unsigned advice_left;
    int64_t next_look_ns;
    int64_t paid_off_ns; /* when the pauses will have made up for the cost of the looks so far */
};

static void destroy_owner(void *data)
{
    perf_map_destroy(((struct owner *)data)->map);
    g_free(data);
}

static struct perf_maps *maps_of(const struct runtime_reader *reader)
{
    return (struct perf_maps *)reader;
}

/* Unless the run is continuous, a process that turns out to have no map gets a notice that says how to make
 * one. */
static struct runtime_reader *create(const struct runtime_host *host)
{
    struct perf_maps *maps = g_new0(struct perf_maps, 1);
    maps->base.host = host;
    maps->living = g_ptr_array_new();
    maps->by_number = g_hash_table_new_full(NULL, NULL, NULL, destroy_owner);
    maps->advice_left = host->continuous ? 0 : MAX_ADVISED_PROCESSES;
    return &maps->base;
}

static void destroy(struct runtime_reader *reader)
{
    struct perf_maps *maps = maps_of(reader);
    g_ptr_array_unref(maps->living);
    g_hash_table_unref(maps->by_number);
    g_free(maps);
}

static struct attachment *attach(struct runtime_reader *reader, struct process *process,
                                 const struct mapping *mapping G_GNUC_UNUSED)
{
    struct perf_maps *maps = maps_of(reader);
    struct owner *owner = g_new(struct owner, 1);
    *owner = (struct owner){
        .base = {reader, process, .is_readable = true}, .number = ++maps->last_number, .pid = process->pid};
    g_ptr_array_add(maps->living, owner);
    g_hash_table_insert(maps->by_number, GUINT_TO_POINTER(owner->number), owner);
    return &owner->base;
}

static void let_go(struct attachment *attachment)
{
    perf_map_finish(((struct owner *)attachment)->map);
}

static void detach(struct attachment *attachment)
{
    struct owner *owner = (struct owner *)attachment;
    /* Now, before another process with its PID can write to the same file. */
    perf_map_finish(owner->map);
    owner->gone = true;
    g_ptr_array_remove_fast(maps_of(attachment->reader)->living, owner);
}

static frame_id stand_in(struct attachment *attachment, const struct perf_map_habits *habits,
                         const struct generated_frame *frame, struct profile *profile)
{
    struct owner *owner = (struct owner *)attachment;
    if (!owner->map)
        owner->map = perf_map_create(owner->pid, habits->is_dump, attachment->reader->host->perf_map_pool);
    owner->advice = habits->advice;
    perf_map_want(owner->map, frame->address, frame->time_ns);
    return profile_add_frame(profile, &(struct frame){.address = frame->address,
                                                      .name = profile_intern(profile, frame->name),
                                                      .perf_map = owner->number,
                                                      .kind = FRAME_JIT,
                                                      .flags = FRAME_UNNAMED});
}

static bool has_stand_ins(const struct runtime_reader *reader)
{
    return g_hash_table_size(maps_of(reader)->by_number) > 0;
}

static bool is_stand_in(const struct frame *frame)
{
    return frame->perf_map != 0;
}

static struct owner *owner_of(const struct perf_maps *maps, const struct frame *frame)
{
    return is_stand_in(frame) ? g_hash_table_lookup(maps->by_number, GUINT_TO_POINTER(frame->perf_map))
                              : NULL;
}

static int64_t next_look_ns(const struct runtime_reader *reader)
{
    const struct perf_maps *maps = maps_of(reader);
    return maps->living->len ? maps->next_look_ns : INT64_MAX;
}

static void plan_next_look(struct perf_maps *maps, int64_t cost_ns, bool expects_reuse)
{
    bool continuous = maps->base.host->continuous;
    int64_t now_ns = clock_monotonic_ns();
    int64_t owed_ns = cost_ns * (continuous ? CONTINUOUS_PAUSE_PER_COST : PAUSE_PER_COST);
    int64_t pause_ns = continuous && !expects_reuse ? CONTINUOUS_PAUSE_NS : PAUSE_NS;
    maps->paid_off_ns = MIN(MAX(maps->paid_off_ns, now_ns - SAVING_NS) + owed_ns, now_ns + LONGEST_PAUSE_NS);
    maps->next_look_ns = MAX(now_ns + pause_ns, maps->paid_off_ns);
}

static bool look(struct runtime_reader *reader)
{
    struct perf_maps *maps = maps_of(reader);
    int64_t start_cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    bool found_reuse = false, expects_reuse = false;
    for (guint i = 0; i < maps->living->len; i++) {
        struct owner *owner = maps->living->pdata[i];
        if (perf_map_look(owner->map))
            found_reuse = owner->reuses_addresses = true;
        expects_reuse |= owner->reuses_addresses;
    }
    plan_next_look(maps, clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns, expects_reuse);
    return found_reuse;
}

static void name_reused(struct runtime_reader *reader, struct profile *profile, GArray *frames,
                        int64_t time_ns)
{
    struct perf_maps *maps = maps_of(reader);
    for (guint at = has_stand_ins(reader) ? frames->len : 0; at-- > 0;) {
        const struct frame *frame = profile_frame(profile, g_array_index(frames, frame_id, at));
        const struct owner *owner = owner_of(maps, frame);
        if (owner && !owner->gone)
            perf_map_want(owner->map, frame->address, time_ns);
        const char *name = owner ? perf_map_later_name(owner->map, frame->address, time_ns) : NULL;
        if (!name)
            continue;
        g_autoptr(GArray) innermost_first = g_array_new(FALSE, FALSE, sizeof(frame_id));
        perf_map_add_frames(profile, name, innermost_first);
        g_array_remove_index(frames, at);
        for (guint i = 0; i < innermost_first->len; i++)
            g_array_insert_val(frames, at, g_array_index(innermost_first, frame_id, i));
    }
}

static void refresh(void *number G_GNUC_UNUSED, void *value, void *data)
{
    struct owner *owner = value;
    struct perf_maps *maps = data;
    if (!owner->wanted)
        return;
    owner->wanted = false;
    if (!owner->gone)
        perf_map_refresh(owner->map);
    if (perf_map_found(owner->map) || !maps->advice_left)
        return;
    maps->advice_left--;
    notice("process %d ran generated code that no perf map names; %s", owner->pid,
           owner->advice ? owner->advice
                         : "Node writes one with --perf-basic-prof, .NET with DOTNET_PerfMapEnabled=1 and "
                           "Python with -X perf");
}

/* False if the profile has no stand-ins. */
static bool read_maps(struct perf_maps *maps, const struct profile *profile)
{
    bool any = false;
    for (frame_id id = 0; id < profile_frame_count(profile); id++) {
        const struct frame *frame = profile_frame(profile, id);
        struct owner *owner = owner_of(maps, frame);
        any |= is_stand_in(frame);
        if (owner && !owner->gone)
            perf_map_want(owner->map, frame->address, clock_monotonic_ns());
        if (owner)
            owner->wanted = true;
    }
    g_hash_table_foreach(maps->by_number, refresh, maps);
    return any;
}

struct renaming {
    const struct profile *from;
    struct profile *into;
    struct copier *copier;
    GArray *frames; /* what each old frame becomes, innermost first, one after the other */
    guint *starts;  /* by old frame, and one more */
};

static void rename_frame(struct renaming *renaming, const struct perf_maps *maps, frame_id id)
{
    struct frame frame = *profile_frame(renaming->from, id);
    const struct owner *owner = owner_of(maps, &frame);
    const char *name = owner ? perf_map_first_name(owner->map, frame.address) : NULL;
    if (name) {
        perf_map_add_frames(renaming->into, name, renaming->frames);
        return;
    }
    frame_id copy;
    if (is_stand_in(&frame)) {
        frame.name = copier_string(renaming->copier, frame.name);
        frame.perf_map = 0;
        copy = profile_add_frame(renaming->into, &frame);
    } else {
        copy = copier_frame(renaming->copier, id);
    }
    g_array_append_val(renaming->frames, copy);
}

static stack_id rename_stack(const struct renaming *renaming, stack_id id)
{
    size_t depth;
    const frame_id *old = profile_stack(renaming->from, id, &depth);
    g_autoptr(GArray) frames = g_array_sized_new(FALSE, FALSE, sizeof(frame_id), (guint)depth);
    for (size_t i = 0; i < depth; i++) {
        for (guint at = renaming->starts[old[i] + 1]; at-- > renaming->starts[old[i]];)
            g_array_append_val(frames, g_array_index(renaming->frames, frame_id, at));
    }
    return profile_add_stack(renaming->into, (const frame_id *)frames->data, frames->len);
}

static struct profile *rename_profile(const struct perf_maps *maps, const struct profile *from)
{
    struct profile *into = profile_create();
    AUTO(copier) copier = copier_create(into, from);
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(frame_id));
    g_autofree guint *starts = g_new0(guint, profile_frame_count(from) + 1);
    struct renaming renaming = {from, into, copier, frames, starts};
    for (frame_id id = 0; id < profile_frame_count(from); id++) {
        rename_frame(&renaming, maps, id);
        starts[id + 1] = frames->len;
    }
    g_autofree stack_id *stacks = g_new0(stack_id, profile_stack_count(from));
    for (stack_id id = 0; id < profile_stack_count(from); id++)
        stacks[id] = rename_stack(&renaming, id);
    for (event_id id = 0; id < profile_event_count(from); id++)
        profile_add_event(into, profile_event(from, id));
    for (window_id id = 0; id < profile_window_count(from); id++)
        profile_add_window(into, profile_window(from, id));
    size_t count;
    const struct sample *samples = profile_samples(from, &count);
    for (size_t i = 0; i < count; i++) {
        struct sample sample = samples[i];
        sample.stack = stacks[sample.stack];
        sample.labels = copier_labels(copier, sample.labels);
        profile_add_sample(into, &sample);
    }
    timeline_copy(into, from, (struct timeline_copying){.copier = copier, .stacks = stacks});
    return into;
}

/* True if it is to be forgotten. */
static gboolean end_round(void *number G_GNUC_UNUSED, void *owner, void *unused G_GNUC_UNUSED)
{
    perf_map_end_round(((struct owner *)owner)->map);
    return ((struct owner *)owner)->gone;
}

static struct profile *name_profile(struct runtime_reader *reader, struct profile *profile)
{
    struct perf_maps *maps = maps_of(reader);
    if (read_maps(maps, profile)) {
        AUTO(profile) with_stand_ins = profile;
        profile = rename_profile(maps, with_stand_ins);
    }
    g_hash_table_foreach_remove(maps->by_number, end_round, NULL);
    return profile;
}

static const struct late_naming late_naming = {
    .stand_in = stand_in,
    .has_stand_ins = has_stand_ins,
    .next_look_ns = next_look_ns,
    .look = look,
    .name_reused = name_reused,
    .name_profile = name_profile,
};

const struct runtime perf_map_runtime = {
    .create = create,
    .destroy = destroy,
    .attach = attach,
    .detach = detach,
    .let_go = let_go,
    .late_naming = &late_naming,
    .examine = perf_map_examine,
};
