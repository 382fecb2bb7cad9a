#include "export/lines/excerpts.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/guarded_io.h"
#include "base/interner.h"
#include "base/text.h"
#include "export/lines/mentions.h"
#include "export/lines/source_search.h"
#include "export/lines/source_text.h"

enum {
    LARGEST_FILE_BYTES = 16 << 20,
    MOST_READ_BYTES = 256 << 20,
    MOST_KEPT_BYTES = 8 << 20,
    LINE_OVERHEAD_BYTES = 32,
    MOST_FUNCTIONS = 16,
};

struct entry {
    struct excerpt excerpt;
    GArray *numbers;      /* of the lines that were added */
    GPtrArray *functions; /* the names of the first few */
    int vote;             /* 1 if the text bears out that it is the profile's file, -1 if it cannot be */
};

struct excerpts {
    struct interner *files;
    GPtrArray *entries; /* numbered like the files */
    int64_t read_bytes, kept_bytes;
};

static void destroy_entry(void *data)
{
    struct entry *entry = data;
    g_free(entry->excerpt.file);
    g_free(entry->excerpt.found);
    g_clear_pointer(&entry->excerpt.lines, g_array_unref);
    g_array_unref(entry->numbers);
    g_ptr_array_unref(entry->functions);
    g_free(entry);
}

struct excerpts *excerpts_create(void)
{
    struct excerpts *excerpts = g_new0(struct excerpts, 1);
    excerpts->files = interner_create();
    excerpts->entries = g_ptr_array_new_with_free_func(destroy_entry);
    return excerpts;
}

void excerpts_destroy(struct excerpts *excerpts)
{
    if (!excerpts)
        return;
    interner_destroy(excerpts->files);
    g_ptr_array_unref(excerpts->entries);
    g_free(excerpts);
}

static void add_function(struct entry *entry, const char *function)
{
    if (entry->functions->len < MOST_FUNCTIONS &&
        !g_ptr_array_find_with_equal_func(entry->functions, function, g_str_equal, NULL))
        g_ptr_array_add(entry->functions, g_strdup(function));
}

uint32_t excerpts_add(struct excerpts *excerpts, const char *file, uint32_t line, const char *function)
{
    uint32_t number = interner_add(excerpts->files, file, strlen(file));
    if (number == excerpts->entries->len) {
        struct entry *fresh = g_new(struct entry, 1);
        *fresh = (struct entry){.excerpt.file = g_strdup(file),
                                .numbers = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
                                .functions = g_ptr_array_new_with_free_func(g_free)};
        g_ptr_array_add(excerpts->entries, fresh);
    }
    struct entry *entry = excerpts->entries->pdata[number];
    if (line)
        g_array_append_val(entry->numbers, line);
    if (function)
        add_function(entry, function);
    return number;
}

static bool ends_too_soon(const struct entry *entry, const struct source_text *text)
{
    const GArray *numbers = entry->numbers;
    uint32_t last = numbers->len ? g_array_index(numbers, uint32_t, numbers->len - 1) : 0;
    /* A script may return just after its last line. Kotlin numbers the lines that it inlines from there on.
     */
    return last > source_text_line_count(text) + 1 && !g_str_has_suffix(entry->excerpt.file, ".kt");
}

/* It is at the very path, or on the JVM has the package and the name. Its functions are then not looked for,
 * since macros and compilers make names that no source has. */
static bool is_proved_by_path(const struct source_match *match)
{
    static const char *const endings[] = {".java", ".kt", ".scala", ".groovy", ".clj", NULL};
    const char *ending = strrchr(match->path, '.');
    return match->is_original || (match->covers_path && ending && g_strv_contains(endings, ending));
}

static int vote_by_functions(const struct entry *entry, const struct source_text *text)
{
    unsigned counts[MENTION_KINDS] = {0};
    for (guint i = 0; i < entry->functions->len; i++)
        counts[mention_of(text, entry->functions->pdata[i])]++;
    if (counts[MENTION_NONE] == entry->functions->len)
        return -1;
    return counts[MENTION_WHOLE] > 2 * (counts[MENTION_NONE] + counts[MENTION_PARTIAL]);
}

