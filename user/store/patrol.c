/* Finds damage in the parts of the file that storing a window does not read. */
#include "store/private.h"

#include "base/clock.h"

enum {
    /* A gigabyte takes a day of ten-second windows. */
    PAGES_PER_STEP = 32,
};

/* Verifying reads the whole file, and what gave rise to it may stay: a bad page that is free, or a bad row.
 */
#define VERIFICATION_INTERVAL_NS (3600 * NS_PER_S)

void store_suspect_damage(struct store *store)
{
    store->patrol.suspects_damage = true;
}

bool patrol_step(struct store *store, GError **error)
{
    struct patrol *patrol = &store->patrol;
    if (!database_pages_match(store->database, &patrol->next_page, PAGES_PER_STEP))
        patrol->suspects_damage = true;
    if (!patrol->suspects_damage || clock_monotonic_ns() < patrol->next_verification_ns)
        return true;
    patrol->suspects_damage = false;
    g_autoptr(GError) cause = NULL;
    if (database_verify(store->files.directory, &cause) || cause->domain != STORE_DAMAGED) {
        patrol->next_verification_ns = clock_monotonic_ns() + VERIFICATION_INTERVAL_NS;
        return true;
    }
    store->damage = g_strdup(cause->message);
    g_propagate_error(error, g_steal_pointer(&cause));
    return false;
}
