/* What Kubernetes' API server may answer to a list or a watch of pods. */
#include "fuzz.h"

#include <stdlib.h>

#include "kubernetes/pod_feed.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(pod_table) table = pod_table_create((const char *[]){"app", NULL}, 0);
    for (enum feed_kind kind = FEED_LIST; kind <= FEED_WATCH; kind++) {
        AUTO(pod_feed) feed = pod_feed_create(table, kind);
        bool is_whole = pod_feed_read(feed, (const char *)data, size, NULL) && pod_feed_finish(feed, NULL);
        if (is_whole && kind == FEED_LIST && !pod_feed_version(feed))
            abort();
    }
    AUTO(profile) profile = profile_create();
    g_autoptr(GArray) labels = g_array_new(FALSE, FALSE, sizeof(struct label));
    pod_table_label(table, &(struct placement){"/podu/c", NULL, "c", .pod_uid = "u"}, profile, labels, 0);
    return 0;
}