static int compare_numbers(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) - (*(const uint32_t *)a < *(const uint32_t *)b);
}

static void clear_line(void *line)
{
    g_free(((struct excerpt_line *)line)->text);
}

/* NULL once too much is kept. */
static GArray *cut_lines(struct excerpts *excerpts, const GArray *numbers, struct source_text *text)
{
    g_autoptr(GArray) lines = g_array_new(FALSE, FALSE, sizeof(struct excerpt_line));
    g_array_set_clear_func(lines, clear_line);
    int64_t kept_bytes = excerpts->kept_bytes;
    for (uint32_t i = 0, next = 1; i < numbers->len; i++) {
        uint32_t middle = g_array_index(numbers, uint32_t, i);
        if (middle > source_text_line_count(text))
            break;
        uint32_t last = MIN(middle + EXCERPT_CONTEXT_LINES, source_text_line_count(text));
        for (next = MAX(next, middle - MIN(middle, EXCERPT_CONTEXT_LINES)); next <= last; next++) {
            struct excerpt_line line = {next, source_text_line(text, next)};
            g_array_append_val(lines, line);
            kept_bytes += (int64_t)strlen(line.text) + LINE_OVERHEAD_BYTES;
            if (kept_bytes > MOST_KEPT_BYTES)
                return NULL;
        }
    }
    excerpts->kept_bytes = kept_bytes;
    return g_steal_pointer(&lines);
}

static bool begins_with(const char *line, const char *start)
{
    return line && g_str_has_prefix(line + strspn(line, " "), start);
}

/* An edit moves lines, and some samples then fall where there is no code. A script begins at line 1, whatever
 * that holds. */
static bool has_samples_without_code(const struct entry *entry)
{
    for (guint i = 0; i < entry->numbers->len; i++) {
        uint32_t number = g_array_index(entry->numbers, uint32_t, i);
        const char *line = number > 1 ? excerpt_text(&entry->excerpt, number) : NULL;
        const char *above = excerpt_text(&entry->excerpt, number - 1);
        bool is_in_block = begins_with(line, "* ") && (begins_with(above, "*") || begins_with(above, "/*"));
        if ((line && !*line) || begins_with(line, "//") || begins_with(line, "# ") || is_in_block)
            return true;
    }
    return false;
}

/* Returns the problem. */
static const char *read_entry(struct excerpts *excerpts, struct entry *entry,
                              const struct source_match *match, int64_t start_unix_ns)
{
    static const char over_limit[] = "is past the limit on all source text; filter the profile";
    if (!match->folder)
        return match->is_ambiguous ? "matches several files; give --source the folder nearest to its own"
                                   : "is in no folder of --source";
    AUTO_GUARDED_FD fd = source_match_open(match);
    struct stat status;
    if (fd < 0 || guarded_fstat(fd, &status) != 0)
        return "cannot be read";
    if (status.st_size > LARGEST_FILE_BYTES)
        return "is larger than 16 MiB";
    if ((excerpts->read_bytes += status.st_size) > MOST_READ_BYTES)
        return over_limit;
    g_autofree char *bytes = g_malloc((size_t)status.st_size + 1);
    if (guarded_pread(fd, bytes, (size_t)status.st_size, 0) != status.st_size)
        return "cannot be read";
    AUTO(source_text) text = source_text_create(bytes, (size_t)status.st_size);
    if (!text)
        return "is not text";
    g_array_sort(entry->numbers, compare_numbers);
    bool is_short = ends_too_soon(entry, text);
    entry->vote = is_short ? -1 : is_proved_by_path(match) ? 1 : vote_by_functions(entry, text);
    if (entry->vote < 0)
        return is_short ? "has lines past the end of the folder's file, which must be another version"
                        : "has functions that the folder's file of that name does not mention";
    if (!(entry->excerpt.lines = cut_lines(excerpts, entry->numbers, text)))
        return over_limit;
    entry->excerpt.found = text_printable(match->path);
    /* Of a copy, the time says only when it was made. */
    if (match->is_original && start_unix_ns > 0 && status.st_mtime > start_unix_ns / NS_PER_S)
        entry->excerpt.doubt = "has changed since the recording began, so its lines may have moved";
    else if (has_samples_without_code(entry))
        entry->excerpt.doubt =
            "has samples on blank lines or comments, so the text may be of another version";
    entry->vote = entry->excerpt.doubt ? 0 : entry->vote;
    return NULL;
}

