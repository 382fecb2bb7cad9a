#include "profile/analysis/explain/survey.h"

#include <string.h>

#include "base/interner.h"
#include "profile/analysis/explain/activities.h"
#include "profile/model/length.h"

/* Things of one type, found by the bytes of their keys. */
struct register_of {
    struct interner *keys;
    GPtrArray *items;
};

struct survey_index {
    GHashTable *programs; /* by name */
    struct register_of actors, entries, sites;
    struct actor **threads; /* by label set */
};

struct site_key {
    const struct program *program;
    const char *lock;
    string_id frame, helper;
    uint64_t activity;
};

static struct register_of register_create(void)
{
    return (struct register_of){interner_create(), g_ptr_array_new_with_free_func(g_free)};
}

static void register_clear(struct register_of *all)
{
    interner_destroy(all->keys);
    g_ptr_array_unref(all->items);
}

/* A new one is all zero. */
static void *register_find(struct register_of *all, const void *key, size_t key_bytes, size_t item_bytes)
{
    uint32_t number = interner_add(all->keys, key, key_bytes);
    if (number == all->items->len)
        g_ptr_array_add(all->items, g_malloc0(item_bytes));
    return all->items->pdata[number];
}

static void program_destroy(void *program)
{
    g_ptr_array_unref(((struct program *)program)->sites);
    g_ptr_array_unref(((struct program *)program)->memory_samples);
    g_free(program);
}

struct program *survey_program(const struct survey *survey, const char *name)
{
    return g_hash_table_lookup(survey->index->programs, name ? name : "");
}

static struct program *find_program(struct survey *survey, const char *name)
{
    struct program *program = survey_program(survey, name);
    if (program)
        return program;
    program = g_new(struct program, 1);
    *program =
        (struct program){name ? name : "", .sites = g_ptr_array_new(), .memory_samples = g_ptr_array_new()};
    g_hash_table_insert(survey->index->programs, (char *)program->name, program);
    g_ptr_array_add(survey->programs, program);
    return program;
}

/* The profile keeps each string once, so their addresses tell them apart. */
static struct actor *find_actor(struct survey *survey, label_set_id labels, const char *first_function)
{
    const struct profile *profile = survey->profile;
    const char *process = profile_label(profile, labels, LABEL_PROCESS);
    const char *name = first_function ? first_function : profile_label(profile, labels, LABEL_THREAD);
    const char *tid = first_function ? NULL : profile_label(profile, labels, LABEL_TID);
    const char *key[] = {process, name, tid, profile_label(profile, labels, "host"), first_function};
    struct actor *actor = register_find(&survey->index->actors, key, sizeof(key), sizeof(*actor));
    if (!actor->program)
        *actor = (struct actor){find_program(survey, process), name ? name : "", first_function != NULL,
                                .is_one_thread = tid && g_ascii_isdigit(*tid)};
    return actor;
}

static struct actor *find_actor_of(struct survey *survey, const struct sample *sample, bool is_goroutine)
{
    if (is_goroutine) {
        /* Every goroutine's stack begins with runtime.goexit. */
        size_t depth;
        const frame_id *frames = profile_stack(survey->profile, sample->stack, &depth);
        string_id first = depth ? profile_frame(survey->profile, frames[MIN(1, depth - 1)])->name : 0;
        return find_actor(survey, sample->labels, profile_string(survey->profile, first));
    }
    struct actor **actor = &survey->index->threads[sample->labels];
    return *actor ? *actor : (*actor = find_actor(survey, sample->labels, NULL));
}

static struct site *find_site(struct survey *survey, const struct entry *entry, enum activity activity)
{
    const struct place *place = place_of_stack(survey->places, entry->sample->stack);
    struct site_key key = {entry->actor->program, NULL, place->frame, place->helper, activity};
    if (activity == ACTIVITY_LOCK_WAIT)
        key.lock = lock_wait_take_apart(survey->profile, entry->sample).lock;
    struct site *site = register_find(&survey->index->sites, &key, sizeof(key), sizeof(*site));
    if (!site->program) {
        *site = (struct site){entry->actor->program, activity, *place, .lock = key.lock};
        g_ptr_array_add(site->program->sites, site);
    }
    return site;
}

static void add_sample(struct survey *survey, const struct sample *sample, const struct reading *reading)
{
    struct actor *actor = find_actor_of(survey, sample, reading->is_of_goroutine);
    actor->time_ns += reading->is_actors_time ? reading->amount : 0;
    actor->answers += reading->activity == ACTIVITY_ANSWERING ? reading->amount : 0;
    actor->program->cpu_ns += reading->is_on_cpu ? reading->amount : 0;
    if (reading->activity == ACTIVITIES)
        return;
    /* An import has its lock in the labels. */
    label_set_id labels = reading->activity == ACTIVITY_LOCK_WAIT ? sample->labels : 0;
    const uint64_t key[] = {(uintptr_t)actor, (uint64_t)sample->stack << 32 | labels,
                            (uint64_t)sample->event << 32 | reading->activity};
    struct entry *entry = register_find(&survey->index->entries, key, sizeof(key), sizeof(*entry));
    if (!entry->sample) {
        *entry = (struct entry){sample, .actor = actor};
        struct site *site = find_site(survey, entry, reading->activity);
        entry->next = site->entries;
        site->entries = entry;
    }
    entry->amount += reading->amount;
    entry->count += (double)sample->values[MEASURE_COUNT];
}

