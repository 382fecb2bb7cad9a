#include "profile/analysis/quality.h"

#include <string.h>

enum trait {
    TRAIT_NAMED,
    TRAIT_UNNAMED,
    TRAIT_INCOMPLETE,
    TRAIT_TRUNCATED,
    TRAIT_LOST,
    TRAIT_WAKER,
    TRAIT_RUNNING,
    TRAIT_OTHER_MARKER,
    TRAITS,
};

static enum trait trait_of(const struct profile *profile, const struct frame *frame)
{
    const char *name = profile_string(profile, frame->name);
    if (strcmp(name, MARKER_INCOMPLETE) == 0 ||
        (frame->kind == FRAME_MARKER && g_str_has_suffix(name, MARKER_MISSING_SUFFIX)))
        return TRAIT_INCOMPLETE;
    if (strcmp(name, MARKER_TRUNCATED) == 0)
        return TRAIT_TRUNCATED;
    if (strcmp(name, MARKER_LOST) == 0 || strcmp(name, MARKER_NOT_SAMPLED) == 0)
        return TRAIT_LOST;
    if ((frame->flags & FRAME_UNNAMED) || strcmp(name, NAME_UNKNOWN) == 0)
        return TRAIT_UNNAMED;
    if (frame->kind != FRAME_MARKER)
        return TRAIT_NAMED;
    if (strcmp(name, MARKER_RUNNING) == 0)
        return TRAIT_RUNNING;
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
    double stacks = 0, whole = 0, incomplete = 0, truncated = 0, code = 0, named = 0;
    for (stack_id id = 0; id < profile_stack_count(profile); id++) {
        if (weights[id] <= 0)
            continue;
        size_t depth, counts[TRAITS] = {0};
        const frame_id *frames = profile_stack(profile, id, &depth);
        for (size_t i = 0; i < depth && !counts[TRAIT_WAKER]; i++)
            counts[traits[frames[i]]]++;
        /* It has no stack to be judged. */
        if (counts[TRAIT_RUNNING] && !counts[TRAIT_LOST])
            continue;
        stacks += weights[id];
        if (counts[TRAIT_INCOMPLETE])
            incomplete += weights[id];
        else if (counts[TRAIT_TRUNCATED])
            truncated += weights[id];
        else if (!counts[TRAIT_LOST])
            whole += weights[id];
        code += weights[id] * (double)(counts[TRAIT_NAMED] + counts[TRAIT_UNNAMED]);
        named += weights[id] * (double)counts[TRAIT_NAMED];
    }
    struct quality quality = {.whole_stacks = stacks > 0 ? whole / stacks : 1,
                              .incomplete_stacks = stacks > 0 ? incomplete / stacks : 0,
                              .truncated_stacks = stacks > 0 ? truncated / stacks : 0,
                              .named_frames = code > 0 ? named / code : 1};
    for (enum loss_cause cause = 0; cause < LOSS_CAUSES; cause++)
        quality.lost = add_saturating(quality.lost, selection->event.lost[cause]);
    return quality;
}

const struct frame *quality_culprit(const struct profile *profile, event_id event, bool unnamed)
{
    /* By module. Of the frames that have none, those that could not be read come last. */
    size_t unmapped = profile_string_count(profile);
    g_autofree double *weights = g_new0(double, unmapped + 1);
    enum measure measure = profile_event(profile, event)->default_measure;
    const struct frame *worst = NULL;
    double most = 0;
    size_t count, depth;
    const struct sample *samples = profile_samples(profile, &count);
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        const frame_id *frames = profile_stack(profile, sample->stack, &depth);
        for (size_t i = 0; sample->event == event && i < (unnamed ? depth : MIN(depth, 2)); i++) {
            const struct frame *frame = profile_frame(profile, frames[i]);
            if (unnamed ? !(frame->flags & FRAME_UNNAMED)
                        : i == 0 || strcmp(profile_string(profile, profile_frame(profile, frames[0])->name),
                                           MARKER_INCOMPLETE) != 0)
                continue;
            double *weight =
                &weights[!frame->module && frame->flags & FRAME_UNREAD ? unmapped : frame->module];
            *weight += (double)sample->values[measure];
            worst = *weight > most ? frame : worst;
            most = MAX(most, *weight);
        }
    }
    return worst && (worst->module || worst->flags & FRAME_UNREAD) ? worst : NULL;
}
