#include "symbolize/symbol_files.h"

#include <string.h>

#include "base/clock.h"
#include "base/guarded_io.h"
#include "base/notice.h"
#include "object/elf/contents.h"
#include "object/elf/layout.h"
#include "object/symbols/debug_file.h"
#include "object/symbols/debuginfod.h"
#include "object/symbols/folder_index.h"

#define MAX_DWARF_BYTES ((size_t)4 << 30)
#define DOWNLOAD_LIMIT_NS (600 * NS_PER_S)
/* How long a search that left something to wish for stands. */
#define RETRY_NS (10 * NS_PER_S)
#define MAX_KEPT_BUILDS 128
#define MAX_KEPT_BYTES ((size_t)1 << 30)
/* A request begins downloads only for so long, and gives each so long. */
#define REQUEST_ASKING_NS (10 * NS_PER_S)
#define REQUEST_DOWNLOAD_LIMIT_NS (60 * NS_PER_S)
/* A fleet has hundreds of builds. */
#define MAX_MISSING_ON_TERMINAL 10
#define MAX_MISSING_IN_ANSWER 3

struct kept_build {
    struct build build;
    char *id;
    bool sought_names, sought_layout;
    int64_t found_ns;
};

struct symbol_files {
    struct folder_index *index;
    bool has_folders, answers_requests;
    GMutex lock;
    int64_t begun_ns;
    GQueue kept;         /* the latest first */
    GHashTable *notices; /* that have been given */
};

struct candidate {
    struct elf_image *image; /* NULL once an object has taken it */
    char *path;
};

struct search {
    struct symbol_files *files;
    const char *build_id, *module;
    GArray *candidates;
};

struct symbol_files *symbol_files_create(char *const *folders, GError **error)
{
    struct folder_index *index = folder_index_create(folders, error);
    if (!index)
        return NULL;
    struct symbol_files *files = g_new(struct symbol_files, 1);
    *files = (struct symbol_files){.index = index,
                                   .has_folders = folders && *folders,
                                   .notices = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    g_mutex_init(&files->lock);
    return files;
}

static void destroy_kept(void *data)
{
    struct kept_build *kept = data;
    object_file_destroy(kept->build.object);
    g_free(kept->build.missing_shared_id);
    g_array_unref(kept->build.layout);
    g_free(kept->id);
    g_free(kept);
}

void symbol_files_destroy(struct symbol_files *files)
{
    if (!files)
        return;
    g_queue_clear_full(&files->kept, destroy_kept);
    folder_index_destroy(files->index);
    g_hash_table_unref(files->notices);
    g_mutex_clear(&files->lock);
    g_free(files);
}

bool symbol_files_are_wanted(const struct symbol_files *files)
{
    return files->has_folders || debuginfod_is_set();
}

void symbol_files_answer_requests(struct symbol_files *files)
{
    files->answers_requests = true;
}

/* Takes over the text. */
static void tell(struct symbol_files *files, char *text)
{
    if (g_hash_table_add(files->notices, text))
        notice("%s", text);
}

void symbol_files_begin(struct symbol_files *files)
{
    /* The wait for another's turn counts. */
    int64_t begun_ns = clock_monotonic_ns();
    g_mutex_lock(&files->lock);
    files->begun_ns = begun_ns;
}

void symbol_files_end(struct symbol_files *files, const GPtrArray *missing)
{
    guint most = files->answers_requests ? MAX_MISSING_IN_ANSWER
                 : isatty(STDERR_FILENO) ? MAX_MISSING_ON_TERMINAL
                                         : missing->len;
    for (guint i = 0; i < MIN(most, missing->len); i++)
        tell(files, g_strdup(missing->pdata[i]));
    if (missing->len > most)
        tell(files, g_strdup_printf("%u more files lack names or lines; %s", missing->len - most,
                                    files->answers_requests ? "hearth query --symbols lists them"
                                                            : "2>FILE gets the whole list"));
    if (files->answers_requests)
        g_hash_table_remove_all(files->notices);
    g_mutex_unlock(&files->lock);
}

static void clear_candidate(void *data)
{
    struct candidate *candidate = data;
    elf_image_destroy(candidate->image);
    g_free(candidate->path);
}

static GArray *create_candidates(void)
{
    GArray *candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));
    g_array_set_clear_func(candidates, clear_candidate);
    return candidates;
}

