#include "agent/scrape/scrapes.h"

#include <inttypes.h>

#include "agent/scrape/private.h"
#include "base/lock.h"
#include "base/notice.h"
#include "profile/model/copier.h"

/* It divides the usual windows and the usual times between scrapes. So it adds few cuts, and one scrape
 * covers as much as the next. */
#define CUT_PERIOD_NS (5 * NS_PER_S)
/* Lets the end of a window, which is due at the same time, make the cut. */
#define CUT_DELAY_NS (100 * NS_PER_MS)
/* A scraper that has been silent for this long gives way to a new one, if there is no room for both. */
#define SILENCE_NS (60 * NS_PER_S)

struct scrapes *scrapes_create(const GPtrArray *labels, size_t most_waiting_bytes, int64_t now_ns)
{
    struct scrapes *scrapes = g_new0(struct scrapes, 1);
    g_mutex_init(&scrapes->lock);
    g_mutex_init(&scrapes->file_lock);
    scrapes->most_waiting_bytes = most_waiting_bytes;
    targets_init(&scrapes->targets, labels);
    scrapes->cpu = event_describe("cpu");
    scrapes->last_cut_ns = now_ns;
    return scrapes;
}

/* The sum begins anew at the last cut. NULL if it had no samples. */
static struct profile *take_samples(const struct scrapes *scrapes, struct sum *sum)
{
    sum->start_ns = scrapes->last_cut_ns;
    return g_steal_pointer(&sum->samples);
}

static void drop_samples(struct scrapes *scrapes, struct sum *sum)
{
    AUTO(profile) samples = take_samples(scrapes, sum);
    if (samples)
        scrapes->dropped_samples += profile_total(samples, 0, MEASURE_COUNT);
}

static void forget(struct scrapes *scrapes, struct scraper *scraper)
{
    for (int place = 0; place < MOST_TARGETS; place++) {
        drop_samples(scrapes, &scraper->sums[place]);
        scraper->sums[place].serial = scrapes->targets.places[place].serial;
    }
    g_clear_pointer(&scraper->name, g_free);
}

void scrapes_destroy(struct scrapes *scrapes)
{
    if (!scrapes)
        return;
    for (int i = 0; i < MOST_SCRAPERS; i++)
        forget(scrapes, &scrapes->scrapers[i]);
    targets_clear(&scrapes->targets);
    g_mutex_clear(&scrapes->lock);
    g_mutex_clear(&scrapes->file_lock);
    g_free(scrapes->path);
    g_free(scrapes);
}

void scrapes_visit_targets(struct scrapes *scrapes,
                           void (*visit)(const struct scrape_target *target, void *data), void *data)
{
    LOCK_FOR_SCOPE(&scrapes->lock);
    for (int place = 0; place < MOST_TARGETS; place++) {
        if (scrapes->targets.places[place].service)
            visit(&scrapes->targets.places[place], data);
    }
}

struct scraper *scrapes_find_or_add(struct scrapes *scrapes, const char *name, int64_t now_ns, GError **error)
{
    struct scraper *spare = scrapes->scrapers;
    for (struct scraper *scraper = spare; scraper < scrapes->scrapers + MOST_SCRAPERS; scraper++) {
        if (g_strcmp0(scraper->name, name) == 0) {
            scraper->heard_ns = now_ns;
            return scraper;
        }
        if (spare->name && (!scraper->name || scraper->heard_ns < spare->heard_ns))
            spare = scraper;
    }
    if (spare->name && now_ns - spare->heard_ns < SILENCE_NS) {
        error_set(error, HEARTH_ERROR_FAILED, "%d other scrapers have asked in the last minute",
                  MOST_SCRAPERS);
        return NULL;
    }
    forget(scrapes, spare);
    spare->name = g_strdup(name);
    spare->heard_ns = now_ns;
    scrapes->has_unsaved_scraper = true;
    return spare;
}

bool scrapes_expect(struct scrapes *scrapes, const char *scraper, int64_t now_ns, GError **error)
{
    LOCK_FOR_SCOPE(&scrapes->lock);
    return scrapes_find_or_add(scrapes, scraper, now_ns, error) != NULL;
}

static struct profile *create_samples(const struct scrapes *scrapes)
{
    struct profile *profile = profile_create();
    profile_add_event(profile, &scrapes->cpu);
    return profile;
}

