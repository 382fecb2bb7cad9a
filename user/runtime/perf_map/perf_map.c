/* Each byte of the file is read once as it arrives, and leaves behind only the range of addresses of the
 * block that it is in. An address that is wanted later is sought in the blocks that could hold it, newest
 * first, since a later line wins. Lines carry no time, so each is dated by the read that finds it. */
#include "runtime/perf_map/perf_map.h"

#include <string.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/guarded_io.h"
#include "runtime/perf_map/file.h"
#include "runtime/perf_map/lines.h"

#define BLOCK_BYTES ((size_t)128 << 10)
#define MAX_FILE_BYTES ((uint64_t)8 << 30)
/* Beyond this many addresses, those that the current round does not want are forgotten. */
#define REMEMBERED_ADDRESSES 16384
#define FINGERPRINT_BYTES 512
/* An address is pending and then wanted, in arrays that may be half empty. */
#define ADDRESS_BYTES (3 * sizeof(struct wanted))
#define NAME_OVERHEAD_BYTES 48
/* A runtime may write a line this long after the code has begun to run. */
#define LATE_LINE_NS (30 * NS_PER_MS)

struct block {
    uint64_t offset;
    uint64_t size; /* whole lines */
    uint64_t low;
    uint64_t high;
};

struct wanted {
    uint64_t address;
    int64_t sampled_ns;   /* for the first time */
    uint64_t line_offset; /* where the name was found, plus one; 0 when it is not from the present file */
    char *name;           /* the latest; like the others, a GRefString */
    /* If other code has taken the address in this round: the first name, and the one until `reused_ns`. */
    char *first_name;
    char *previous_name;
    int64_t reused_ns;
    bool is_new; /* not sought in the blocks yet */
    bool is_in_round;
    bool lacks_memory; /* for its name, so it is sought anew in the next round */
};

struct perf_map {
    struct perf_map_file file;
    GArray *wanted;  /* struct wanted, by address */
    GArray *pending; /* struct wanted, since the last read */
    GArray *blocks;
    struct stat seen;
    uint64_t consumed_bytes;
    uint64_t fingerprint; /* of the first and the last bytes consumed */
    bool is_in_long_line;
    bool found;
    bool is_dump;
    struct stat glimpsed; /* at the last look, whether or not it could be read */
    int64_t looked_ns;
    int64_t written_ns;       /* of the lines that were read last */
    int64_t between_dumps_ns; /* half way from the last dump to the present one */
    struct memory_pool *pool;
    size_t charged_bytes;
    size_t measured_bytes;
};

/* One read of the lines that have been added. */
struct reading {
    uint64_t known_bytes;
    int64_t late_from_ns; /* code first sampled after this is what these lines describe */
    bool found_reuse;
};

static struct wanted *wanted_at(const struct perf_map *map, size_t index)
{
    return &g_array_index(map->wanted, struct wanted, index);
}

static void forget_earlier_names(struct wanted *wanted)
{
    g_clear_pointer(&wanted->first_name, g_ref_string_release);
    g_clear_pointer(&wanted->previous_name, g_ref_string_release);
}

static void wanted_clear(void *wanted)
{
    forget_earlier_names(wanted);
    g_clear_pointer(&((struct wanted *)wanted)->name, g_ref_string_release);
}

static size_t bytes_of_name(const char *name)
{
    return name ? strlen(name) + NAME_OVERHEAD_BYTES : 0;
}

static bool take_memory(struct perf_map *map, size_t bytes)
{
    bool is_taken = memory_pool_take(map->pool, bytes);
    map->charged_bytes += is_taken ? bytes : 0;
    return is_taken;
}

