/* fill_store STORE DETAIL RECORDING...: appends each window of the recordings, as an agent would, and rolls
 * up those that are followed by more than the duration DETAIL. */
#include <err.h>

#include "base/units.h"
#include "import/import.h"
#include "profile/views/filter.h"
#include "store/store.h"

static bool append_windows(struct store *store, const char *path, GError **error)
{
    AUTO(profile) recording = import_files((const char *[]){path, NULL}, NULL, error);
    for (window_id id = 0; recording && id < profile_window_count(recording); id++) {
        struct window time = profile_window(recording, id);
        int64_t offset_ns = time.start_unix_ns - profile_time_range(recording).start_unix_ns;
        struct filter filter = {.from_ns = offset_ns, .to_ns = offset_ns + time.duration_ns};
        AUTO(profile) window = filter_apply(&filter, recording, &(struct naming){0});
        if (!store_append(store, window, error))
            return false;
    }
    return recording && store_trim(store, error);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "usage: fill_store STORE DETAIL RECORDING...");
    GError *error = NULL;
    struct store_limits limits = {0};
    AUTO(store)
    store = parse_duration(argv[2], &limits.detail_ns, &error) ? store_open(argv[1], &limits, &error) : NULL;
    for (int i = 3; !error && i < argc; i++)
        append_windows(store, argv[i], &error);
    if (error)
        errx(1, "%s", error->message);
    return 0;
}
