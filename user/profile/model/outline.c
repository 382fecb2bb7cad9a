#include "profile/model/outline.h"

struct profile *profile_create_like(const struct profile *model)
{
    struct profile *profile = profile_create();
    for (event_id id = 0; id < profile_event_count(model); id++)
        profile_add_event(profile, profile_event(model, id));
    for (window_id id = 0; id < profile_window_count(model); id++)
        profile_add_window(profile, profile_window(model, id));
    size_t count;
    const struct label *facts = profile_labels(model, profile_facts(model), &count);
    for (size_t i = 0; i < count; i++)
        profile_set_fact(profile, profile_string(model, facts[i].key), profile_string(model, facts[i].value));
    return profile;
}
