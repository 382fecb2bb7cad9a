#include "capture/rings/inbox.h"

#include <bpf/libbpf.h>
#include <linux/netlink.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/thread.h"

enum {
    /* After each reading, so that a steady trickle of records does not keep the thread spinning. */
    PAUSE_US = 1000,
    READER_NICENESS = -15,
    KERNEL_UEVENT_GROUP = 1,
    BYTES_PER_ITEM = 32, /* its place in the batch, and malloc's own */
};

struct inbox {
    GThread *thread;
    int poll_fd;
    int close_fd;
    int uevent_fd; /* tells of CPUs coming online; -1 where the kernel's events cannot be had */
    size_t queue_limit_bytes;
    size_t ring_bytes;
    int poll_interval_ms;

    GMutex lock; /* of all below */
    GCond arrived;
    struct ring_buffer *rings;
    GPtrArray *sidebands;
    struct batch batch;
    GPtrArray *early_changes; /* read, but perhaps ahead of others that have not been */
    size_t queued_bytes;
    struct memory_pool *pool;
    size_t charged_bytes;
    bool nudged;
    bool closed;
};

static struct batch batch_create(void)
{
    return (struct batch){g_ptr_array_new_with_free_func(g_free), g_ptr_array_new_with_free_func(g_free),
                          false};
}

void batch_clear(struct batch *batch)
{
    g_clear_pointer(&batch->changes, g_ptr_array_unref);
    g_clear_pointer(&batch->records, g_ptr_array_unref);
}

static bool batch_is_empty(const struct batch *batch)
{
    return !batch->changes->len && !batch->records->len && !batch->cpus_changed;
}

static int keep_record(void *data, void *bytes, size_t size)
{
    struct inbox *inbox = data;
    if (size < sizeof(struct record_header))
        return 0;
    struct record *record = g_malloc(offsetof(struct record, header) + size);
    record->size = size - sizeof(record->header);
    memcpy((char *)record + offsetof(struct record, header), bytes, size);
    g_ptr_array_add(inbox->batch.records, record);
    inbox->queued_bytes += size + BYTES_PER_ITEM;
    /* A producer that keeps pace would otherwise never let the reading end. */
    return inbox->queued_bytes > inbox->queue_limit_bytes + inbox->ring_bytes ? -ENOBUFS : 0;
}

static int64_t change_time_ns(const void *change)
{
    return ((const struct change *)change)->report.time_ns;
}

static int compare_changes(const void *first, const void *second)
{
    int64_t a = change_time_ns(*(void *const *)first), b = change_time_ns(*(void *const *)second);
    return (a > b) - (a < b);
}

static void read_sidebands(struct inbox *inbox)
{
    for (guint i = 0; i < inbox->sidebands->len; i++)
        sideband_read(inbox->sidebands->pdata[i], inbox->early_changes);
    g_ptr_array_sort(inbox->early_changes, compare_changes);
}

/* A process may have moved between CPUs while their buffers were read in turn. A second round finds whatever
 * came before the latest report of the first; what it finds after that is held for the next time. */
static void collect_changes(struct inbox *inbox)
{
    GPtrArray *early = inbox->early_changes;
    read_sidebands(inbox);
    if (!early->len)
        return;
    int64_t complete_ns = change_time_ns(early->pdata[early->len - 1]);
    read_sidebands(inbox);
    guint ready = 0;
    for (; ready < early->len && change_time_ns(early->pdata[ready]) <= complete_ns; ready++) {
        struct change *change = g_steal_pointer(&early->pdata[ready]);
        inbox->queued_bytes += sizeof(*change) + strlen(change->text) + BYTES_PER_ITEM;
        g_ptr_array_add(inbox->batch.changes, change);
    }
    g_ptr_array_remove_range(early, 0, ready);
}

static void collect(struct inbox *inbox)
{
    ring_buffer__consume(inbox->rings);
    collect_changes(inbox);
    memory_pool_recharge(inbox->pool, &inbox->charged_bytes, inbox->queued_bytes);
}

static void read_uevents(struct inbox *inbox)
{
    char text[256] = "";
    while (recv(inbox->uevent_fd, text, sizeof(text) - 1, MSG_DONTWAIT) > 0)
        inbox->batch.cpus_changed |= g_str_has_prefix(text, "online@/devices/system/cpu/");
}

static void *read_until_closed(void *data)
{
    struct inbox *inbox = data;
    /* On Linux this concerns the one thread. Without the privilege, a full ring is still counted. */
    setpriority(PRIO_PROCESS, 0, READER_NICENESS);
    for (bool closed = false; !closed;) {
        struct epoll_event ready[8];
        int count = epoll_wait(inbox->poll_fd, ready, G_N_ELEMENTS(ready), inbox->poll_interval_ms);
        g_mutex_lock(&inbox->lock);
        for (int i = 0; i < count; i++) {
            if (ready[i].data.fd == inbox->uevent_fd)
                read_uevents(inbox);
        }
        if (inbox->queued_bytes < inbox->queue_limit_bytes)
            collect(inbox);
        if (!batch_is_empty(&inbox->batch))
            g_cond_signal(&inbox->arrived);
        closed = inbox->closed;
        g_mutex_unlock(&inbox->lock);
        if (count > 0)
            g_usleep(PAUSE_US);
    }
    return NULL;
}

