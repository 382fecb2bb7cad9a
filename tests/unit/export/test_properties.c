/* What must hold for any profile, tried on seeded random ones. */
#include "tests/unit/checks.h"

#include <string.h>

#include <jansson.h>

#include "base/protobuf_writer.h"
#include "base/reader.h"
#include "export/export.h"
#include "export/figures.h"
#include "profile/views/name_totals.h"
#include "profile/views/tree.h"

#define SEEDS 40

static const char *pick_text(GRand *random)
{
    static const char *const texts[] = {
        "",     "main",  "a;b",         "--",     "</script>",   "\x1b[2J\xff",
        "x\ny", "Q\"\\", "java.util.é", "[lost]", "\xef\xbf\xbe"};
    return texts[g_rand_int_range(random, 0, G_N_ELEMENTS(texts))];
}

static stack_id random_stack(struct profile *profile, GRand *random)
{
    frame_id frames[6];
    size_t depth = g_rand_int_range(random, 0, G_N_ELEMENTS(frames) + 1);
    for (size_t i = 0; i < depth; i++) {
        struct frame frame = {.name = profile_intern(profile, pick_text(random)),
                              .kind = g_rand_int_range(random, 0, FRAME_KINDS),
                              .flags = g_rand_int_range(random, 0, 4),
                              .line = g_rand_int_range(random, 0, 3)};
        if (g_rand_boolean(random)) {
            frame.address = g_rand_boolean(random) ? UINT64_MAX - g_rand_int(random) : 0;
            frame.signature = profile_intern(profile, pick_text(random));
            frame.file = profile_intern(profile, pick_text(random));
            frame.module = profile_intern(profile, pick_text(random));
            frame.build_id = profile_intern(profile, pick_text(random));
        }
        frames[i] = profile_add_frame(profile, &frame);
    }
    return profile_add_stack(profile, frames, depth);
}

static struct profile *random_profile(guint32 seed, int64_t largest_value)
{
    static const char *const events[] = {"cpu",      "offcpu",   "runq",   "disk",
                                         "tcp-send", "tcp_send", "cycles", "instructions"};
    static const char *const keys[] = {LABEL_PROCESS, LABEL_THREAD, LABEL_PID, "peer"};
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    struct profile *profile = profile_create();
    for (size_t i = 0; i < G_N_ELEMENTS(events); i++) {
        struct event event = event_describe(events[i]);
        event.period = g_rand_int_range(random, 0, 3);
        event.count_decimals = g_rand_int_range(random, 0, 3);
        event.weighted = g_rand_boolean(random);
        event.lost[g_rand_int_range(random, 0, LOSS_CAUSES)] = g_rand_int(random);
        profile_add_event(profile, &event);
    }
    uint32_t windows = seed % 4;
    for (uint32_t i = 0; i < windows; i++)
        profile_add_window(profile, (struct window){(int64_t)g_rand_int(random) << 28, g_rand_int(random)});
    profile_set_fact(profile, "command", pick_text(random));
    for (guint32 i = 0; i < seed * 10; i++) {
        struct sample sample = {g_rand_int_range(random, 0, G_N_ELEMENTS(events)),
                                random_stack(profile, random),
                                .window = windows ? g_rand_int(random) % windows : 0};
        for (size_t key = 0; key < G_N_ELEMENTS(keys); key++)
            sample.labels = profile_with_label(profile, sample.labels, keys[key],
                                               g_rand_boolean(random) ? pick_text(random) : "");
        for (enum measure measure = 0; measure < MEASURE_KINDS; measure++) {
            if (profile_event(profile, sample.event)->measures & MEASURE_BIT(measure))
                sample.values[measure] = largest_value / g_rand_int_range(random, 1, 100);
        }
        profile_add_sample(profile, &sample);
    }
    return profile;
}

static void check_tree(const struct view *view)
{
    g_autoptr(GArray) array = tree_nodes(view, 0);
    const struct tree_node *nodes = (const struct tree_node *)array->data;
    for (guint i = 0; i < array->len; i++) {
        int64_t children = 0;
        const char *previous = "";
        for (guint at = i + 1; at < array->len && nodes[at].level > nodes[i].level; at++) {
            if (nodes[at].level > nodes[i].level + 1)
                continue;
            assert_true(strcmp(previous, nodes[at].name) < 0);
            assert_int_equal(nodes[at].start, nodes[i].start + children);
            previous = nodes[at].name;
            children += nodes[at].value;
        }
        assert_int_equal(nodes[i].self + children, nodes[i].value);
    }
}

