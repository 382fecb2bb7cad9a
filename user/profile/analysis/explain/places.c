#include "profile/analysis/explain/places.h"

#include "profile/views/idle.h"

#define IS_READ (1U << 31)

enum {
    MOST_OWN_FRAMES = 16
};

enum idleness {
    NOT_JUDGED,
    IS_IDLE,
    IS_NOT_IDLE,
};

struct stack_notes {
    struct place place;
    bool has_place;
    uint8_t idleness;
};

struct places {
    const struct profile *profile;
    struct sign_reader *reader;
    struct idle_judge *idle; /* made when it is first needed */
    string_id waker_marker;  /* UINT32_MAX if the profile has none */
    uint8_t *owners;         /* by frame */
    uint32_t *signs, *words; /* by string, with IS_READ */
    struct stack_notes *stacks;
};

struct places *places_create(const struct profile *profile)
{
    struct places *places = g_new(struct places, 1);
    *places = (struct places){
        .profile = profile,
        .reader = sign_reader_create(),
        .owners = code_owners(profile),
        .signs = g_new0(uint32_t, profile_string_count(profile)),
        .words = g_new0(uint32_t, profile_string_count(profile)),
        .stacks = g_new0(struct stack_notes, profile_stack_count(profile)),
    };
    if (!profile_find_string(profile, MARKER_WAKER, &places->waker_marker))
        places->waker_marker = UINT32_MAX;
    return places;
}

void places_destroy(struct places *places)
{
    sign_reader_destroy(places->reader);
    idle_judge_destroy(places->idle);
    g_free(places->owners);
    g_free(places->signs);
    g_free(places->words);
    g_free(places->stacks);
    g_free(places);
}

static string_id name_of(const struct places *places, frame_id frame)
{
    return profile_frame(places->profile, frame)->name;
}

static uint32_t signs_of(struct places *places, frame_id frame)
{
    string_id name = name_of(places, frame);
    if (!places->signs[name])
        places->signs[name] = IS_READ | signs_of_name(places->reader, profile_string(places->profile, name));
    return places->signs[name] & ~IS_READ;
}

static uint16_t words_of(struct places *places, frame_id frame)
{
    string_id name = name_of(places, frame);
    if (!places->words[name])
        places->words[name] = IS_READ | signs_of_words(places->reader, profile_string(places->profile, name));
    return (uint16_t)places->words[name];
}

struct place place_of_frames(struct places *places, struct frame_span frames)
{
    struct place place = {0};
    for (size_t i = 0; i < frames.depth; i++) {
        /* A JVM's locks wait at conditions, and a condition takes a lock: the outer one is the reason. */
        uint32_t masked = place.signs & SIGN_CONDITION ? SIGN_LOCK : 0;
        place.signs |= signs_of(places, frames.frames[i]) & ~masked;
    }
    frame_id own[MOST_OWN_FRAMES];
    size_t count =
        own_frames_by(places->profile, places->owners, frames.frames, frames.depth, own, MOST_OWN_FRAMES);
    if (!count || (place.signs & SIGN_FRAMES_MISSING && places->owners[own[0]] < OWNER_UNNAMED))
        return place;
    size_t at = 0;
    for (; at + 1 < count && words_of(places, own[at]) & WORD_OF_MECHANISM; at++) {
        place.helper = name_of(places, own[at]);
        place.words |= words_of(places, own[at]);
    }
    place.frame = name_of(places, own[at]);
    place.owner = places->owners[own[at]];
    place.words |= words_of(places, own[at]);
    for (size_t i = at; i < count; i++) {
        uint16_t words = words_of(places, own[i]);
        place.callers_words |= i > at ? words : 0;
        /* A thread's first function is its loop, whatever it is called. */
        place.is_in_request |= i + 1 < count && (words & (WORD_OF_REQUEST | WORD_OF_LOOP)) == WORD_OF_REQUEST;
    }
    return place;
}

struct frame_span places_frames(const struct places *places, stack_id stack)
{
    size_t depth;
    struct frame_span span = {profile_stack(places->profile, stack, &depth), 0};
    if (places->waker_marker == UINT32_MAX)
        span.depth = depth;
    while (span.depth < depth && name_of(places, span.frames[span.depth]) != places->waker_marker)
        span.depth++;
    return span;
}

const struct place *place_of_stack(struct places *places, stack_id stack)
{
    struct stack_notes *notes = &places->stacks[stack];
    if (!notes->has_place)
        notes->place = place_of_frames(places, places_frames(places, stack));
    notes->has_place = true;
    return &notes->place;
}

string_id places_caller(struct places *places, struct frame_span frames, string_id name)
{
    frame_id own[MOST_OWN_FRAMES];
    size_t count =
        own_frames_by(places->profile, places->owners, frames.frames, frames.depth, own, MOST_OWN_FRAMES);
    for (size_t i = 0; i + 1 < count; i++) {
        if (name_of(places, own[i]) == name)
            return name_of(places, own[i + 1]);
    }
    return 0;
}

bool places_stack_has(const struct places *places, stack_id stack, string_id name)
{
    struct frame_span span = places_frames(places, stack);
    while (span.depth && name_of(places, span.frames[span.depth - 1]) != name)
        span.depth--;
    return span.depth > 0;
}

bool places_is_idle(struct places *places, stack_id stack)
{
    struct stack_notes *notes = &places->stacks[stack];
    if (!places->idle)
        places->idle = idle_judge_create(places->profile);
    if (notes->idleness == NOT_JUDGED)
        notes->idleness = idle_judge_stack(places->idle, stack) ? IS_IDLE : IS_NOT_IDLE;
    return notes->idleness == IS_IDLE;
}