static bool watch(const struct inbox *inbox, int fd, uint32_t flags)
{
    return epoll_ctl(inbox->poll_fd, EPOLL_CTL_ADD, fd,
                     &(struct epoll_event){.events = EPOLLIN | flags, .data.fd = fd}) == 0;
}

static void watch_uevents(struct inbox *inbox)
{
    struct sockaddr_nl kernel = {.nl_family = AF_NETLINK, .nl_groups = KERNEL_UEVENT_GROUP};
    inbox->uevent_fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_KOBJECT_UEVENT);
    if (inbox->uevent_fd >= 0 && (bind(inbox->uevent_fd, (struct sockaddr *)&kernel, sizeof(kernel)) != 0 ||
                                  !watch(inbox, inbox->uevent_fd, 0)))
        fd_close(&inbox->uevent_fd);
}

struct inbox *inbox_create(int records_fd, int raw_stacks_fd, const struct limits *limits, GError **error)
{
    struct inbox *inbox = g_new0(struct inbox, 1);
    g_mutex_init(&inbox->lock);
    g_cond_init(&inbox->arrived);
    inbox->queue_limit_bytes = limits->queue_bytes;
    inbox->pool = &limits->memory->pools[MEMORY_INBOX];
    inbox->ring_bytes = (size_t)limits->record_ring_bytes + limits->raw_ring_bytes;
    inbox->poll_interval_ms = limits->poll_interval_ms;
    inbox->sidebands = g_ptr_array_new();
    inbox->early_changes = g_ptr_array_new_with_free_func(g_free);
    inbox->batch = batch_create();
    inbox->poll_fd = epoll_create1(EPOLL_CLOEXEC);
    inbox->close_fd = eventfd(0, EFD_CLOEXEC);
    watch_uevents(inbox);
    /* Raw stacks are read second, so that none that a record refers to is left behind. */
    inbox->rings = ring_buffer__new(records_fd, keep_record, inbox, NULL);
    if (!inbox->rings || ring_buffer__add(inbox->rings, raw_stacks_fd, keep_record, inbox) != 0 ||
        !watch(inbox, records_fd, EPOLLET) || !watch(inbox, raw_stacks_fd, EPOLLET) ||
        !watch(inbox, inbox->close_fd, 0)) {
        error_set_errno(error, "cannot read the BPF programs' rings");
        inbox_destroy(inbox);
        return NULL;
    }
    inbox->thread = thread_start_without_signals("hearth-reader", read_until_closed, inbox);
    return inbox;
}

void inbox_nudge(struct inbox *inbox)
{
    LOCK_FOR_SCOPE(&inbox->lock);
    inbox->nudged = true;
    g_cond_signal(&inbox->arrived);
}

void inbox_close(struct inbox *inbox)
{
    LOCK_FOR_SCOPE(&inbox->lock);
    inbox->closed = true;
    eventfd_write(inbox->close_fd, 1);
    g_cond_broadcast(&inbox->arrived);
}

void inbox_destroy(struct inbox *inbox)
{
    if (!inbox)
        return;
    inbox_close(inbox);
    if (inbox->thread)
        g_thread_join(inbox->thread);
    ring_buffer__free(inbox->rings);
    fd_close(&inbox->poll_fd);
    fd_close(&inbox->close_fd);
    fd_close(&inbox->uevent_fd);
    batch_clear(&inbox->batch);
    g_ptr_array_unref(inbox->early_changes);
    g_ptr_array_unref(inbox->sidebands);
    g_cond_clear(&inbox->arrived);
    g_mutex_clear(&inbox->lock);
    g_free(inbox);
}

void inbox_add_sideband(struct inbox *inbox, struct sideband *sideband)
{
    LOCK_FOR_SCOPE(&inbox->lock);
    g_ptr_array_add(inbox->sidebands, sideband);
    watch(inbox, sideband_fd(sideband), EPOLLET);
}

void inbox_remove_sideband(struct inbox *inbox, struct sideband *sideband)
{
    LOCK_FOR_SCOPE(&inbox->lock);
    sideband_read(sideband, inbox->early_changes);
    epoll_ctl(inbox->poll_fd, EPOLL_CTL_DEL, sideband_fd(sideband), NULL);
    g_ptr_array_remove_fast(inbox->sidebands, sideband);
}

bool inbox_wait(struct inbox *inbox, int64_t deadline_ns)
{
    LOCK_FOR_SCOPE(&inbox->lock);
    while (!inbox->closed && !inbox->nudged && batch_is_empty(&inbox->batch)) {
        if (!g_cond_wait_until(&inbox->arrived, &inbox->lock, deadline_ns / NS_PER_US + 1))
            break;
    }
    inbox->nudged = false;
    return !inbox->closed;
}

struct batch inbox_take(struct inbox *inbox, bool flush)
{
    LOCK_FOR_SCOPE(&inbox->lock);
    if (flush) {
        inbox->queued_bytes = 0;
        collect(inbox);
    }
    struct batch taken = inbox->batch;
    inbox->batch = batch_create();
    inbox->queued_bytes = 0;
    return taken;
}