/* Leaving narrow nodes out changes nothing about the others. */
static void check_pruning(const struct view *view)
{
    g_autoptr(GArray) all = tree_nodes(view, 0), wide = tree_nodes(view, 1.0 / 64);
    guint next = 0;
    for (guint i = 0; i < all->len; i++) {
        const struct tree_node *node = &g_array_index(all, struct tree_node, i);
        if (node->width * 64 < view->total)
            continue;
        assert_true(next < wide->len);
        assert_memory_equal(node, &g_array_index(wide, struct tree_node, next), sizeof(*node));
        next++;
    }
    assert_int_equal(next, wide->len);
}

static void views_keep_the_total(G_GNUC_UNUSED void **state)
{
    for (guint32 seed = 0; seed < SEEDS; seed++) {
        AUTO(profile) profile = random_profile(seed, 1000);
        struct view_options options = {{seed & 1, seed & 2, seed & 4, seed & 8, seed & 16, false},
                                       .reverse = seed % 3 == 0};
        AUTO(view) view = view_create(profile, "wall", &options, NULL);
        int64_t expected = 0, self = 0;
        for (event_id part = 0; part < 3; part++)
            expected += profile_total(profile, part, MEASURE_TIME);
        assert_int_equal(view->total, expected);
        check_tree(view);
        check_pruning(view);
        g_autoptr(GArray) totals_by_name = name_totals_frames(view, TOTALS_BY_SELF);
        for (guint i = 0; i < totals_by_name->len; i++) {
            const struct name_totals *name_totals = &g_array_index(totals_by_name, struct name_totals, i);
            assert_in_range(name_totals->total, name_totals->self, expected);
            self += name_totals->self;
        }
        assert_int_equal(self, expected);
    }
}

/* Adds a sample's value under its names, joined by a byte that sorts before any in a name. */
static void add_plainly(GTree *sums, const struct profile *profile, const struct sample *sample,
                        const struct view_options *options)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GString) name = g_string_new(NULL);
    if (name_process(name, profile, sample->labels, &options->naming))
        g_ptr_array_add(names, g_strdup(name->str));
    if (name_thread(name, profile, sample->labels, &options->naming))
        g_ptr_array_add(names, g_strdup(name->str));
    size_t depth;
    const frame_id *frames = profile_stack(profile, sample->stack, &depth);
    for (size_t i = 0; i < depth; i++) {
        name_frame(name, profile, frames[i], &options->naming);
        g_ptr_array_add(names, g_strdup(name->str));
    }
    if (names->len == 0)
        g_ptr_array_add(names, g_strdup(NAME_UNKNOWN));
    GString *line = g_string_new(NULL);
    for (guint i = 0; i < names->len; i++)
        g_string_append_printf(line, "%s\1", (char *)names->pdata[options->reverse ? names->len - 1 - i : i]);
    int64_t *sum = g_tree_lookup(sums, line->str), value = sample->values[MEASURE_TIME] + (sum ? *sum : 0);
    g_tree_insert(sums, g_string_free(line, FALSE), g_memdup2(&value, sizeof(value)));
}

static int compare_lines(const void *a, const void *b, G_GNUC_UNUSED void *data)
{
    return strcmp(a, b);
}

static void rows_are_the_plain_sums_in_order(G_GNUC_UNUSED void **state)
{
    for (guint32 seed = 0; seed < SEEDS; seed++) {
        AUTO(profile) profile = random_profile(seed * 7, 1000);
        struct view_options options = {{seed & 1, seed & 2, .lines = seed & 4}, .reverse = seed % 3 == 0};
        g_autoptr(GTree) sums = g_tree_new_full(compare_lines, NULL, g_free, g_free);
        size_t count;
        const struct sample *samples = profile_samples(profile, &count);
        for (size_t i = 0; i < count; i++) {
            if (samples[i].event < 3)
                add_plainly(sums, profile, &samples[i], &options);
        }
        AUTO(view) view = view_create(profile, "wall", &options, NULL);
        assert_int_equal(view->row_count, g_tree_nnodes(sums));
        g_auto(ViewReader) reader = view_reader_start(view);
        for (GTreeNode *sum = g_tree_node_first(sums); sum; sum = g_tree_node_next(sum)) {
            const struct view_row *row = view_reader_next(&reader);
            g_autoptr(GString) line = g_string_new(NULL);
            for (uint32_t at = 0; at < row->depth; at++)
                g_string_append_printf(line, "%s\1", view->names[view_frame_name(reader.frames[at])]);
            assert_string_equal(line->str, g_tree_node_key(sum));
            assert_int_equal(row->value, *(int64_t *)g_tree_node_value(sum));
        }
        assert_null(view_reader_next(&reader));
    }
}

