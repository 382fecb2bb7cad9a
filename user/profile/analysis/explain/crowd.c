#include "profile/analysis/explain/crowd.h"

#include <string.h>

#include "base/interner.h"
#include "base/text.h"

/* A thread is named if it has this much of what the foremost has. */
#define NAMED_SHARE 0.1
#define DIGITS "0123456789"

struct ballot {
    struct interner *keys;
    GArray *sums;
};

struct ballot *ballot_create(void)
{
    struct ballot *ballot = g_new(struct ballot, 1);
    *ballot = (struct ballot){interner_create(), g_array_new(FALSE, TRUE, sizeof(double))};
    return ballot;
}

void ballot_destroy(struct ballot *ballot)
{
    interner_destroy(ballot->keys);
    g_array_unref(ballot->sums);
    g_free(ballot);
}

void ballot_add(struct ballot *ballot, const void *key, size_t key_bytes, double amount)
{
    uint32_t number = interner_add(ballot->keys, key_bytes ? key : "", key_bytes);
    g_array_set_size(ballot->sums, interner_count(ballot->keys));
    g_array_index(ballot->sums, double, number) += amount;
}

void ballot_add_text(struct ballot *ballot, const char *text, double amount)
{
    ballot_add(ballot, text, strlen(text), amount);
}

const void *ballot_winner(const struct ballot *ballot, size_t *key_bytes, double *sum)
{
    const char *winner = NULL;
    size_t winner_bytes = 0, bytes;
    double most = 0;
    for (uint32_t number = 0; number < ballot->sums->len; number++) {
        const char *key = interner_get(ballot->keys, number, &bytes);
        double amount = g_array_index(ballot->sums, double, number);
        if (!winner || amount > most || (amount == most && strcmp(key, winner) < 0)) {
            winner = key;
            winner_bytes = bytes;
            most = amount;
        }
    }
    if (key_bytes)
        *key_bytes = winner_bytes;
    if (sum)
        *sum = most;
    return winner;
}

struct member {
    char *name;
    const struct actor *actor; /* NULL if only its name is known */
    double amount;
};

struct crowd {
    const struct survey *survey;
    const struct program *program;
    struct interner *keys; /* of the members: an actor's address, or a name */
    GArray *members;
    struct ballot *stacks, *events;
    double amount, count;
};

static void member_clear(void *member)
{
    g_free(((struct member *)member)->name);
}

struct crowd *crowd_create(const struct survey *survey, const struct program *program)
{
    struct crowd *crowd = g_new(struct crowd, 1);
    *crowd = (struct crowd){survey,
                            program,
                            interner_create(),
                            g_array_new(FALSE, FALSE, sizeof(struct member)),
                            .stacks = ballot_create(),
                            .events = ballot_create()};
    g_array_set_clear_func(crowd->members, member_clear);
    return crowd;
}

void crowd_destroy(struct crowd *crowd)
{
    interner_destroy(crowd->keys);
    g_array_unref(crowd->members);
    ballot_destroy(crowd->stacks);
    ballot_destroy(crowd->events);
    g_free(crowd);
}

static void add_member(struct crowd *crowd, const struct actor *actor, const char *name,
                       struct frame_span frames, double amount)
{
    uint32_t number = actor ? interner_add(crowd->keys, &(uintptr_t){(uintptr_t)actor}, sizeof(uintptr_t))
                            : interner_add(crowd->keys, name, strlen(name));
    if (number == crowd->members->len)
        g_array_append_vals(crowd->members, &(struct member){text_printable(name), .actor = actor}, 1);
    g_array_index(crowd->members, struct member, number).amount += amount;
    ballot_add(crowd->stacks, frames.frames, frames.depth * sizeof(frame_id), amount);
    crowd->amount += amount;
}

void crowd_add_entry(struct crowd *crowd, const struct entry *entry)
{
    add_member(crowd, entry->actor, entry->actor->is_goroutines ? "" : entry->actor->name,
               places_frames(crowd->survey->places, entry->sample->stack), entry->amount);
    ballot_add_text(crowd->events, profile_event(crowd->survey->profile, entry->sample->event)->name,
                    entry->amount);
    crowd->count += entry->count;
}

void crowd_add_named(struct crowd *crowd, const char *thread, struct frame_span frames, double amount)
{
    add_member(crowd, NULL, thread, frames, amount);
}

bool is_same_pool(const char *a, const char *b)
{
    while (*a && *b && (*a == *b || (g_ascii_isdigit(*a) && g_ascii_isdigit(*b)))) {
        a += MAX(strspn(a, DIGITS), 1);
        b += MAX(strspn(b, DIGITS), 1);
    }
    return !*a && !*b;
}

/* Puts a `*` for each number of the pattern that differs in a name of its pool. */
static void widen_pattern(GString *pattern, const char *name)
{
    for (size_t at = 0; at < pattern->len && *name; at++) {
        size_t digits = strspn(name, DIGITS), own = strspn(pattern->str + at, DIGITS);
        if (own && (own != digits || strncmp(pattern->str + at, name, own) != 0))
            g_string_insert_c(g_string_erase(pattern, (gssize)at, (gssize)own), (gssize)at, '*');
        else if (own)
            at += own - 1;
        name += MAX(digits, 1);
    }
}

static char *pool_of(const char *name)
{
    GString *pool = g_string_new(NULL);
    for (; *name; name += MAX(strspn(name, DIGITS), 1))
        g_string_append_c(pool, g_ascii_isdigit(*name) ? '0' : *name);
    return g_string_free(pool, FALSE);
}

