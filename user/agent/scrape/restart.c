#include "agent/scrape/restart.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "agent/scrape/private.h"
#include "base/lock.h"
#include "base/notice.h"
#include "export/pprof.h"
#include "import/import.h"

/* The file is a GVariant, with times in Unix nanoseconds. A scraper's name need not be UTF-8. */
#define TARGET_TYPE "(ssdx)"                              /* service, namespace, cost, last sample */
#define SUM_TYPE "(ssay)"                                 /* service, namespace, a recording */
#define SCRAPER_TYPE "(ayxa" SUM_TYPE ")"                 /* name, last request */
#define FILE_TYPE "(uba" TARGET_TYPE "a" SCRAPER_TYPE ")" /* FILE_MARK, whether the agent had stopped */
#define FILE_MARK 0x31534348
#define LARGEST_FILE_BYTES (2 * MOST_WAITING_BYTES)

static GVariant *pack_sums(struct scrapes *scrapes, const struct scraper *scraper, bool has_stopped)
{
    GVariantBuilder sums = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("a" SUM_TYPE));
    for (int place = 0; has_stopped && place < MOST_TARGETS; place++) {
        const struct sum *sum = &scraper->sums[place];
        const struct scrape_target *target = &scrapes->targets.places[place];
        if (!sum->samples)
            continue;
        profile_add_window(sum->samples,
                           calendar_window(&scrapes->calendar, sum->start_ns, scrapes->last_cut_ns));
        g_autoptr(GBytes) encoded = pprof_encode(sum->samples, NULL);
        g_variant_builder_add(&sums, "(ss@ay)", target->service, target->namespace,
                              g_variant_new_from_bytes(G_VARIANT_TYPE_BYTESTRING, encoded, TRUE));
    }
    return g_variant_builder_end(&sums);
}

static GVariant *pack_targets(struct scrapes *scrapes, bool has_stopped)
{
    GVariantBuilder targets = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("a" TARGET_TYPE));
    for (int place = TARGET_FOR_OTHERS + 1; has_stopped && place < MOST_TARGETS; place++) {
        const struct scrape_target *target = &scrapes->targets.places[place];
        if (target->service)
            g_variant_builder_add(&targets, TARGET_TYPE, target->service, target->namespace, target->cost_ns,
                                  target->seen_ns + scrapes_offset_ns(scrapes));
    }
    return g_variant_builder_end(&targets);
}

/* NULL if there is no scraper. */
static GVariant *pack(struct scrapes *scrapes, bool has_stopped)
{
    LOCK_FOR_SCOPE(&scrapes->lock);
    scrapes->has_unsaved_scraper = false;
    g_auto(GVariantBuilder) scrapers = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("a" SCRAPER_TYPE));
    bool has_any = false;
    for (const struct scraper *each = scrapes->scrapers; each < scrapes->scrapers + MOST_SCRAPERS; each++) {
        if (!each->name)
            continue;
        has_any = true;
        g_variant_builder_add(&scrapers, "(^ayx*)", each->name, each->heard_ns + scrapes_offset_ns(scrapes),
                              pack_sums(scrapes, each, has_stopped));
    }
    if (!has_any)
        return NULL;
    return g_variant_ref_sink(g_variant_new("(ub**)", FILE_MARK, has_stopped,
                                            pack_targets(scrapes, has_stopped),
                                            g_variant_builder_end(&scrapers)));
}

static void write_file(struct scrapes *scrapes, bool has_stopped)
{
    if (!scrapes->path)
        return;
    LOCK_FOR_SCOPE(&scrapes->file_lock);
    g_autoptr(GVariant) packed = pack(scrapes, has_stopped);
    g_autoptr(GError) error = NULL;
    if (!packed)
        unlink(scrapes->path);
    else if (!g_file_set_contents_full(scrapes->path, g_variant_get_data(packed),
                                       (gssize)g_variant_get_size(packed), G_FILE_SET_CONTENTS_CONSISTENT,
                                       0600, &error))
        notice("%s: %s",
               has_stopped ? "the samples that wait for scrapers are lost" : "cannot note the scrapers",
               error->message);
}

void scrapes_save(struct scrapes *scrapes)
{
    write_file(scrapes, true);
}

void scrapes_save_new_scrapers(struct scrapes *scrapes)
{
    g_mutex_lock(&scrapes->lock);
    bool is_due = scrapes->has_unsaved_scraper;
    g_mutex_unlock(&scrapes->lock);
    if (is_due)
        write_file(scrapes, false);
}

