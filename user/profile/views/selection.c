#include "profile/views/selection.h"

#include <string.h>

#include "profile/model/calls.h"

/* "[send]" for tcp-send. */
static const char *last_frame_of(const char *part)
{
    if (!event_has_trait(part, EVENT_MARKS_ITS_PART))
        return NULL;
    g_autofree char *frame = g_strdup_printf("[%s]", strrchr(part, '-') + 1);
    return g_intern_string(frame);
}

static bool select_event(const struct profile *profile, const char *name, struct selection *selection)
{
    event_id id;
    if (!profile_find_event(profile, name, &id))
        return false;
    const struct event *event = profile_event(profile, id);
    *selection = (struct selection){*event, event_title(event->name), 1, {{.event = id}}};
    return true;
}

/* Parts that a last frame tells apart may be missing. Without any other part the sum would mislead. */
static bool select_parts(const struct profile *profile, const struct event_kind *kind,
                         struct selection *selection)
{
    *selection = (struct selection){.event = kind->event, .title = kind->title};
    for (const char *const *name = kind->parts; *name; name++) {
        struct selection_part part = {.last_frame = last_frame_of(*name),
                                      .is_divisor = event_has_trait(*name, EVENT_IS_DIVISOR)};
        if (!profile_find_event(profile, *name, &part.event) ||
            !(profile_event(profile, part.event)->measures & MEASURE_BIT(kind->event.default_measure))) {
            if (part.last_frame)
                continue;
            return false;
        }
        event_add_shortfalls(&selection->event, profile_event(profile, part.event));
        selection->parts[selection->part_count++] = part;
    }
    return selection->part_count > 0;
}

static bool can_be_chosen(const char *name)
{
    return strcmp(name, EVENT_LONGEST_WAITS) != 0 && strcmp(name, EVENT_CALL_FIGURES) != 0;
}

/* The events that can be chosen and have a sample of some weight, cpu first. The names are the profile's. */
static GPtrArray *events_with_samples(const struct profile *profile)
{
    g_autofree bool *has_samples = g_new0(bool, profile_event_count(profile));
    size_t count;
    const struct sample *samples = profile_samples(profile, &count);
    for (size_t i = 0; i < count; i++) {
        for (enum measure measure = 0; measure < MEASURE_KINDS; measure++)
            has_samples[samples[i].event] |= samples[i].values[measure] != 0;
    }
    GPtrArray *names = g_ptr_array_new();
    for (event_id id = 0; id < profile_event_count(profile); id++) {
        const char *name = profile_event(profile, id)->name;
        if (has_samples[id] && can_be_chosen(name))
            g_ptr_array_insert(names, strcmp(name, "cpu") == 0 ? 0 : -1, (void *)name);
    }
    return names;
}

char **selection_names(const struct profile *profile)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    for (event_id id = 0; id < profile_event_count(profile); id++) {
        const char *name = profile_event(profile, id)->name;
        if (can_be_chosen(name))
            g_strv_builder_add(names, name);
    }
    size_t count;
    const struct event_kind *kinds = event_kinds(&count);
    for (size_t i = 0; i < count; i++) {
        struct selection selection;
        if (!select_event(profile, kinds[i].event.name, &selection) &&
            select_parts(profile, &kinds[i], &selection) && selection.part_count > 1)
            g_strv_builder_add(names, kinds[i].event.name);
    }
    return g_strv_builder_end(names);
}

bool selection_find(const struct profile *profile, const char *name, struct selection *selection,
                    GError **error)
{
    g_auto(GStrv) names = selection_names(profile);
    if (!name && !names[0]) {
        *selection =
            (struct selection){.event = event_describe("cpu"), .title = event_kind_find("cpu")->title};
        return true;
    }
    if (!name) {
        g_autoptr(GPtrArray) sampled = events_with_samples(profile);
        return select_event(profile, sampled->len ? sampled->pdata[0] : "cpu", selection) ||
               select_event(profile, names[0], selection);
    }
    const struct event_kind *kind = event_kind_find(name);
    if (select_event(profile, name, selection) || (kind && select_parts(profile, kind, selection)))
        return true;
    g_autofree char *present = names[0] ? g_strjoinv(", ", names) : g_strdup("no events");
    if (!kind || !kind->parts[0])
        return fail(error, "the profile has no event '%s'; it has %s", name, present);
    g_autofree char *parts = g_strjoinv(", ", (char **)kind->parts);
    return fail(error, "the event '%s' is made of %s, but the profile has %s", name, parts, present);
}

const char *selection_shared_default(const struct profile *before, const struct profile *after,
                                     GError **error)
{
    g_auto(GStrv) old_names = selection_names(before), new_names = selection_names(after);
    struct selection usual, found;
    g_autoptr(GPtrArray) old_sampled = events_with_samples(before), new_sampled = events_with_samples(after);
    for (guint i = 0; i < new_sampled->len; i++) {
        if (g_ptr_array_find_with_equal_func(old_sampled, new_sampled->pdata[i], g_str_equal, NULL))
            return new_sampled->pdata[i];
    }
    g_ptr_array_extend(new_sampled, old_sampled, NULL, NULL);
    for (guint i = 0; i < new_sampled->len; i++) {
        if (selection_find(before, new_sampled->pdata[i], &found, NULL) &&
            selection_find(after, new_sampled->pdata[i], &found, NULL))
            return found.event.name;
    }
    if (selection_find(after, NULL, &usual, NULL) && selection_find(before, usual.event.name, &found, NULL))
        return usual.event.name;
    for (char **name = new_names; *name; name++) {
        if (g_strv_contains((const char *const *)old_names, *name) &&
            selection_find(after, *name, &found, NULL))
            return found.event.name;
    }
    g_autofree char *old_list = g_strjoinv(", ", old_names), *new_list = g_strjoinv(", ", new_names);
    error_set(error, HEARTH_ERROR_FAILED, "the profiles share no event: one has '%s' and the other '%s'",
              old_list, new_list);
    return NULL;
}

bool selection_measure(const struct event *event, const char *measure, enum measure *chosen, GError **error)
{
    *chosen = event->default_measure;
    if (!measure || (measure_from_name(measure, chosen) && (event->measures & MEASURE_BIT(*chosen))))
        return true;
    g_autoptr(GString) present = g_string_new(NULL);
    for (enum measure each = 0; each < MEASURE_KINDS; each++) {
        if (event->measures & MEASURE_BIT(each))
            g_string_append_printf(present, "%s%s", present->len ? " and " : "", measure_name(each));
    }
    return fail_usage(error, "the event '%s' has no measure '%s'; it has %s", event->name, measure,
                      present->str);
}

int64_t selection_period(const struct profile *profile, event_id event)
{
    if (profile_event(profile, event)->period > 0)
        return profile_event(profile, event)->period;
    int64_t smallest = INT64_MAX;
    size_t count;
    const struct sample *samples = profile_samples(profile, &count);
    for (size_t i = 0; i < count; i++) {
        if (samples[i].event == event && samples[i].values[MEASURE_COUNT] > 0)
            smallest = MIN(smallest, samples[i].values[MEASURE_COUNT]);
    }
    return smallest;
}