/* The thread that has most, in the pool that has most. */
static const struct member *find_foremost(const struct member *first, const struct member *end)
{
    AUTO(ballot) pools = ballot_create();
    for (const struct member *member = first; member < end; member++) {
        g_autofree char *pool = pool_of(member->name);
        ballot_add_text(pools, pool, member->amount);
    }
    const char *pool = ballot_winner(pools, NULL, NULL);
    const struct member *foremost = NULL;
    for (const struct member *member = first; member < end; member++) {
        if (is_same_pool(member->name, pool) &&
            (!foremost || member->amount > foremost->amount ||
             (member->amount == foremost->amount && strcmp(member->name, foremost->name) < 0)))
            foremost = member;
    }
    return foremost ? foremost : first;
}

/* The threads that are named: those of the foremost one's pool, and how many others. */
struct roll {
    const struct member *foremost, *other;
    GString *pattern;
    unsigned in_pool, others;
    bool is_counted;
    double amount, time_ns;
};

static struct roll call_roll(const struct crowd *crowd)
{
    const struct member *first = (const struct member *)crowd->members->data,
                        *end = first + crowd->members->len;
    struct roll roll = {find_foremost(first, end), .is_counted = true};
    roll.pattern = g_string_new(roll.foremost->name);
    for (const struct member *member = first; member < end; member++) {
        if (member->amount < NAMED_SHARE * roll.foremost->amount)
            continue;
        bool is_in_pool = is_same_pool(member->name, roll.foremost->name);
        if (is_in_pool)
            widen_pattern(roll.pattern, member->name);
        roll.in_pool += is_in_pool;
        roll.others += !is_in_pool;
        roll.other = is_in_pool ? roll.other : member;
        roll.is_counted &= member->actor && member->actor->is_one_thread;
        roll.amount += member->amount;
        roll.time_ns += member->actor ? member->actor->time_ns : 0;
    }
    return roll;
}

static char *name_roll(const struct crowd *crowd, const struct roll *roll, const char *process)
{
    GString *words = g_string_new(NULL);
    const char *name = roll->pattern->str;
    bool has_own_name = *name && g_strcmp0(name, process) != 0;
    if (roll->foremost->actor && roll->foremost->actor->is_goroutines)
        g_string_append(words, "goroutines");
    else if (roll->in_pool > 1 && roll->is_counted)
        g_string_append_printf(words, "%u threads%s%s", roll->in_pool, has_own_name ? " " : "",
                               has_own_name ? name : "");
    else if (has_own_name)
        g_string_append(words, name);
    if (!words->len)
        g_string_append(words, process ? process : "the program");
    else if (process && (!has_own_name || crowd->survey->programs->len > 1))
        g_string_append_printf(words, " of %s", process);
    if (roll->others == 1)
        g_string_append_printf(words, " and %s", *roll->other->name ? roll->other->name : "another thread");
    else if (roll->others)
        g_string_append_printf(words, " and %u other threads", roll->others);
    return g_string_free(words, FALSE);
}

static char *printable_or_null(const char *text)
{
    return *text ? text_printable(text) : NULL;
}

static void show_stack(const struct crowd *crowd, struct party *party)
{
    const struct profile *profile = crowd->survey->profile;
    struct frame_span frames;
    frames.frames = ballot_winner(crowd->stacks, &frames.depth, NULL);
    frames.depth /= sizeof(frame_id);
    party->place = place_of_frames(crowd->survey->places, frames);
    party->shown.frame = printable_or_null(profile_string(profile, party->place.frame));
    party->shown.stack = g_new0(char *, frames.depth + 1);
    for (size_t i = 0; i < frames.depth; i++)
        party->shown.stack[i] =
            text_printable(profile_string(profile, profile_frame(profile, frames.frames[i])->name));
}

struct party crowd_party(const struct crowd *crowd)
{
    struct party party = {.amount = crowd->amount, .count = crowd->count};
    if (!crowd->members->len)
        return party;
    struct roll roll = call_roll(crowd);
    bool is_goroutines = roll.foremost->actor && roll.foremost->actor->is_goroutines;
    party.shown.process = crowd->program ? printable_or_null(crowd->program->name) : NULL;
    party.words = name_roll(crowd, &roll, party.shown.process);
    party.is_plural = is_goroutines || roll.others ||
                      (roll.in_pool > 1 && (roll.is_counted || strchr(roll.pattern->str, '*')));
    party.share = roll.time_ns > 0 ? MIN(roll.amount / roll.time_ns, 1) : 0;
    party.threads = roll.is_counted ? roll.in_pool + roll.others : 1;
    party.shown.thread = g_string_free(roll.pattern, !roll.pattern->len);
    const char *event = ballot_winner(crowd->events, NULL, NULL);
    event_id id;
    if (event && profile_find_event(crowd->survey->profile, event, &id))
        party.event = profile_event(crowd->survey->profile, id)->name;
    show_stack(crowd, &party);
    return party;
}

struct party party_of_sites(const struct survey *survey, struct site *const *sites, size_t count)
{
    AUTO(crowd) crowd = crowd_create(survey, count ? sites[0]->program : NULL);
    for (size_t i = 0; i < count; i++) {
        FOR_EACH_ENTRY(entry, sites[i])
            crowd_add_entry(crowd, entry);
    }
    return crowd_party(crowd);
}

void finding_place_clear(struct finding_place *place)
{
    g_free(place->process);
    g_free(place->thread);
    g_free(place->frame);
    g_strfreev(place->stack);
    *place = (struct finding_place){0};
}

void party_clear(struct party *party)
{
    g_clear_pointer(&party->words, g_free);
    finding_place_clear(&party->shown);
}