/* Neighbours often share one name. */
static void measure_memory(struct perf_map *map)
{
    size_t bytes =
        (map->wanted->len + map->pending->len) * ADDRESS_BYTES + map->blocks->len * 2 * sizeof(struct block);
    for (size_t i = 0; i < map->wanted->len; i++) {
        const struct wanted *wanted = wanted_at(map, i);
        if (i == 0 || wanted->name != wanted[-1].name)
            bytes += bytes_of_name(wanted->name);
        bytes += bytes_of_name(wanted->first_name) + bytes_of_name(wanted->previous_name);
    }
    memory_pool_recharge(map->pool, &map->charged_bytes, bytes);
    map->measured_bytes = bytes;
}

static uint64_t fingerprint(int fd, uint64_t size)
{
    char bytes[2][FINGERPRINT_BYTES] = {0};
    size_t count = MIN(size, FINGERPRINT_BYTES);
    if (guarded_pread(fd, bytes[0], count, 0) < 0 || guarded_pread(fd, bytes[1], count, size - count) < 0)
        return 0;
    return XXH3_64bits(bytes, sizeof(bytes));
}

static void remember_file(struct perf_map *map, int fd, const struct stat *status)
{
    map->seen = *status;
    map->fingerprint = fingerprint(fd, map->consumed_bytes);
}

/* OpenJ9 appends to what an earlier process with its PID left, so that much is passed over for good. */
static bool skip_if_stale(struct perf_map *map, int fd, const struct stat *status)
{
    if (map->found || !perf_map_file_is_stale(&map->file, status))
        return false;
    map->consumed_bytes = (uint64_t)status->st_size;
    remember_file(map, fd, status);
    return true;
}

struct perf_map *perf_map_create(pid_t pid, bool is_dump, struct memory_pool *pool)
{
    struct perf_map *map = g_new0(struct perf_map, 1);
    map->wanted = g_array_new(FALSE, FALSE, sizeof(struct wanted));
    map->pending = g_array_new(FALSE, FALSE, sizeof(struct wanted));
    map->blocks = g_array_new(FALSE, FALSE, sizeof(struct block));
    map->is_dump = is_dump;
    map->pool = pool;
    perf_map_file_init(&map->file, pid);
    struct stat status;
    AUTO_GUARDED_FD fd = perf_map_file_open(&map->file, &status);
    if (fd >= 0)
        skip_if_stale(map, fd, &status);
    return map;
}

void perf_map_destroy(struct perf_map *map)
{
    if (!map)
        return;
    perf_map_file_clear(&map->file);
    memory_pool_give_back(map->pool, map->charged_bytes);
    g_array_set_clear_func(map->wanted, wanted_clear);
    g_array_unref(map->wanted);
    g_array_unref(map->pending);
    g_array_unref(map->blocks);
    g_free(map);
}

bool perf_map_found(const struct perf_map *map)
{
    return map->found;
}

