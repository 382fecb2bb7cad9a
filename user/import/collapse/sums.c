#include "import/collapse/sums.h"

#include "import/folded/line.h"
#include "import/samples/memo.h"
#include "profile/model/profile.h"

struct sum {
    uint32_t start, depth; /* within `frames` */
    int64_t weight;
};

struct collapse_sums {
    struct memo *numbers; /* of each stack within `sums` */
    GArray *sums;
    GArray *frames;
    /* The latest stack, at the end of `frames`. It is looked up when the next one comes, by which time its
     * part of `numbers` has reached the processor's cache. */
    struct sum pending;
    struct memo_key pending_key;
    /* Likewise the stack before it, whose weight is yet to be added to its sum. */
    uint32_t owed_number;
    int64_t owed_weight;
};

struct collapse_sums *collapse_sums_create(void)
{
    struct collapse_sums *sums = g_new0(struct collapse_sums, 1);
    sums->numbers = memo_create_unbounded();
    sums->sums = g_array_new(FALSE, FALSE, sizeof(struct sum));
    sums->frames = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    return sums;
}

void collapse_sums_destroy(struct collapse_sums *sums)
{
    if (!sums)
        return;
    memo_destroy(sums->numbers);
    g_array_unref(sums->sums);
    g_array_unref(sums->frames);
    g_free(sums);
}

/* Takes each of the two latest stacks a step further. */
static void settle(struct collapse_sums *sums)
{
    if (sums->owed_weight) {
        struct sum *sum = &g_array_index(sums->sums, struct sum, sums->owed_number);
        sum->weight = add_saturating(sum->weight, sums->owed_weight);
        sums->owed_weight = 0;
    }
    if (!sums->pending.depth)
        return;
    size_t count;
    const uint32_t *number = memo_find_key(sums->numbers, sums->pending_key, &count);
    if (number) {
        __builtin_prefetch(&g_array_index(sums->sums, struct sum, *number));
        g_array_set_size(sums->frames, sums->pending.start);
        sums->owed_number = *number;
        sums->owed_weight = sums->pending.weight;
    } else {
        memo_add(sums->numbers, &sums->sums->len, 1);
        g_array_append_val(sums->sums, sums->pending);
    }
    sums->pending.depth = 0;
}

void collapse_sums_add(struct collapse_sums *sums, const uint32_t *stack, size_t depth, int64_t weight)
{
    settle(sums);
    sums->pending = (struct sum){sums->frames->len, (uint32_t)depth, weight};
    sums->pending_key = memo_key_of((struct substring){(const char *)stack, depth * sizeof(*stack)});
    memo_prefetch(sums->numbers, sums->pending_key);
    g_array_append_vals(sums->frames, stack, (guint)depth);
}

/* Rows are sorted a frame at a time, from the root. That reads each frame once, where comparing whole stacks
 * would fetch their shared beginnings again and again. */
struct row {
    const uint32_t *stack;
    uint32_t left; /* how many of its frames come after `name` */
    uint32_t name;
    int64_t weight;
};

/* Rows that begin alike, and the length of that beginning in the line. */
struct group {
    struct row *first, *end;
    size_t prefix_bytes;
};

struct writing {
    struct substring *names;
    GArray *groups; /* yet to be written, the next one last; each is sorted by `name` */
    GString *line, *guarded;
    FILE *out;
};

/* The byte at that place in the name, or what follows the name in the line: -1 for the end. */
static int byte_at(const struct row *row, struct substring name, size_t place)
{
    if (place < name.length)
        return (unsigned char)name.text[place];
    return row->left ? ';' : -1;
}

static bool share_frame(const struct row *a, const struct row *b)
{
    return a->name == b->name && !a->left == !b->left;
}

static int compare_frames(const void *left, const void *right, void *names)
{
    const struct row *a = left, *b = right;
    if (share_frame(a, b))
        return 0;
    struct substring first = ((struct substring *)names)[a->name],
                     second = ((struct substring *)names)[b->name];
    size_t common = MIN(first.length, second.length);
    int order = memcmp(first.text, second.text, common);
    return order ? order : byte_at(a, first, common) - byte_at(b, second, common);
}

/* Moves the rows on to their next frame, and sorts them by it. */
static void descend(struct writing *writing, struct row *first, struct row *end)
{
    bool is_sorted = true;
    for (struct row *row = first; row < end; row++) {
        row->name = row->stack[--row->left];
        is_sorted &= share_frame(first, row);
    }
    if (!is_sorted)
        qsort_r(first, (size_t)(end - first), sizeof(*first), compare_frames, writing->names);
    struct group group = {first, end, writing->line->len};
    g_array_append_val(writing->groups, group);
}

static void append_name(GString *line, struct substring name, char separator)
{
    size_t start = line->len;
    g_string_set_size(line, start + name.length + 1);
    memcpy(line->str + start, name.text, name.length);
    line->str[start + name.length] = separator;
}

static void finish_line(struct writing *writing, const struct row *row)
{
    GString *line = writing->line;
    for (uint32_t left = row->left; left--;)
        append_name(line, writing->names[row->stack[left]], left ? ';' : ' ');
    size_t stack_end = line->len - 1;
    char weight[sizeof("-9223372036854775808")];
    g_string_append_len(line, weight, g_snprintf(weight, sizeof(weight), "%" G_GINT64_FORMAT, row->weight));
    /* The next line reuses the start of this one, so the guards go on a copy. */
    GString *guarded =
        g_string_append_len(g_string_truncate(writing->guarded, 0), line->str, (gssize)line->len);
    folded_guard(guarded, 0, stack_end, FOLDED_KEEP_LINE);
    g_string_append_c(guarded, '\n');
    fwrite_unlocked(guarded->str, 1, guarded->len, writing->out);
}

/* Takes the rows that share the first frame of the next group. */
static void write_step(struct writing *writing)
{
    struct group *group = &g_array_index(writing->groups, struct group, writing->groups->len - 1);
    struct row *first = group->first, *end = first + 1;
    while (end < group->end && share_frame(first, end))
        end++;
    append_name(g_string_truncate(writing->line, group->prefix_bytes), writing->names[first->name],
                first->left ? ';' : ' ');
    group->first = end;
    if (end == group->end)
        g_array_set_size(writing->groups, writing->groups->len - 1);
    if (end == first + 1)
        finish_line(writing, first);
    else
        descend(writing, first, end);
}

void collapse_sums_write(struct collapse_sums *sums, const struct interner *names, FILE *out)
{
    while (sums->pending.depth || sums->owed_weight)
        settle(sums);
    size_t count = sums->sums->len;
    uint32_t name_count = interner_count(names);
    if (count == 0 || name_count == 0)
        return;
    g_autofree struct substring *texts = g_new(struct substring, name_count);
    for (uint32_t i = 0; i < name_count; i++)
        texts[i].text = interner_get(names, i, &texts[i].length);
    g_autofree struct row *rows = g_new(struct row, count);
    for (size_t i = 0; i < count; i++) {
        struct sum sum = g_array_index(sums->sums, struct sum, i);
        rows[i] = (struct row){&g_array_index(sums->frames, uint32_t, sum.start), sum.depth, 0, sum.weight};
    }
    g_autoptr(GArray) groups = g_array_new(FALSE, FALSE, sizeof(struct group));
    g_autoptr(GString) line = g_string_new(NULL);
    g_autoptr(GString) guarded = g_string_new(NULL);
    struct writing writing = {texts, groups, line, guarded, out};
    descend(&writing, rows, rows + count);
    while (groups->len)
        write_step(&writing);
}
