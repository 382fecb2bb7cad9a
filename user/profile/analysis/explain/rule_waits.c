/* Waits for a disk, for memory, for a peer, and for time to pass. The last two look just like a thread that
 * has nothing to do, so they count only where something shows that work was waiting. */
#include "profile/analysis/explain/rules.h"

#define MOST_SITES 3 /* of one rule in one program */
/* A subscriber receives without asking. */
#define MOST_REPLIES_PER_REQUEST 100

static double amount_at(const struct survey *survey, const struct site *site, enum activity activity)
{
    const struct site *other = survey_site(survey, site->program, activity, &site->place);
    return other ? other->amount : 0;
}

static struct draft *add_site(struct inquiry *inquiry, enum finding_kind kind, struct site *site,
                              const struct party *party)
{
    struct draft *draft = draft_add(inquiry, kind, site->program, party);
    draft_add_sites(draft, &site, 1);
    return draft;
}

/* An activity that is always a cost is added up over all places, and named by the largest. */
static struct draft *add_activity(struct inquiry *inquiry, enum finding_kind kind,
                                  const struct program *program, enum activity activity, double least_load,
                                  struct party *party)
{
    if (survey_load(inquiry->survey, program->totals[activity]) < least_load)
        return NULL;
    g_autoptr(GPtrArray) sites = program_sites(program, 1U << activity);
    *party = party_of_sites(inquiry->survey, (struct site **)sites->pdata, sites->len);
    if (!inquiry_matters(inquiry, party->amount, party->share, least_load))
        return NULL;
    AUTO_PARTY largest = party_of_sites(inquiry->survey, (struct site **)sites->pdata, 1);
    struct party shown = *party;
    shown.shown.frame = largest.shown.frame;
    shown.shown.stack = largest.shown.stack;
    struct draft *draft = draft_add(inquiry, kind, program, &shown);
    draft_add_sites(draft, (struct site **)sites->pdata, sites->len);
    /* Its time is both on and off a CPU. */
    bool has_wall = survey_has_event(inquiry->survey, "cpu") && survey_has_event(inquiry->survey, "offcpu") &&
                    survey_has_event(inquiry->survey, "runq");
    draft_set_evidence(draft, has_wall ? "wall" : largest.event, largest.shown.frame);
    return draft;
}

static const char *say_largest_place(struct inquiry *inquiry, const struct draft *draft, double amount)
{
    const struct site *site = draft->sites->pdata[0];
    const char *place = say_place(inquiry, &site->place, false);
    return site->amount < 0.9 * amount && *place
               ? say(inquiry, ", %s of it%s", say_percent(inquiry, site->amount / amount), place)
               : place;
}

void rule_disk(struct inquiry *inquiry, const struct program *program, double least_load)
{
    AUTO_PARTY party = {0};
    struct draft *draft = add_activity(inquiry, FINDING_DISK, program, ACTIVITY_DISK, least_load, &party);
    if (!draft)
        return;
    const struct site *site = draft->sites->pdata[0];
    draft_say(draft, "%s waited %s for the disk%s%s.", party.words, say_time_of(inquiry, &party),
              site->place.signs & SIGN_FLUSH ? " to flush writes (fsync)" : "",
              say_largest_place(inquiry, draft, party.amount));
}

void rule_faults(struct inquiry *inquiry, const struct program *program, double least_load)
{
    AUTO_PARTY party = {0};
    double major = program->totals[ACTIVITY_MAJOR_FAULT];
    /* Faults that need no disk are CPU time like any other. */
    bool may_be_major = major > 0 || !survey_has_event(inquiry->survey, "faults");
    struct draft *draft = add_activity(inquiry, FINDING_FAULTS, program, ACTIVITY_FAULTING,
                                       may_be_major ? least_load : 2 * least_load, &party);
    if (!draft)
        return;
    draft_say(draft, "%s spent %s on page faults%s.", party.words, say_time_of(inquiry, &party),
              say_largest_place(inquiry, draft, party.amount));
    if (major > 0)
        draft_say(draft, " %s major fault%s had to read from a disk.", say_count(inquiry, major),
                  major < 1.5 ? "" : "s");
}

bool site_is_repeated(const struct site *site)
{
    FOR_EACH_ENTRY(entry, site) {
        if (entry->count > 1)
            return true;
    }
    return false;
}

/* Whether the site's threads also wait for work, in another function than the one that holds the site. */
static bool waits_for_work_elsewhere(const struct survey *survey, const struct site *site)
{
    g_autoptr(GHashTable) actors = g_hash_table_new(NULL, NULL);
    FOR_EACH_ENTRY(entry, site)
        g_hash_table_add(actors, entry->actor);
    FOR_EACH(struct site, other, site->program->sites) {
        bool is_for_work =
            other->activity == ACTIVITY_IDLE ||
            (other->activity == ACTIVITY_PARKED && !(other->place.signs & SIGN_RESULT) &&
             !(other->place.words & WORD_OF_ASKING) && !amount_at(survey, other, ACTIVITY_ANSWERED));
        if (!is_for_work || other == site || other->place.owner == OWNER_KERNEL ||
            other->place.signs & SIGN_FRAMES_MISSING)
            continue;
        FOR_EACH_ENTRY(entry, other) {
            /* Goroutines with one first function may do quite different things. */
            if (entry->actor->is_goroutines &&
                !places_stack_has(survey->places, site->largest->sample->stack, other->place.frame))
                continue;
            if (entry->count > 1 && g_hash_table_contains(actors, entry->actor) &&
                !places_stack_has(survey->places, entry->sample->stack, site->place.frame))
                return true;
        }
    }
    return false;
}