/* The index of the first wanted address that is not below this one. */
static size_t first_wanted_from(const struct perf_map *map, uint64_t address)
{
    size_t low = 0;
    for (size_t high = map->wanted->len; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (wanted_at(map, middle)->address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct wanted *find_wanted(const struct perf_map *map, uint64_t address)
{
    size_t index = first_wanted_from(map, address);
    return index < map->wanted->len && wanted_at(map, index)->address == address ? wanted_at(map, index)
                                                                                 : NULL;
}

void perf_map_want(struct perf_map *map, uint64_t address, int64_t time_ns)
{
    struct wanted *known = find_wanted(map, address);
    if (known)
        known->is_in_round = true;
    else if (take_memory(map, ADDRESS_BYTES))
        g_array_append_vals(map->pending,
                            &(struct wanted){address, time_ns, .is_new = true, .is_in_round = true}, 1);
}

static int compare_wanted(const void *left, const void *right)
{
    const struct wanted *a = left;
    const struct wanted *b = right;
    if (a->address == b->address)
        return (a->sampled_ns > b->sampled_ns) - (a->sampled_ns < b->sampled_ns);
    return a->address > b->address ? 1 : -1;
}

static void admit_pending(struct perf_map *map)
{
    if (map->pending->len == 0)
        return;
    g_array_append_vals(map->wanted, map->pending->data, map->pending->len);
    g_array_set_size(map->pending, 0);
    g_array_sort(map->wanted, compare_wanted);
    size_t kept = 0;
    for (size_t i = 0; i < map->wanted->len; i++) {
        if (kept == 0 || wanted_at(map, kept - 1)->address != wanted_at(map, i)->address)
            *wanted_at(map, kept++) = *wanted_at(map, i);
    }
    /* The same address may have been pending many times. */
    size_t repeated_bytes = MIN(map->charged_bytes, (map->wanted->len - kept) * ADDRESS_BYTES);
    memory_pool_recharge(map->pool, &map->charged_bytes, map->charged_bytes - repeated_bytes);
    g_array_set_size(map->wanted, (guint)kept);
}

void perf_map_end_round(struct perf_map *map)
{
    bool is_crowded = map->wanted->len > REMEMBERED_ADDRESSES || memory_pool_is_crowded(map->pool);
    size_t kept = 0;
    for (size_t i = 0; i < map->wanted->len; i++) {
        struct wanted wanted = *wanted_at(map, i);
        if ((is_crowded && !wanted.is_in_round) || wanted.lacks_memory) {
            wanted_clear(&wanted);
            continue;
        }
        forget_earlier_names(&wanted);
        wanted.is_in_round = false;
        *wanted_at(map, kept++) = wanted;
    }
    g_array_set_size(map->wanted, (guint)kept);
    measure_memory(map);
}

/* Whether the code that an address is named for was sampled, before a new line gave it to other code. A dump
 * describes one moment, and code is taken to be what the dump nearest to its first sample says. */
static bool ran_under_its_name(const struct perf_map *map, const struct wanted *wanted,
                               const struct reading *reading)
{
    if (!wanted->name || wanted->line_offset > reading->known_bytes)
        return false;
    return wanted->sampled_ns <
           (map->is_dump && !wanted->line_offset ? map->between_dumps_ns : reading->late_from_ns);
}

static void note_reuse(struct wanted *wanted, int64_t time_ns)
{
    char **earlier = wanted->first_name ? &wanted->previous_name : &wanted->first_name;
    g_clear_pointer(earlier, g_ref_string_release);
    *earlier = g_ref_string_acquire(wanted->name);
    wanted->reused_ns = time_ns;
}

/* A line that replaces another frees its name, which only a measurement shows. */
static bool take_name_memory(struct perf_map *map, const struct perf_map_line *line)
{
    size_t bytes = line->name_length + NAME_OVERHEAD_BYTES;
    if (!memory_pool_has_room(map->pool, bytes) &&
        map->charged_bytes > map->measured_bytes + map->measured_bytes / 8)
        measure_memory(map);
    return take_memory(map, bytes);
}

/* `reading` is NULL for a line that has been read before. */
static void apply_line(struct perf_map *map, const struct perf_map_line *line, uint64_t offset,
                       struct reading *reading)
{
    g_autoptr(GRefString) name = NULL;
    for (size_t i = first_wanted_from(map, line->start); i < map->wanted->len; i++) {
        struct wanted *wanted = wanted_at(map, i);
        if (wanted->address >= line->end)
            return;
        if (wanted->line_offset > offset)
            continue;
        /* An older name would be wrong. */
        if (wanted->lacks_memory || (!name && !take_name_memory(map, line))) {
            wanted_clear(wanted);
            wanted->lacks_memory = true;
            continue;
        }
        if (!name)
            name = g_ref_string_new_len(line->name, (gssize)line->name_length);
        if (reading && ran_under_its_name(map, wanted, reading) && strcmp(wanted->name, name) != 0) {
            note_reuse(wanted, map->written_ns);
            reading->found_reuse = true;
        }
        g_clear_pointer(&wanted->name, g_ref_string_release);
        wanted->name = g_ref_string_acquire(name);
        wanted->line_offset = offset + 1;
    }
}

/* Names the wanted addresses that the block's text covers, and notes the block's range. */
static void apply_block(struct perf_map *map, struct block *block, const char *text, struct reading *reading)
{
    block->low = UINT64_MAX;
    block->high = 0;
    struct perf_map_line line;
    for (const char *at = text; perf_map_next_line(&at, text + block->size, &line);) {
        block->low = MIN(block->low, line.start);
        block->high = MAX(block->high, line.end);
        apply_line(map, &line, block->offset + (uint64_t)(line.name - text), reading);
    }
}

static void keep_block(struct perf_map *map, struct block block)
{
    struct block *last =
        map->blocks->len ? &g_array_index(map->blocks, struct block, map->blocks->len - 1) : NULL;
    if (last && last->offset + last->size == block.offset && last->size + block.size <= BLOCK_BYTES)
        *last = (struct block){last->offset, last->size + block.size, MIN(last->low, block.low),
                               MAX(last->high, block.high)};
    else if (block.low < block.high)
        g_array_append_val(map->blocks, block);
}

/* Stops before a last line that has no line break yet, and passes over one that is longer than a block. */
static void read_new_lines(struct perf_map *map, int fd, uint64_t file_size, char *buffer,
                           struct reading *reading)
{
    while (map->consumed_bytes < file_size) {
        ssize_t count = guarded_pread(fd, buffer, BLOCK_BYTES, map->consumed_bytes);
        if (count <= 0)
            return;
        const char *end = (map->is_in_long_line ? memchr : memrchr)(buffer, '\n', (size_t)count);
        if (!end && (size_t)count < BLOCK_BYTES)
            return;
        struct block block = {.offset = map->consumed_bytes,
                              .size = end ? (uint64_t)(end + 1 - buffer) : BLOCK_BYTES};
        if (end && !map->is_in_long_line) {
            apply_block(map, &block, buffer, reading);
            keep_block(map, block);
        }
        map->is_in_long_line = !end;
        map->consumed_bytes += block.size;
    }
}

static bool is_to_be_sought(const struct wanted *wanted, int64_t before_ns)
{
    return wanted->is_new && wanted->sampled_ns < before_ns;
}

/* A line in a block that was read for another address may not be the last one for this address. */
static bool could_name_new_address(const struct perf_map *map, const struct block *block, int64_t before_ns)
{
    for (size_t i = first_wanted_from(map, block->low); i < map->wanted->len; i++) {
        const struct wanted *wanted = wanted_at(map, i);
        if (wanted->address >= block->high)
            break;
        if (is_to_be_sought(wanted, before_ns) && wanted->line_offset <= block->offset)
            return true;
    }
    return false;
}

/* Seeks those that were first sampled before `before_ns`, in what is before `before_offset`. */
static void seek_new_addresses(struct perf_map *map, int fd, uint64_t before_offset, int64_t before_ns,
                               char *buffer)
{
    for (size_t i = map->blocks->len; i-- > 0;) {
        struct block block = g_array_index(map->blocks, struct block, i);
        if (block.offset < before_offset && could_name_new_address(map, &block, before_ns) &&
            guarded_pread(fd, buffer, block.size, block.offset) == (ssize_t)block.size)
            apply_block(map, &block, buffer, NULL);
    }
    for (size_t i = 0; i < map->wanted->len; i++)
        wanted_at(map, i)->is_new &= !is_to_be_sought(wanted_at(map, i), before_ns);
}

static bool have_one_time(const struct stat *a, const struct stat *b)
{
    return a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

static bool was_rewritten(const struct perf_map *map, int fd, const struct stat *now)
{
    bool was_touched = !have_one_time(now, &map->seen);
    return now->st_ino != map->seen.st_ino || now->st_dev != map->seen.st_dev ||
           now->st_size < map->seen.st_size || (was_touched && now->st_size == map->seen.st_size) ||
           fingerprint(fd, map->consumed_bytes) != map->fingerprint;
}

/* The old names stay until a line replaces them: the code that they describe may be what was sampled. */
static void start_over(struct perf_map *map)
{
    map->consumed_bytes = 0;
    map->is_in_long_line = false;
    g_array_set_size(map->blocks, 0);
    for (size_t i = 0; i < map->wanted->len; i++)
        wanted_at(map, i)->line_offset = 0;
}

/* On the monotonic clock. The file's owner can set its time, and the wall clock can be stepped. */
static int64_t time_of_writing(const struct perf_map *map, const struct stat *status)
{
    int64_t now_ns = clock_monotonic_ns();
    int64_t unix_ns =
        add_saturating(multiply_saturating(status->st_mtim.tv_sec, NS_PER_S), status->st_mtim.tv_nsec);
    int64_t time_ns = add_saturating(unix_ns, now_ns - clock_unix_ns());
    return CLAMP(time_ns, map->looked_ns, now_ns);
}

static bool read_file(struct perf_map *map, int fd, const struct stat *status)
{
    int64_t earlier_ns = map->written_ns;
    if (!have_one_time(status, &map->seen))
        map->written_ns = time_of_writing(map, status);
    if (was_rewritten(map, fd, status)) {
        map->between_dumps_ns = (earlier_ns + map->written_ns) / 2;
        start_over(map);
    }
    g_autofree char *buffer = g_malloc(BLOCK_BYTES);
    struct reading reading = {map->consumed_bytes, .late_from_ns = map->looked_ns - LATE_LINE_NS};
    seek_new_addresses(map, fd, reading.known_bytes, reading.late_from_ns, buffer);
    read_new_lines(map, fd, (uint64_t)status->st_size, buffer, &reading);
    seek_new_addresses(map, fd, reading.known_bytes, INT64_MAX, buffer);
    remember_file(map, fd, status);
    map->found = true;
    return reading.found_reuse;
}

bool perf_map_refresh(struct perf_map *map)
{
    admit_pending(map);
    int64_t now_ns = clock_monotonic_ns();
    unsigned setbacks = guard_setbacks();
    struct stat status;
    AUTO_GUARDED_FD fd = perf_map_file_open(&map->file, &status);
    bool found_reuse = false;
    if (fd >= 0 && skip_if_stale(map, fd, &status))
        perf_map_file_refuse(&map->file, "it is older than the process");
    else if (fd >= 0 && (uint64_t)status.st_size > MAX_FILE_BYTES)
        perf_map_file_refuse(&map->file, "it is larger than 8 GiB");
    else if (fd >= 0)
        found_reuse = read_file(map, fd, &status);
    if (guard_setbacks() != setbacks)
        perf_map_file_refuse(&map->file, guarded_strerror(guard_last_setback()));
    map->looked_ns = now_ns;
    return found_reuse;
}

void perf_map_finish(struct perf_map *map)
{
    perf_map_refresh(map);
    perf_map_file_clear(&map->file);
}

bool perf_map_look(struct perf_map *map)
{
    int64_t now_ns = clock_monotonic_ns();
    struct stat before = map->glimpsed, *now = &map->glimpsed;
    /* One that an earlier process left may yet be replaced, so it is too soon to refuse it. */
    bool is_there =
        perf_map_file_glimpse(&map->file, now) && (map->found || !perf_map_file_is_stale(&map->file, now));
    bool has_changed =
        now->st_ino != before.st_ino || now->st_size != before.st_size || !have_one_time(now, &before);
    if (is_there && (has_changed || map->pending->len))
        return perf_map_refresh(map);
    admit_pending(map);
    map->looked_ns = now_ns;
    return false;
}

const char *perf_map_first_name(const struct perf_map *map, uint64_t address)
{
    const struct wanted *wanted = find_wanted(map, address);
    return !wanted ? NULL : wanted->first_name ? wanted->first_name : wanted->name;
}

const char *perf_map_later_name(const struct perf_map *map, uint64_t address, int64_t time_ns)
{
    const struct wanted *wanted = find_wanted(map, address);
    if (!wanted || !wanted->first_name)
        return NULL;
    return time_ns >= wanted->reused_ns ? wanted->name : wanted->previous_name;
}
