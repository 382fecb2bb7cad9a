/* disk: block I/O as it is submitted, and its time when it completes. */
#include "capture/kernel/device.h"
#include "capture/kernel/skeleton.h"
#include "capture/load/event_source.h"

#define DISK EVENT_BIT(EVENT_DISK)

static const struct source_program programs[] = {
    {"drop_bio_if_done", .events = DISK},
    {"on_request_complete", DISK, .traits = PROGRAM_STAYS},
    {"on_bio_complete", DISK, .traits = PROGRAM_STAYS},
    {"on_bio_remap", .events = DISK},
    {"on_bio_queue", DISK, PROGRAM_WALKS | PROGRAM_SKIPS_LOSE, .essential = "block_bio_queue"},
    {0},
};

/* An I/O's time is known only after its stack was chosen, so more are taken than of other events. */
static const struct source_budget budgets[] = {
    {BUDGET_DISK, DISK, .of_agent = {.per_second = 200, .burst = 8000}}, {0}};

/* Its count and bytes were added when it was submitted. */
static void give_up(struct tally *tally, int64_t now_ns)
{
    uint64_t time_ns = (uint64_t)MAX(now_ns - (int64_t)tally->started_ns, 0);
    tally->value = (struct count_value){.time_ns = time_ns, .first_ns = tally->value.first_ns};
}

static const struct source_under_way under_way = {EVENT_DISK, "disk_in_flight", .give_up = give_up,
                                                  .before_end = "drop_bio_if_done"};

static bool configure(const struct source_setup *setup, GError **error G_GNUC_UNUSED)
{
    bpf_map__set_max_entries(setup->skeleton->maps.disk_in_flight, setup->limits->disk_in_flight);
    return true;
}

static const char *last_frame(const struct count_key *key)
{
    static const char *const operations[] = {"[read]", "[write]", "[flush]", "[discard]", "[other]"};
    return operations[MIN((uint8_t)key->detail, DISK_OTHER)];
}

static char *device_name(dev_t device)
{
    g_autofree char *number = g_strdup_printf("%u:%u", major(device), minor(device));
    g_autofree char *link = g_strconcat("/sys/dev/block/", number, NULL);
    g_autofree char *target = g_file_read_link(link, NULL);
    return target ? g_path_get_basename(target) : g_steal_pointer(&number);
}

static label_set_id label(struct profile *profile, label_set_id set, const struct count_key *key,
                          struct stack_table *stack_table G_GNUC_UNUSED)
{
    g_autofree char *device = device_name(device_from_kernel((uint32_t)(key->detail >> DISK_DEVICE_SHIFT)));
    return profile_with_label(profile, set, "device", device);
}

const struct event_source disk_source = {
    .programs = programs,
    .budgets = budgets,
    .under_way = &under_way,
    .configure = configure,
    .last_frame = last_frame,
    .label = label,
};