/* Every file comes in here. Takes over `fd`, which may be negative. */
static bool add_candidate(struct search *search, int fd, const char *path)
{
    AUTO(elf_image) image = fd < 0 ? NULL : elf_image_open(fd, NULL);
    if (!image || strcmp(image->build_id, search->build_id) != 0)
        return false;
    struct candidate candidate = {g_steal_pointer(&image), g_strdup(path)};
    g_array_append_val(search->candidates, candidate);
    return true;
}

static void add_local(struct search *search)
{
    const GPtrArray *paths = folder_index_find(search->files->index, search->build_id);
    for (guint i = 0; paths && i < paths->len; i++)
        add_candidate(search, guarded_open_file(-1, paths->pdata[i], 0), paths->pdata[i]);
    g_autofree char *installed = debug_file_installed_path(search->build_id);
    if (installed)
        add_candidate(search, guarded_open_file(-1, installed, 0), installed);
}

static void add_download(struct search *search, bool is_for_program)
{
    struct symbol_files *files = search->files;
    struct debuginfod_request request = {search->build_id, is_for_program, DOWNLOAD_LIMIT_NS, search->module};
    if (files->answers_requests) {
        bool has_time = clock_monotonic_ns() - files->begun_ns <= REQUEST_ASKING_NS;
        request.limit_ns = has_time ? REQUEST_DOWNLOAD_LIMIT_NS : 0;
        request.subject = NULL;
    }
    g_autofree char *path = NULL;
    int fd = debuginfod_fetch(&request, &path);
    if (fd >= 0 && !add_candidate(search, fd, path))
        tell(files, g_strdup_printf("what debuginfod sent for %s does not have that build ID, and "
                                    "is not used; to ask again, delete %s",
                                    search->build_id, path));
}

static struct elf_image *take_shared(struct search *search)
{
    for (guint i = 0; i < search->candidates->len; i++) {
        struct elf_image **image = &g_array_index(search->candidates, struct candidate, i).image;
        if (elf_debug_section(*image, "info") || elf_debug_section(*image, "str"))
            return g_steal_pointer(image);
    }
    return NULL;
}

/* dwz's file has a build ID of its own. `missing_id` gets that if the file is not found. */
static struct elf_image *find_shared(const struct search *outer, const struct elf_image *debug,
                                     char **missing_id)
{
    g_autofree char *path = NULL;
    g_autofree char *build_id = debug_file_shared_link(debug, &path);
    if (!build_id)
        return NULL;
    g_autoptr(GArray) candidates = create_candidates();
    struct search search = {outer->files, build_id, outer->module, candidates};
    add_local(&search);
    if (*path == '/')
        add_candidate(&search, guarded_open_file(-1, path, 0), path);
    struct elf_image *shared = take_shared(&search);
    if (!shared) {
        add_download(&search, false);
        shared = take_shared(&search);
    }
    if (!shared)
        *missing_id = g_steal_pointer(&build_id);
    return shared;
}

/* DWARF is best, and then a full symbol table. Code brings Go's table and MiniDebugInfo. */
static int worth_of(const struct elf_image *image)
{
    return !image ? -1
                  : 4 * (elf_debug_section(image, "info") != NULL) +
                        2 * (elf_image_section_of_type(image, SHT_SYMTAB) != NULL) +
                        (elf_image_section(image, ".text") != NULL);
}

static struct candidate *best_candidate(const struct search *search)
{
    struct candidate *best = NULL;
    for (guint i = 0; i < search->candidates->len; i++) {
        struct candidate *candidate = &g_array_index(search->candidates, struct candidate, i);
        if (worth_of(candidate->image) > worth_of(best ? best->image : NULL))
            best = candidate;
    }
    return best;
}

static void open_candidate(const struct search *search, struct candidate *candidate, struct build *build)
{
    g_clear_pointer(&build->object, object_file_destroy);
    g_clear_pointer(&build->missing_shared_id, g_free);
    struct elf_image *shared = find_shared(search, candidate->image, &build->missing_shared_id);
    build->object = object_file_open_alone(g_steal_pointer(&candidate->image), shared, candidate->path);
    object_file_limit_dwarf(build->object, MAX_DWARF_BYTES);
    build->has_dwarf = object_file_has_dwarf(build->object);
}

/* Goes through those that have DWARF until one's can be read. A damaged one stays for its symbols' sake. */
static void open_with_dwarf(const struct search *search, struct build *build)
{
    struct candidate *best;
    while (!build->has_dwarf && (best = best_candidate(search)) && elf_debug_section(best->image, "info"))
        open_candidate(search, best, build);
}

