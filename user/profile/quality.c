#include "profile/quality.h"

#include <string.h>

enum trait {
    TRAIT_NAMED,
    TRAIT_UNNAMED,
    TRAIT_BREAK,
    TRAIT_WAKER,
    TRAIT_OTHER_MARKER,
    TRAITS,
};

static enum trait trait_of(const struct profile *profile, const struct frame *frame)
{
    static const char *const breaks[] = {MARKER_INCOMPLETE, MARKER_TRUNCATED, MARKER_LOST, NULL};
    const char *name = profile_string(profile, frame->name);
    if (g_strv_contains(breaks, name))
        return TRAIT_BREAK;
    if ((frame->flags & FRAME_UNNAMED) || strcmp(name, NAME_UNKNOWN) == 0)
        return TRAIT_UNNAMED;
    if (frame->kind != FRAME_MARKER)
        return TRAIT_NAMED;
    return strcmp(name, MARKER_WAKER) == 0 ? TRAIT_WAKER : TRAIT_OTHER_MARKER;
}

/* The weight of each stack in the selection. */
static double *weigh_stacks(const struct profile *profile, const struct selection *selection)
{
    double *weights = g_new0(double, profile_stack_count(profile));
    size_t count;
    const struct sample *samples = profile_samples(profile, &count);
    for (size_t i = 0; i < count; i++) {
        for (size_t part = 0; part < selection->part_count; part++) {
            if (samples[i].event == selection->parts[part].event)
                weights[samples[i].stack] += (double)samples[i].values[selection->event.default_measure];
        }
    }
    return weights;
}

struct quality quality_of(const struct profile *profile, const struct selection *selection)
{
    g_autofree uint8_t *traits = g_malloc(profile_frame_count(profile) + 1);
    for (frame_id id = 0; id < profile_frame_count(profile); id++)
        traits[id] = trait_of(profile, profile_frame(profile, id));
    g_autofree double *weights = weigh_stacks(profile, selection);
    double stacks = 0, whole = 0, code = 0, named = 0;
    for (stack_id id = 0; id < profile_stack_count(profile); id++) {
        if (weights[id] <= 0)
            continue;
        size_t depth, counts[TRAITS] = {0};
        const frame_id *frames = profile_stack(profile, id, &depth);
        for (size_t i = 0; i < depth && !counts[TRAIT_WAKER]; i++)
            counts[traits[frames[i]]]++;
        stacks += weights[id];
        whole += counts[TRAIT_BREAK] ? 0 : weights[id];
        code += weights[id] * (double)(counts[TRAIT_NAMED] + counts[TRAIT_UNNAMED]);
        named += weights[id] * (double)counts[TRAIT_NAMED];
    }
    struct quality quality = {0, stacks > 0 ? whole / stacks : 1, code > 0 ? named / code : 1};
    for (enum loss_cause cause = 0; cause < LOSS_CAUSES; cause++)
        quality.lost = add_saturating(quality.lost, selection->event.lost[cause]);
    return quality;
}