static void withdraw_text(struct excerpt *excerpt, const char *problem)
{
    g_clear_pointer(&excerpt->found, g_free);
    g_clear_pointer(&excerpt->lines, g_array_unref);
    *excerpt = (struct excerpt){excerpt->file, .problem = problem};
}

/* Many trees have an index.js or a src/lib.rs. So where the paths differ, the files that would have been
 * moved together must bear out that they were. */
static void withdraw_namesakes(const struct excerpts *excerpts, const struct source_match *matches)
{
    g_autoptr(GHashTable) votes = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < excerpts->entries->len; i++) {
        const struct entry *entry = excerpts->entries->pdata[i];
        if (entry->vote) {
            int sum = GPOINTER_TO_INT(g_hash_table_lookup(votes, matches[i].move)) + entry->vote;
            g_hash_table_insert(votes, matches[i].move, GINT_TO_POINTER(sum));
        }
    }
    for (guint i = 0; i < excerpts->entries->len; i++) {
        struct excerpt *excerpt = &((struct entry *)excerpts->entries->pdata[i])->excerpt;
        if (!excerpt->lines || (matches[i].covers_place && matches[i].covers_path) ||
            GPOINTER_TO_INT(g_hash_table_lookup(votes, matches[i].move)) > 0)
            continue;
        withdraw_text(excerpt, "has a namesake in the folder, but nothing shows that they are the same file");
    }
}

/* False after a setback. */
static bool read_entries(struct excerpts *excerpts, char *const *folders, int64_t start_unix_ns)
{
    uint32_t count = excerpts_count(excerpts);
    g_autofree const char **files = g_new(const char *, count + 1);
    for (uint32_t i = 0; i < count; i++)
        files[i] = excerpts_at(excerpts, i)->file;
    unsigned setbacks = guard_setbacks();
    g_autoptr(GArray) matches = source_search(folders, files, count);
    for (uint32_t i = 0; i < count && guard_setbacks() == setbacks; i++) {
        struct entry *entry = excerpts->entries->pdata[i];
        const struct source_match *match = &g_array_index(matches, struct source_match, i);
        entry->excerpt.problem = read_entry(excerpts, entry, match, start_unix_ns);
        entry->excerpt.is_absent = !match->folder && !match->is_ambiguous;
    }
    if (guard_setbacks() != setbacks)
        return false;
    withdraw_namesakes(excerpts, (const void *)matches->data);
    return true;
}

void excerpts_read(struct excerpts *excerpts, char *const *folders, const struct profile *profile)
{
    if (!folders || !*folders)
        return;
    guard_start();
    if (!read_entries(excerpts, folders, profile_time_range(profile).start_unix_ns)) {
        const char *problem = guard_last_setback() == ETIME
                                  ? "has no text, since a folder of --source does not answer"
                                  : "has no text, since hearth has run out of descriptors or memory";
        for (guint i = 0; i < excerpts->entries->len; i++)
            withdraw_text(&((struct entry *)excerpts->entries->pdata[i])->excerpt, problem);
    }
    guard_stop();
}

uint32_t excerpts_count(const struct excerpts *excerpts)
{
    return excerpts->entries->len;
}

const struct excerpt *excerpts_at(const struct excerpts *excerpts, uint32_t number)
{
    return &((const struct entry *)excerpts->entries->pdata[number])->excerpt;
}

const char *excerpt_text(const struct excerpt *excerpt, uint32_t line)
{
    const GArray *lines = excerpt->lines;
    const struct excerpt_line *found =
        lines && lines->len ? bsearch(&line, lines->data, lines->len, sizeof(*found), compare_numbers) : NULL;
    return found ? found->text : NULL;
}
