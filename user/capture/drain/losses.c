#include "capture/drain/losses.h"

#include "base/notice.h"
#include "capture/kernel/skeleton.h"

static const enum stack_id causes[LOST_PLACES] = {
    [LOST_NO_SCRATCH] = STACK_LOST_MAP_BUSY,
    [LOST_NO_ROOM] = STACK_LOST_MAP_FULL,
    [LOST_SKIPPED] = STACK_LOST_RECURSION,
};

static void add_lost(struct profile_builder *builder, enum event_code event, enum stack_id cause,
                     struct count_value value)
{
    profile_builder_add(builder,
                        &(struct tally){.key = {.event = event, .user_stack = cause}, .value = value});
}

/* The kernel counts a program's skipped runs for the whole machine, whatever task they would have met. */
static void report_skipped_runs(struct losses *losses, struct profile_builder *builder, enum event_code event)
{
    uint64_t sure = programs_skipped_runs(losses->programs, event, PROGRAM_SKIPS_LOSE);
    uint64_t skipped = sure + programs_skipped_runs(losses->programs, event, PROGRAM_SKIPS_MAY_LOSE);
    uint64_t before = losses->reported_skipped_runs[event];
    if (skipped <= before)
        return;
    losses->reported_skipped_runs[event] = skipped;
    if (skipped == sure && programs_skeleton(losses->programs)->rodata->settings.scope == SCOPE_MACHINE)
        add_lost(builder, event, STACK_LOST_RECURSION, (struct count_value){.count = skipped - before});
    else if (!before)
        notice("the kernel has skipped the program that counts %s, for tasks that it does not name; if they "
               "were the target's, that total is too low",
               programs_event_name(losses->programs, event));
}

void losses_report(struct losses *losses, struct profile_builder *builder)
{
    const struct capture_bpf *skeleton = programs_skeleton(losses->programs);
    const struct gauges now = skeleton->bss->gauges, *before = &losses->reported;
    for (enum event_code event = 0; event < EVENT_CODES; event++) {
        if (!(skeleton->rodata->settings.events & EVENT_BIT(event)))
            continue;
        for (enum lost_place place = 0; place < LOST_PLACES; place++) {
            const struct count_value *to = &now.lost[event][place], *from = &before->lost[event][place];
            add_lost(builder, event, causes[place],
                     (struct count_value){.count = to->count - from->count,
                                          .time_ns = to->time_ns - from->time_ns,
                                          .bytes = to->bytes - from->bytes});
            profile_builder_add_unmeasured(builder, event, causes[place],
                                           now.unmeasured[event][place] - before->unmeasured[event][place]);
        }
        report_skipped_runs(losses, builder, event);
    }
    profile_builder_add_unsent_waits(builder, now.unsent_waits - before->unsent_waits);
    timeline_builder_add_losses(profile_builder_timeline(builder),
                                now.merged_long_turns - before->merged_long_turns,
                                now.unsent_ticks - before->unsent_ticks);
    if (now.untracked_processes && !before->untracked_processes)
        notice("the target has more processes than can be followed, so some go unprofiled; use --cgroup");
    losses->reported = now;
}

void losses_confirm(struct losses *losses, struct tally *tally)
{
    enum event_code event = tally->key.event;
    if (tally->key.user_stack != STACK_LOST_RECURSION || event >= EVENT_CODES ||
        !event_source_of(event)->count_runs)
        return;
    /* In this order, so that what happens in between can hide no loss. */
    uint64_t runs = event_source_of(event)->count_runs(programs_skeleton(losses->programs));
    uint64_t occurrences = cpus_count_occurrences(losses->cpus, event);
    uint64_t skipped = occurrences > runs ? occurrences - runs : 0;
    uint64_t *confirmed = &losses->confirmed_occurrences[event];
    if (*confirmed + tally->value.count > skipped)
        tally->value.count = 0;
    *confirmed += tally->value.count;
}