struct profile *scrapes_take(struct scrapes *scrapes, const char *scraper, const char *service,
                             const char *namespace, int64_t now_ns, GError **error)
{
    LOCK_FOR_SCOPE(&scrapes->lock);
    struct scraper *found = scrapes_find_or_add(scrapes, scraper, now_ns, error);
    if (!found)
        return NULL;
    int place = targets_find(&scrapes->targets, service, namespace);
    int64_t start_ns = place < 0 ? scrapes->last_cut_ns : found->sums[place].start_ns;
    struct profile *profile = place < 0 ? NULL : take_samples(scrapes, &found->sums[place]);
    profile = profile ? profile : create_samples(scrapes);
    /* An answer that covers no time must not start when the next does: Pyroscope would keep only one. */
    bool is_blank = start_ns == scrapes->last_cut_ns;
    profile_add_window(profile, calendar_window(&scrapes->calendar, is_blank ? now_ns : start_ns,
                                                is_blank ? now_ns : scrapes->last_cut_ns));
    return profile;
}

static int count_scrapers(const struct scrapes *scrapes)
{
    int count = 0;
    for (int i = 0; i < MOST_SCRAPERS; i++)
        count += scrapes->scrapers[i].name != NULL;
    return count;
}

void scrapes_note_shortened(struct scrapes *scrapes, const char *service, int64_t samples)
{
    LOCK_FOR_SCOPE(&scrapes->lock);
    if (!scrapes->shortened_samples && samples)
        notice("a scrape of %s was too large for Pyroscope, so its rarest stacks end in [other]; such "
               "samples are counted",
               service);
    scrapes->shortened_samples += samples;
}

void scrapes_append_metrics(struct scrapes *scrapes, GString *out)
{
    LOCK_FOR_SCOPE(&scrapes->lock);
    const struct {
        const char *name, *type, *help;
        int64_t value;
    } families[] = {
        {"hearth_scrapers", "gauge", "Scrapers for which CPU samples are kept.", count_scrapers(scrapes)},
        {"hearth_scrape_dropped_samples_total", "counter", "Samples that a scraper did not fetch in time.",
         scrapes->dropped_samples},
        {"hearth_scrape_shortened_samples_total", "counter",
         "Samples that lost frames or labels so that an answer would fit.", scrapes->shortened_samples},
        {"hearth_scrape_interruptions_total", "counter",
         "1 if the samples that waited when the last agent ended are lost.", scrapes->interruptions},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(families); i++)
        g_string_append_printf(out, "# HELP %s %s\n# TYPE %s %s\n%s %" PRId64 "\n", families[i].name,
                               families[i].help, families[i].name, families[i].type, families[i].name,
                               families[i].value);
}

int64_t scrapes_deadline_ns(struct scrapes *scrapes)
{
    LOCK_FOR_SCOPE(&scrapes->lock);
    if (!count_scrapers(scrapes))
        return INT64_MAX;
    int64_t cut_ns = scrapes->last_cut_ns;
    int64_t past_round_time_ns =
        calendar_window(&scrapes->calendar, cut_ns, cut_ns).start_unix_ns % CUT_PERIOD_NS;
    return cut_ns - past_round_time_ns + CUT_PERIOD_NS + CUT_DELAY_NS;
}

/* No scraper gets those that tell tasks apart, so they need no memory meanwhile. */
static label_set_id copy_labels(struct profile *into, struct copier *copier, const struct profile *from,
                                label_set_id id)
{
    static const char *const dropped[] = {LABEL_PID, LABEL_TID, LABEL_THREAD, NULL};
    size_t count, kept = 0;
    const struct label *own = profile_labels(from, id, &count);
    g_autofree struct label *labels = g_new(struct label, count + 1);
    for (size_t i = 0; i < count; i++) {
        if (!g_strv_contains(dropped, profile_string(from, own[i].key)))
            labels[kept++] =
                (struct label){copier_string(copier, own[i].key), copier_string(copier, own[i].value)};
    }
    return profile_add_labels(into, labels, kept);
}

/* Adds the samples of `event` whose label sets have that place, or with no `places` all of them. */
static void add_samples(const struct scrapes *scrapes, struct sum *sum, const struct profile *from,
                        event_id event, const uint8_t *places, int place)
{
    AUTO(copier) copier = NULL;
    size_t count;
    const struct sample *samples = profile_samples(from, &count);
    for (size_t i = 0; i < count; i++) {
        struct sample sample = samples[i];
        if (sample.event != event || (places && places[sample.labels] != place))
            continue;
        sum->samples = sum->samples ? sum->samples : create_samples(scrapes);
        copier = copier ? copier : copier_create(sum->samples, from);
        copier_drop_named_addresses(copier);
        sample.stack = copier_stack(copier, sample.stack);
        sample.labels = copy_labels(sum->samples, copier, from, sample.labels);
        sample.event = sample.window = 0;
        profile_add_sample(sum->samples, &sample);
    }
}