static bool is_in_request(const struct survey *survey, const struct site *site)
{
    const struct place *place = &site->place;
    if (place->signs & SIGN_REQUEST)
        return true;
    if ((place->words | place->callers_words) & WORD_OF_HOUSEKEEPING || !site_is_repeated(site))
        return false;
    if (place->is_in_request || place->words & WORD_OF_DELAY)
        return true;
    return !(place->words & WORD_OF_LOOP) && (site->largest->actor->answers >= site->largest->count / 4 ||
                                              waits_for_work_elsewhere(survey, site));
}

bool site_awaits_peer(const struct survey *survey, const struct site *site)
{
    const struct place *place = &site->place;
    double replies = amount_at(survey, site, ACTIVITY_ANSWERED),
           requests = amount_at(survey, site, ACTIVITY_ASKED);
    if (replies > requests && place->owner >= OWNER_UNNAMED)
        return site->program->totals[ACTIVITY_ASKING] * MOST_REPLIES_PER_REQUEST >= replies;
    if (site->activity != ACTIVITY_SOCKET || place->signs & (SIGN_CLIENT | SIGN_CONNECT))
        return site->activity == ACTIVITY_SOCKET;
    if (requests > 0 || place->owner < OWNER_UNNAMED)
        return false;
    if (amount_at(survey, site, ACTIVITY_CONNECTING) > 0 ||
        (place->words & WORD_OF_ASKING && site_is_repeated(site)))
        return true;
    /* The code for a request reads that request, and what it calls reads replies. */
    if (place->words & (WORD_OF_REQUEST | WORD_OF_LOOP) || place->owner != OWNER_APPLICATION)
        return false;
    if ((place->signs & SIGN_REQUEST || place->callers_words & (WORD_OF_REQUEST | WORD_OF_LOOP)) &&
        is_in_request(survey, site))
        return true;
    /* A thread that reads its work does so in its own loop, or in a function that says so. */
    struct frame_span frames = places_frames(survey->places, site->largest->sample->stack);
    return !(place->words & (WORD_OF_FETCHING | WORD_OF_HOUSEKEEPING | WORD_OF_LOCK)) &&
           !site->largest->actor->is_goroutines && site_is_repeated(site) &&
           places_caller(survey->places, frames, place->frame);
}

/* The address that the site's function connected to most, or nothing. */
static const char *say_peer(struct inquiry *inquiry, const struct site *site)
{
    const struct survey *survey = inquiry->survey;
    event_id connects;
    if (!site->program->totals[ACTIVITY_CONNECTING] ||
        !profile_find_event(survey->profile, "tcp-connect", &connects))
        return "";
    AUTO(ballot) peers = ballot_create();
    double all = 0, most;
    size_t count;
    const struct sample *samples = profile_samples(survey->profile, &count);
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        const char *peer =
            sample->event == connects ? profile_label(survey->profile, sample->labels, "peer") : NULL;
        if (peer && place_of_stack(survey->places, sample->stack)->frame == site->place.frame &&
            survey_program(survey, profile_label(survey->profile, sample->labels, LABEL_PROCESS)) ==
                site->program) {
            ballot_add_text(peers, peer, 1);
            all++;
        }
    }
    const char *peer = ballot_winner(peers, NULL, &most);
    return peer && most == all ? say(inquiry, " at %s", say_text(inquiry, peer)) : "";
}

/* A wait whose frames are missing is most likely one of those that have them. */
static bool is_told_better(const struct site *site, const GPtrArray *sites)
{
    FOR_EACH(struct site, other, sites) {
        if (site->place.signs & ~other->place.signs & SIGN_FRAMES_MISSING &&
            other->activity == site->activity && other->amount >= site->amount / 4 && site_is_repeated(other))
            return true;
    }
    return false;
}

void rule_slow_peer(struct inquiry *inquiry, const struct program *program, double least_load)
{
    g_autoptr(GPtrArray) sites = program_sites(program, ACTIVITY_BIT(SOCKET) | ACTIVITY_BIT(PARKED));
    int found = 0;
    FOR_EACH(struct site, site, sites) {
        if (found == MOST_SITES || survey_load(inquiry->survey, site->amount) < least_load)
            return;
        if (!site_awaits_peer(inquiry->survey, site) || is_told_better(site, sites))
            continue;
        AUTO_PARTY party = party_of_sites(inquiry->survey, &site, 1);
        if (!inquiry_matters(inquiry, party.amount, party.share, least_load))
            continue;
        draft_say(add_site(inquiry, FINDING_NETWORK, site, &party),
                  "%s waited %s for a peer on the network%s%s.", party.words, say_time_of(inquiry, &party),
                  say_peer(inquiry, site), say_place(inquiry, &site->place, false));
        found++;
    }
}

void rule_sleep(struct inquiry *inquiry, const struct program *program, double least_load)
{
    g_autoptr(GPtrArray) sites = program_sites(program, ACTIVITY_BIT(SLEEPING));
    int found = 0;
    FOR_EACH(struct site, site, sites) {
        if (found == MOST_SITES || survey_load(inquiry->survey, site->amount) < least_load)
            return;
        if (site->place.owner < OWNER_UNNAMED || !is_in_request(inquiry->survey, site) ||
            is_told_better(site, sites))
            continue;
        AUTO_PARTY party = party_of_sites(inquiry->survey, &site, 1);
        if (!inquiry_matters(inquiry, party.amount, party.share, least_load))
            continue;
        draft_say(add_site(inquiry, FINDING_SLEEP, site, &party),
                  "%s slept for %s%s in the midst of %s work.", party.words, say_time_of(inquiry, &party),
                  say_place(inquiry, &site->place, true), party.is_plural ? "their" : "its");
        found++;
    }
}