/* Removes the file too, or else its samples might be given out again. */
static GVariant *take_file(const char *path, GError **error)
{
    AUTO_FD fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || unlink(path) != 0) {
        if (errno != ENOENT)
            error_set_errno(error, "cannot take over %s", path);
        return NULL;
    }
    bool is_own =
        S_ISREG(status.st_mode) && status.st_uid == geteuid() && (size_t)status.st_size <= LARGEST_FILE_BYTES;
    size_t size = is_own ? (size_t)status.st_size : 0;
    void *data = g_malloc(size + 1);
    bool is_read = read(fd, data, size) == (ssize_t)size;
    g_autoptr(GBytes) bytes = g_bytes_new_take(data, is_read ? size : 0);
    g_autoptr(GVariant) packed =
        g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE(FILE_TYPE), bytes, FALSE));
    guint32 mark = 0;
    if (g_variant_is_normal_form(packed))
        g_variant_get_child(packed, 0, "u", &mark);
    if (mark == FILE_MARK)
        return g_steal_pointer(&packed);
    error_set(error, HEARTH_ERROR_FAILED, "%s is damaged, or not this agent's", path);
    return NULL;
}

static bool unpack_sum(struct scrapes *scrapes, struct scraper *scraper, GVariant *sum, GError **error)
{
    const char *service, *namespace;
    g_autoptr(GVariant) encoded = NULL;
    g_variant_get(sum, "(&s&s@ay)", &service, &namespace, &encoded);
    AUTO(source)
    source = source_over(scrapes->path, g_variant_get_data(encoded), g_variant_get_size(encoded));
    AUTO(profile) profile = import_source(source, NULL, error);
    if (profile)
        scrapes_put_back(scrapes, scraper, service, namespace, profile);
    return profile != NULL;
}

static bool unpack_scraper(struct scrapes *scrapes, GVariant *packed, bool has_stopped, GError **error)
{
    const char *name;
    gint64 heard_unix_ns;
    g_autoptr(GVariant) sums = NULL;
    g_variant_get(packed, "(^&ayx*)", &name, &heard_unix_ns, &sums);
    /* A running agent notes only the first request. */
    int64_t heard_ns = has_stopped ? scrapes_monotonic_ns(scrapes, heard_unix_ns) : scrapes->last_cut_ns;
    struct scraper *scraper = scrapes_find_or_add(scrapes, name, heard_ns, NULL);
    for (size_t i = 0; i < g_variant_n_children(sums); i++) {
        g_autoptr(GVariant) sum = g_variant_get_child_value(sums, i);
        if (!unpack_sum(scrapes, scraper, sum, error))
            return false;
    }
    return true;
}

static bool unpack(struct scrapes *scrapes, GVariant *packed, GError **error)
{
    LOCK_FOR_SCOPE(&scrapes->lock);
    gboolean has_stopped;
    g_autoptr(GVariant) targets = NULL;
    g_autoptr(GVariant) scrapers = NULL;
    g_variant_get(packed, "(ub**)", NULL, &has_stopped, &targets, &scrapers);
    for (size_t i = 0; i < MIN(g_variant_n_children(targets), MOST_TARGETS); i++) {
        struct scrape_target target;
        g_variant_get_child(targets, i, "(&s&sdx)", &target.service, &target.namespace, &target.cost_ns,
                            &target.seen_ns);
        target.seen_ns = scrapes_monotonic_ns(scrapes, target.seen_ns);
        targets_restore(&scrapes->targets, &target, scrapes->last_cut_ns);
    }
    for (size_t i = 0; i < MIN(g_variant_n_children(scrapers), MOST_SCRAPERS); i++) {
        g_autoptr(GVariant) scraper = g_variant_get_child_value(scrapers, i);
        if (!unpack_scraper(scrapes, scraper, has_stopped, error))
            return false;
    }
    return has_stopped || fail(error, "the last agent ended without saving them");
}

void scrapes_restore(struct scrapes *scrapes, const char *directory)
{
    scrapes->path = g_build_filename(directory, SCRAPES_FILE, NULL);
    g_autoptr(GError) error = NULL;
    g_autoptr(GVariant) packed = take_file(scrapes->path, &error);
    if (packed)
        unpack(scrapes, packed, &error);
    if (error) {
        notice("samples that waited for scrapers are lost: %s", error->message);
        scrapes->interruptions++;
    }
    scrapes_save_new_scrapers(scrapes);
}