void scrapes_put_back(struct scrapes *scrapes, struct scraper *scraper, const char *service,
                      const char *namespace, const struct profile *profile)
{
    event_id event;
    if (!profile_find_event(profile, scrapes->cpu.name, &event) ||
        !profile_total(profile, event, MEASURE_COUNT))
        return;
    int64_t start_ns = scrapes_monotonic_ns(scrapes, profile_time_range(profile).start_unix_ns);
    if (!scraper || scrapes->last_cut_ns - start_ns > SCRAPE_PATIENCE_NS) {
        scrapes->dropped_samples =
            add_saturating(scrapes->dropped_samples, profile_total(profile, event, MEASURE_COUNT));
        return;
    }
    int place = targets_find(&scrapes->targets, service, namespace);
    struct sum *sum = &scraper->sums[place < 0 ? TARGET_FOR_OTHERS : place];
    if (!scrapes->cpu.period)
        scrapes->cpu.period = profile_event(profile, event)->period;
    add_samples(scrapes, sum, profile, event, NULL, 0);
    sum->start_ns = MIN(sum->start_ns, start_ns);
}

void scrapes_give_back(struct scrapes *scrapes, const char *scraper, const char *service,
                       const char *namespace, const struct profile *profile, int64_t now_ns)
{
    LOCK_FOR_SCOPE(&scrapes->lock);
    scrapes_put_back(scrapes, scrapes_find_or_add(scrapes, scraper, now_ns, NULL), service, namespace,
                     profile);
}

static void add_slice_for(struct scrapes *scrapes, struct scraper *scraper, const struct profile *slice,
                          event_id event, const uint8_t *places, int64_t cut_ns)
{
    for (int place = 0; place < MOST_TARGETS; place++) {
        const struct scrape_target *target = &scrapes->targets.places[place];
        struct sum *sum = &scraper->sums[place];
        if (cut_ns - sum->start_ns > SCRAPE_PATIENCE_NS)
            drop_samples(scrapes, sum);
        if (sum->serial != target->serial) {
            AUTO(profile) of_former_target = take_samples(scrapes, sum);
            if (of_former_target)
                add_samples(scrapes, &scraper->sums[TARGET_FOR_OTHERS], of_former_target, 0, NULL, 0);
            sum->serial = target->serial;
        }
        if (target->seen_ns == cut_ns || place == TARGET_FOR_OTHERS)
            add_samples(scrapes, sum, slice, event, places, place);
    }
}

/* What has waited longest is least likely to be fetched: its scraper is down, or has dropped the target. */
static bool drop_oldest_if_crowded(struct scrapes *scrapes)
{
    size_t bytes = 0;
    struct sum *oldest = NULL;
    for (struct scraper *scraper = scrapes->scrapers; scraper < scrapes->scrapers + MOST_SCRAPERS;
         scraper++) {
        for (struct sum *sum = scraper->sums; sum < scraper->sums + MOST_TARGETS; sum++) {
            bytes += sum->samples ? profile_memory_bytes(sum->samples) : 0;
            oldest = sum->samples && (!oldest || sum->start_ns < oldest->start_ns) ? sum : oldest;
        }
    }
    if (bytes <= scrapes->most_waiting_bytes)
        return false;
    drop_samples(scrapes, oldest);
    return true;
}

void scrapes_add_slice(struct scrapes *scrapes, const struct profile *slice, int64_t cut_ns)
{
    LOCK_FOR_SCOPE(&scrapes->lock);
    event_id event;
    if (!profile_find_event(slice, scrapes->cpu.name, &event))
        event = profile_event_count(slice);
    else
        scrapes->cpu.period = profile_event(slice, event)->period;
    g_autofree uint8_t *places = targets_update(&scrapes->targets, slice, event, cut_ns);
    for (struct scraper *scraper = scrapes->scrapers; scraper < scrapes->scrapers + MOST_SCRAPERS;
         scraper++) {
        if (scraper->name && cut_ns - scraper->heard_ns > SCRAPE_PATIENCE_NS)
            forget(scrapes, scraper);
        if (scraper->name)
            add_slice_for(scrapes, scraper, slice, event, places, cut_ns);
    }
    scrapes->last_cut_ns = cut_ns;
    while (drop_oldest_if_crowded(scrapes)) {
        if (!scrapes->told_of_memory)
            notice("the samples that wait for scrapers outgrew %zuM, so the oldest are dropped",
                   scrapes->most_waiting_bytes >> 20);
        scrapes->told_of_memory = true;
    }
}