/* From the candidates that state it, or else from the others. */
static bool take_layout(const struct search *search, bool must_be_stated, struct build *build)
{
    for (guint i = 0; i < search->candidates->len; i++) {
        const struct elf_image *image = g_array_index(search->candidates, struct candidate, i).image;
        if (!image || (must_be_stated && !elf_layout_is_stated(image)))
            continue;
        elf_layout_add(build->layout, image);
        build->fixed_entry = image->type == ET_EXEC ? image->entry : 0;
    }
    return build->layout->len > 0;
}

static bool has_candidate_with_dwarf(const struct search *search)
{
    const struct candidate *best = best_candidate(search);
    return best && elf_debug_section(best->image, "info");
}

static bool has_names(const struct elf_image *image)
{
    return elf_debug_section(image, "info") || elf_image_section_of_type(image, SHT_SYMTAB);
}

static void search_for(struct symbol_files *files, const struct build_request *request, struct build *build)
{
    g_autoptr(GArray) candidates = create_candidates();
    struct search search = {files, request->build_id, request->module, candidates};
    add_local(&search);
    bool asks_at_once = !has_candidate_with_dwarf(&search);
    if (asks_at_once)
        add_download(&search, false);
    bool has_layout = take_layout(&search, true, build);
    /* A server has a program with only a symbol table, or only Go's, as a program and not as a debug file. */
    const struct candidate *best = best_candidate(&search);
    if (best && has_names(best->image) ? request->needs_layout && !has_layout : request->needs_names)
        add_download(&search, true);
    if (!has_layout && !take_layout(&search, true, build))
        take_layout(&search, false, build);

    open_with_dwarf(&search, build);
    if (!build->has_dwarf && !asks_at_once) {
        add_download(&search, false);
        open_with_dwarf(&search, build);
    }
    if (!build->object && best_candidate(&search))
        open_candidate(&search, best_candidate(&search), build);
}

static bool is_build_id(const char *text)
{
    size_t length = strspn(text, "0123456789abcdef");
    return !text[length] && length % 2 == 0 && length > 0 && length / 2 <= ELF_MAX_BUILD_ID_BYTES;
}

static bool still_serves(const struct kept_build *kept, const struct build_request *request)
{
    const struct build *build = &kept->build;
    if ((request->needs_layout && !kept->sought_layout) ||
        (request->needs_names && !kept->sought_names && !build->object))
        return false;
    if (build->has_dwarf && !object_file_has_dwarf(build->object))
        return false; /* it has been written over */
    return (build->has_dwarf && !build->missing_shared_id &&
            (build->layout->len || !request->needs_layout)) ||
           clock_monotonic_ns() - kept->found_ns < RETRY_NS;
}

static int compare_ids(const void *kept, const void *build_id)
{
    return strcmp(((const struct kept_build *)kept)->id, build_id);
}

static void make_room(struct symbol_files *files)
{
    size_t bytes = 0;
    guint count = 0;
    for (const GList *link = files->kept.head; link && count < MAX_KEPT_BUILDS; link = link->next, count++) {
        const struct object_file *object = ((const struct kept_build *)link->data)->build.object;
        if ((bytes += object ? object_file_memory_bytes(object) : 0) > MAX_KEPT_BYTES)
            break;
    }
    while (files->kept.length > count)
        destroy_kept(g_queue_pop_tail(&files->kept));
}

const struct build *symbol_files_find(struct symbol_files *files, const struct build_request *request)
{
    GList *link = g_queue_find_custom(&files->kept, request->build_id, compare_ids);
    struct kept_build *kept = link ? link->data : NULL;
    if (link)
        g_queue_delete_link(&files->kept, link);
    if (kept && !still_serves(kept, request))
        g_clear_pointer(&kept, destroy_kept);
    if (!kept) {
        make_room(files);
        kept = g_new(struct kept_build, 1);
        *kept = (struct kept_build){.build.layout = g_array_new(FALSE, FALSE, sizeof(struct elf_segment)),
                                    .id = g_strdup(request->build_id),
                                    .sought_names = request->needs_names,
                                    .sought_layout = request->needs_layout};
        /* It comes from a file or a server, and goes into paths and URLs. */
        if (is_build_id(request->build_id))
            search_for(files, request, &kept->build);
        kept->found_ns = clock_monotonic_ns();
    }
    g_queue_push_head(&files->kept, kept);
    return &kept->build;
}