static void check_well_formed(const char *name, const struct export_request *request)
{
    const struct export_format *format = export_format_find(name, NULL);
    if (request->before && !format->shows_difference)
        return;
    g_autoptr(GBytes) bytes = export_to_bytes(format, request, NULL);
    assert_non_null(bytes);
    gsize size;
    const char *text = g_bytes_get_data(bytes, &size);
    assert_true(g_utf8_validate_len(text, size, NULL));
    assert_null(memchr(text, '\x1b', size));
    if (strcmp(name, "svg") == 0) {
        g_autoptr(GMarkupParseContext) parser =
            g_markup_parse_context_new(&(const GMarkupParser){0}, 0, NULL, NULL);
        assert_true(g_markup_parse_context_parse(parser, text, (gssize)size, NULL));
        assert_true(g_markup_parse_context_end_parse(parser, NULL));
    } else if (strcmp(name, "data") == 0 || strcmp(name, "top") == 0 || strcmp(name, "source") == 0) {
        json_t *json = json_loadb(text, size, JSON_REJECT_DUPLICATES, NULL);
        assert_non_null(json);
        json_decref(json);
    }
}

static void every_format_is_well_formed_even_when_sums_overflow(G_GNUC_UNUSED void **state)
{
    static const char *const formats[] = {"folded", "svg", "html", "top", "source", "data"};
    static const char *const events[] = {"cpu", "wall", "tcp", "cpi"};
    for (guint32 seed = 0; seed < SEEDS; seed++) {
        AUTO(profile)
        profile = random_profile(seed, seed % 3 == 0 ? INT64_MAX : seed % 3 == 1 ? 1000 : INT64_MIN);
        AUTO(profile) before = seed % 5 == 0 ? random_profile(seed + 1, INT64_MAX) : NULL;
        g_auto(ExportOptions) options = {.json = true, .filter.hide_idle = seed & 1};
        assert_true(export_options_set(&options, seed & 8 ? "exclude" : "title", "a;b", NULL));
        struct export_request request = {profile, events[seed % G_N_ELEMENTS(events)], &options, before,
                                         .normalize = seed & 2};
        for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
            check_well_formed(formats[i], &request);
    }
}

static void nested_messages_get_their_length(G_GNUC_UNUSED void **state)
{
    static const size_t sizes[] = {0, 127, 128, 16383, 16384, 1 << 21};
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        g_autofree char *body = g_strnfill(sizes[i], 'x');
        g_autoptr(GString) out = g_string_new(NULL);
        size_t begun = protobuf_begin(out, 1000);
        protobuf_end(g_string_append(out, body), begun);
        struct reader reader = reader_over(out->str, out->len);
        assert_int_equal(reader_varint(&reader), 1000 << 3 | 2);
        assert_int_equal(reader_varint(&reader), sizes[i]);
        assert_string_equal(out->str + reader.position, body);
    }
}

static void figures_are_exact(G_GNUC_UNUSED void **state)
{
    g_autoptr(GString) text = g_string_new(NULL);
    figure_append_decimal(text, INT64_MIN, 0);
    figure_append_decimal(g_string_append_c(text, ' '), -50, 3);
    figure_append_decimal(g_string_append_c(text, ' '), 1000, 2);
    figure_append(g_string_append_c(text, ' '), &(struct view){.count_decimals = 1}, 12345678);
    figure_append_plain(g_string_append_c(text, ' '), &(struct view){.measure = MEASURE_TIME}, 1500);
    g_autoptr(GString) totals = g_string_new(NULL);
    struct view view = {VIEW_DIFFERENCE, .count_unit = "misses", .normalized = true, .total = 2,
                        .other_total = 1};
    figure_append_totals(totals, &view, NULL);
    assert_string_equal(totals->str, "1 miss before (scaled), 2 misses after");
    figure_append_percent(g_string_append_c(text, ' '), 1, 1600);
    assert_string_equal(text->str, "-9223372036854775808 -0.05 10 1,234,567.8 2 0.06%");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(views_keep_the_total),
        cmocka_unit_test(rows_are_the_plain_sums_in_order),
        cmocka_unit_test(every_format_is_well_formed_even_when_sums_overflow),
        cmocka_unit_test(nested_messages_get_their_length),
        cmocka_unit_test(figures_are_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