static void add_up_site(struct survey *survey, struct site *site)
{
    for (struct entry *entry = site->entries; entry; entry = entry->next) {
        site->amount += entry->amount;
        site->largest = site->largest && site->largest->amount > entry->amount ? site->largest : entry;
    }
    site->place = *place_of_stack(survey->places, site->largest->sample->stack);
    site->program->totals[site->activity] += site->amount;
}

/* Numbers differ between two readings of one input, so ties go by names. */
static int compare_sites(const void *left, const void *right, void *profile)
{
    const struct site *a = *(struct site *const *)left, *b = *(struct site *const *)right;
    if (a->amount != b->amount)
        return a->amount > b->amount ? -1 : 1;
    int order = strcmp(profile_string(profile, a->place.frame), profile_string(profile, b->place.frame));
    order = order
                ? order
                : strcmp(profile_string(profile, a->place.helper), profile_string(profile, b->place.helper));
    return order                        ? order
           : a->activity != b->activity ? (int)a->activity - (int)b->activity
                                        : g_strcmp0(a->lock, b->lock);
}

static int compare_programs(const void *left, const void *right)
{
    return strcmp((*(struct program *const *)left)->name, (*(struct program *const *)right)->name);
}

static void read_samples(struct survey *survey)
{
    AUTO(sample_reader) reader = sample_reader_create(survey->profile, survey->places);
    survey->has_cpu_time = sample_reader_has_cpu_time(reader);
    g_autofree bool *is_of_memory = g_new(bool, profile_event_count(survey->profile) + 1);
    for (event_id id = 0; id < profile_event_count(survey->profile); id++) {
        const char *name = profile_event(survey->profile, id)->name;
        is_of_memory[id] = event_has_trait(name, EVENT_IS_LEVEL) || strcmp(name, "faults") == 0;
        survey->is_readable |= is_of_memory[id] || sample_reader_reads(reader, id);
    }
    size_t count;
    const struct sample *samples = profile_samples(survey->profile, &count);
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        struct reading reading;
        if (sample_read(reader, sample, &reading))
            add_sample(survey, sample, &reading);
        if (is_of_memory[sample->event] && sample->values[MEASURE_BYTES] > 0)
            g_ptr_array_add(find_actor_of(survey, sample, false)->program->memory_samples, (void *)sample);
    }
    /* Without the time that threads were blocked, each is taken to have lived throughout. */
    bool has_all_time = survey_has_event(survey, "offcpu");
    FOR_EACH(struct actor, actor, survey->index->actors.items) {
        if (!has_all_time && !actor->is_goroutines)
            actor->time_ns = MAX(actor->time_ns, survey->duration_ns);
    }
}

struct survey *survey_create(const struct profile *profile)
{
    struct survey *survey = g_new(struct survey, 1);

    *survey = (struct survey){
        .profile = profile,
        .places = places_create(profile),
        .programs = g_ptr_array_new_with_free_func(program_destroy),
        .duration_ns = (double)length_recorded_ns(profile),

        .index = g_new(struct survey_index, 1),
    };
    *survey->index =
        (struct survey_index){g_hash_table_new(g_str_hash, g_str_equal), register_create(), register_create(),
                              register_create(), g_new0(struct actor *, profile_label_set_count(profile))};
    survey->hosts = MAX(survey_fact(survey, FACT_HOSTS), 1);
    read_samples(survey);
    FOR_EACH(struct site, site, survey->index->sites.items)
        add_up_site(survey, site);
    FOR_EACH(struct program, program, survey->programs)
        g_ptr_array_sort_with_data(program->sites, compare_sites, (void *)profile);
    g_ptr_array_sort(survey->programs, compare_programs);
    return survey;
}

void survey_destroy(struct survey *survey)
{
    g_hash_table_unref(survey->index->programs);
    register_clear(&survey->index->actors);
    register_clear(&survey->index->entries);
    register_clear(&survey->index->sites);
    g_free(survey->index->threads);
    g_free(survey->index);
    g_ptr_array_unref(survey->programs);
    places_destroy(survey->places);
    g_free(survey);
}

bool survey_has_event(const struct survey *survey, const char *name)
{
    return profile_find_event(survey->profile, name, &(event_id){0});
}

double survey_fact(const struct survey *survey, const char *key)
{
    const char *text = profile_label(survey->profile, profile_facts(survey->profile), key);
    /* Of files that are read together it is a list, which says nothing of the whole. */
    return text && !strchr(text, ',') ? (double)g_ascii_strtoll(text, NULL, 10) : -1;
}

struct site *survey_site(const struct survey *survey, const struct program *program, enum activity activity,
                         const struct place *place)
{
    struct site_key key = {program, NULL, place->frame, place->helper, activity};
    uint32_t number;
    return interner_find(survey->index->sites.keys, &key, sizeof(key), &number)
               ? survey->index->sites.items->pdata[number]
               : NULL;
}

GPtrArray *program_sites(const struct program *program, uint32_t activities)
{
    GPtrArray *sites = g_ptr_array_new();
    FOR_EACH(struct site, site, program->sites) {
        if (activities & 1U << site->activity)
            g_ptr_array_add(sites, site);
    }
    return sites;
}

double program_total(const struct program *program, uint32_t activities)
{
    double total = 0;
    for (enum activity activity = 0; activity < ACTIVITIES; activity++)
        total += activities & 1U << activity ? program->totals[activity] : 0;
    return total;
}

double survey_load(const struct survey *survey, double time_ns)
{
    return survey->duration_ns > 0 ? time_ns / survey->duration_ns : 0;
}
