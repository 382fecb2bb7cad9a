#include "tests/unit/checks.h"

#include <inttypes.h>

#include "export/pprof.h"
#include "import/import.h"

static struct profile *import_bytes(const char *name, const void *bytes, size_t size, GError **error)
{
    AUTO(source) source = source_over(name, bytes, size);
    return import_source(source, NULL, error);
}

static const char *pick_text(GRand *rand)
{
    static const char *const texts[] = {"",   "main",        "a;b",         "é漢\n",
                                        "12", "thread name", "[libc.so.6]", "x::y"};
    return texts[g_rand_int_range(rand, 0, G_N_ELEMENTS(texts))];
}

static string_id pick_string(GRand *rand, struct profile *profile)
{
    return profile_intern(profile, pick_text(rand));
}

static stack_id random_stack(GRand *rand, struct profile *profile)
{
    frame_id frames[12];
    size_t depth = (size_t)g_rand_int_range(rand, 0, G_N_ELEMENTS(frames));
    for (size_t i = 0; i < depth; i++) {
        struct frame frame = {.kind = g_rand_int(rand) % FRAME_KINDS};
        frame.runtime = g_rand_int(rand) % RUNTIMES;
        frame.flags = g_rand_int(rand) % 4;
        frame.address = frame.flags & FRAME_UNNAMED ? (uint64_t)g_rand_int(rand) << 32 : 0;
        frame.line = g_rand_boolean(rand) ? g_rand_int(rand) : 0;
        string_id *strings[] = {&frame.name, &frame.signature, &frame.file, &frame.module, &frame.build_id};
        for (size_t k = 0; k < G_N_ELEMENTS(strings); k++)
            *strings[k] = pick_string(rand, profile);
        frames[i] = profile_add_frame(profile, &frame);
    }
    return profile_add_stack(profile, frames, depth);
}

static void add_random_event(GRand *rand, struct profile *profile, const char *name)
{
    struct event event = event_describe(name);
    event.count_decimals = g_rand_int(rand) % 3;
    event.period = g_rand_int(rand);
    event.weighted = g_rand_boolean(rand);
    event.lost[g_rand_int(rand) % LOSS_CAUSES] = 7;
    struct sample sample = {.event = profile_add_event(profile, &event)};
    for (int left = g_rand_int_range(rand, 0, 30); left; left--) {
        const char *key = pick_text(rand);
        sample.stack = random_stack(rand, profile);
        sample.labels = profile_with_label(profile, sample.labels, *key ? key : LABEL_PID, pick_text(rand));
        sample.window = g_rand_int(rand) % MAX(profile_window_count(profile), 1);
        for (enum measure measure = 0; measure < MEASURE_KINDS; measure++)
            sample.values[measure] =
                event.measures & MEASURE_BIT(measure) ? (g_rand_int(rand) + INT64_C(1)) << 20 : 0;
        profile_add_sample(profile, &sample);
    }
}

static struct profile *random_profile(uint32_t seed)
{
    static const char *const names[] = {"cpu", "offcpu", "disk", "tcp-send", "tracepoint:a:b", "other"};
    g_autoptr(GRand) rand = g_rand_new_with_seed(seed);
    struct profile *profile = profile_create();
    for (int left = g_rand_int_range(rand, 0, 4); left; left--)
        profile_add_window(profile, (struct window){(int64_t)g_rand_int(rand) << 28, left});
    profile_set_fact(profile, "host", pick_text(rand));
    for (size_t i = seed % G_N_ELEMENTS(names); i < G_N_ELEMENTS(names); i++)
        add_random_event(rand, profile, names[i]);
    return profile;
}

static void describe_labels(GString *out, const struct profile *profile, label_set_id id)
{
    size_t count;
    const struct label *labels = profile_labels(profile, id, &count);
    for (size_t i = 0; i < count; i++)
        g_string_append_printf(out, " %s=%s", profile_string(profile, labels[i].key),
                               profile_string(profile, labels[i].value));
}

static char *describe_sample(const struct profile *profile, const struct sample *sample)
{
    GString *out = g_string_new(NULL);
    g_string_printf(out, "%u %u %" PRId64 " %" PRId64 " %" PRId64, sample->event, sample->window,
                    sample->values[0], sample->values[1], sample->values[2]);
    describe_labels(out, profile, sample->labels);
    size_t depth;
    const frame_id *frames = profile_stack(profile, sample->stack, &depth);
    for (size_t i = 0; i < depth; i++) {
        const struct frame *frame = profile_frame(profile, frames[i]);
        g_string_append_printf(out, " {%" PRIx64 " %u %u %u %u", frame->address, frame->line, frame->kind,
                               frame->runtime, frame->flags);
        const string_id strings[] = {frame->name, frame->signature, frame->file, frame->module,
                                     frame->build_id};
        for (size_t k = 0; k < G_N_ELEMENTS(strings); k++)
            g_string_append_printf(out, "|%s", profile_string(profile, strings[k]));
    }
    return g_string_free(out, FALSE);
}

/* All that a profile says, in a form that does not depend on its numbering or on the order of its samples. */
static char *describe(const struct profile *profile)
{
    GString *out = g_string_new(NULL);
    describe_labels(out, profile, profile_facts(profile));
    for (event_id id = 0; id < profile_event_count(profile); id++) {
        const struct event *event = profile_event(profile, id);
        g_string_append_printf(out, "\n%s %u %u %s %u %" PRId64 " %d", event->name, event->measures,
                               event->default_measure, event->count_unit, event->count_decimals,
                               event->period, event->weighted);
        for (enum loss_cause cause = 0; cause < LOSS_CAUSES; cause++)
            g_string_append_printf(out, " %" PRId64, event->lost[cause]);
    }
    for (window_id id = 0; id < profile_window_count(profile); id++)
        g_string_append_printf(out, "\n%" PRId64 "+%" PRId64, profile_window(profile, id).start_unix_ns,
                               profile_window(profile, id).duration_ns);
    size_t count;
    const struct sample *samples = profile_samples(profile, &count);
    GList *lines = NULL;
    for (size_t i = 0; i < count; i++)
        lines = g_list_insert_sorted(lines, describe_sample(profile, &samples[i]), (GCompareFunc)strcmp);
    for (const GList *line = lines; line; line = line->next)
        g_string_append_printf(out, "\n%s", (char *)line->data);
    g_list_free_full(lines, g_free);
    return g_string_free(out, FALSE);
}

static void a_recording_gives_back_the_same_profile(G_GNUC_UNUSED void **state)
{
    for (uint32_t seed = 0; seed < 100; seed++) {
        AUTO(profile) written = random_profile(seed);
        g_autoptr(GBytes) bytes = pprof_encode(written, &(struct pprof_options){.uncompressed = seed % 2});
        g_autoptr(GError) error = NULL;
        AUTO(profile)
        read = import_bytes("recording", g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), &error);
        assert_string_equal(error ? error->message : "", "");
        g_autofree char *expected = describe(written);
        g_autofree char *found = describe(read);
        assert_string_equal(found, expected);
    }
}

static void a_recording_that_is_cut_short_is_refused(G_GNUC_UNUSED void **state)
{
    AUTO(profile) written = random_profile(3);
    g_autoptr(GBytes) bytes = pprof_encode(written, NULL);
    for (size_t size = 0; size < g_bytes_get_size(bytes); size += 37) {
        g_autoptr(GError) error = NULL;
        assert_null(import_bytes("recording", g_bytes_get_data(bytes, NULL), size, &error));
        assert_non_null(error);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_recording_gives_back_the_same_profile),
        cmocka_unit_test(a_recording_that_is_cut_short_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
