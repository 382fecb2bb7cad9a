#include "import/java_text/thread_dump.h"

#include <inttypes.h>

#include "import/format.h"
#include "import/java_text/java_frame.h"
#include "import/java_text/thread_dump_state.h"

void dump_end_thread(struct dump *dump)
{
    struct profile *profile = dump->profile;
    if (dump->is_open && dump->names && dump->tid && dump->name)
        g_hash_table_insert(dump->names, g_strdup(profile_string(profile, dump->tid)),
                            g_strdup(profile_string(profile, dump->name)));
    if (dump->is_open && dump->stack->depth) {
        const struct label labels[] = {
            {profile_intern(profile, LABEL_THREAD), dump->name},
            {profile_intern(profile, LABEL_TID), dump->tid},
            {profile_intern(profile, LABEL_STATE), dump->state},
        };
        size_t depth = dump->stack->depth;
        frame_list_reverse(dump->stack, dump->carrier_depth);
        dump->stack->depth = dump->carrier_depth;
        frame_list_reverse(dump->stack, 0);
        struct sample sample = {
            .event = dump->event,
            .stack = profile_add_stack(profile, dump->stack->frames, depth),
            .labels = profile_add_labels(profile, labels, G_N_ELEMENTS(labels)),
            .values[MEASURE_COUNT] = 1,
        };
        profile_add_sample(profile, &sample);
    }
    dump->is_open = dump->after_blank = dump->frames_are_bare = false;
    dump->name = dump->tid = dump->state = 0;
    dump->stack->depth = dump->carrier_depth = 0;
}

bool dump_end_thread_early(struct dump *dump, const char *marker, GError **error)
{
    if (dump->stack->depth &&
        !frame_list_add(dump->stack, profile_add_named_frame(dump->profile, marker, FRAME_MARKER), error))
        return false;
    dump_end_thread(dump);
    return true;
}

void dump_begin_thread(struct dump *dump, struct substring name)
{
    dump_end_thread(dump);
    dump->is_open = true;
    dump->in_report = false;
    dump->name = intern_substring(dump->profile, name);
}

void dump_read_tid(struct dump *dump, struct substring text)
{
    uint64_t hex = 0;
    int64_t decimal = 0;
    if (substring_starts(text, "0x") ? substring_take_hex(&text, &hex)
                                     : substring_take_number(&text, &decimal)) {
        g_autofree char *tid = g_strdup_printf("%" PRIu64, hex + (uint64_t)decimal);
        dump->tid = profile_intern(dump->profile, tid);
    }
}

bool dump_read_frame(struct dump *dump, struct substring text, bool *understood, GError **error)
{
    size_t count;
    const frame_id *known = memo_find(dump->known_frames, text, &count);
    frame_id frame = known ? *known : 0;
    *understood = known || java_frame_parse(dump->profile, text, &frame);
    if (!known && *understood)
        memo_add(dump->known_frames, &frame, 1);
    return !*understood || frame_list_add(dump->stack, frame, error);
}

/* Names hold unescaped quotes, so one ends at the first quote that a known field follows. */
bool dump_split_header(struct substring line, struct substring *name, struct substring *fields)
{
    static const char *const first_fields[] = {
        " #",           " daemon ",     " prio=", " os_prio=", " tid=", " nid=",   " Id=", " cpu=",
        " - Thread t@", " J9VMThread:", " (TID:", " TID:",     " id=",  " state=", NULL};
    if (!substring_take_through(&line, "\""))
        return false;
    for (*fields = line; substring_take_through(fields, "\"");) {
        if (substring_starts_any(*fields, first_fields)) {
            *name = substring_between(line.text, fields->text - 1);
            return true;
        }
    }
    return false;
}

/* A dump that was copied from a web page or a mail has no-break spaces. */
static struct substring with_plain_spaces(struct substring line, GString *copy)
{
    static const char no_break_space[] = "\xc2\xa0";
    if (!substring_find(line, no_break_space))
        return line;
    g_string_truncate(copy, 0);
    for (const char *start = line.text; substring_take_through(&line, no_break_space); start = line.text) {
        g_string_append_len(copy, start, line.text - start - (gssize)strlen(no_break_space));
        g_string_append_c(copy, ' ');
    }
    g_string_append_len(copy, line.text, (gssize)line.length);
    return (struct substring){copy->str, copy->len};
}

static bool read_line(struct dump *dump, struct substring line, GError **error)
{
    struct substring rest = line, tag = substring_take_word(&rest), name, fields;
    if (javacore_is_tag(tag))
        return javacore_read_line(dump, tag, rest, error);
    if (dump->in_javacore && !dump_split_header(line, &name, &fields)) {
        if (tag.length)
            source_skip_line(dump->source, source_line_number(dump->source));
        return true;
    }
    dump->in_javacore = false;
    return hotspot_dump_read_line(dump, line, error);
}

bool thread_dump_read(struct source *source, struct profile *profile, GHashTable *names, GError **error)
{
    AUTO(memo) known_frames = memo_create();
    g_autofree struct frame_list *stack = frame_list_create();
    struct event event = event_describe(EVENT_THREADS);
    struct dump dump = {
        .source = source,
        .profile = profile,
        .names = names,
        .event = profile_add_event(profile, &event),
        .known_frames = known_frames,
        .current_thread = UINT64_MAX,
        .stack = stack,
    };
    g_autoptr(GString) copy = g_string_new(NULL);
    for (struct substring line; source_line(source, &line);) {
        if (!read_line(&dump, with_plain_spaces(line, copy), error))
            return fail_at_line(source, error);
    }
    dump_end_thread(&dump);
    return true;
}

static bool dump_read(struct source *source, G_GNUC_UNUSED const struct import_options *options,
                      struct profile *profile, GError **error)
{
    return thread_dump_read(source, profile, NULL, error);
}

static bool dump_matches(struct substring line)
{
    struct substring rest = line, tag = substring_take_word(&rest);
    return substring_is(tag, "0SECTION") || substring_is(tag, "3XMTHREADINFO") || hotspot_dump_matches(line);
}

const struct import_format thread_dump_format = {
    .name = "a thread dump",
    .matches_line = dump_matches,
    .read = dump_read,
};
