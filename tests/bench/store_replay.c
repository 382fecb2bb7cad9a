/* store_replay RECORDING STORE: stores ten days of windows that are drawn from a recording.
 *
 * Each window of ten seconds has 2,000 distinct stacks, of which 20 have never been seen before. The
 * recording's own stacks are used first; after them, a new stack is one of those with one or two more of its
 * frames on top. The first day is stored window by window, after which this prints its figures and waits for
 * a line. The other nine are stored as the hourly sums that rolling up leaves of them, which is much quicker.
 * A query over all ten reads the same sums of days either way.
 */
#include <err.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>

#include "base/clock.h"
#include "export/pprof.h"
#include "import/import.h"
#include "profile/model/copier.h"
#include "store/store.h"

enum {
    STACKS_PER_WINDOW = 2000,
    NEW_STACKS_PER_WINDOW = 20,
    WINDOWS_PER_DAY = 8640,
    WINDOWS_PER_SUM = 360,
    DAYS = 10,
    WINDOWS_PER_PPROF = 96,
};
#define WINDOW_NS (10 * NS_PER_S)
/* At 09:20, so that a day's query does not happen to be one sum. */
#define START_UNIX_NS ((INT64_C(20000) * 86400 + 33600) * NS_PER_S)

struct replay {
    const struct profile *recording;
    GArray *real;  /* a sample for each distinct stack of the recording */
    GArray *names; /* a frame for each distinct name */
    GRand *random;
    uint32_t serials[STACKS_PER_WINDOW]; /* the stacks of the present window */
    uint32_t next_serial;
    int64_t windows;
    int64_t total;
};

static void find_material(struct replay *replay)
{
    const struct profile *recording = replay->recording;
    g_autofree bool *seen_stacks = g_new0(bool, profile_stack_count(recording));
    g_autofree bool *seen_names = g_new0(bool, profile_string_count(recording));
    size_t count;
    const struct sample *samples = profile_samples(recording, &count);
    for (size_t i = 0; i < count; i++) {
        if (!seen_stacks[samples[i].stack])
            g_array_append_vals(replay->real, &samples[i], 1);
        seen_stacks[samples[i].stack] = true;
    }
    for (frame_id id = 0; id < profile_frame_count(recording); id++) {
        if (!seen_names[profile_frame(recording, id)->name])
            g_array_append_val(replay->names, id);
        seen_names[profile_frame(recording, id)->name] = true;
    }
    if (replay->real->len < STACKS_PER_WINDOW)
        errx(1, "the recording has only %u distinct stacks", replay->real->len);
}

static void add_stack(struct replay *replay, struct profile *window, struct copier *copier, uint32_t serial,
                      int64_t count)
{
    const struct sample *real = &g_array_index(replay->real, struct sample, serial % replay->real->len);
    size_t depth;
    const frame_id *real_frames = profile_stack(replay->recording, real->stack, &depth);
    g_autofree frame_id *frames = g_new(frame_id, depth + 32);
    for (size_t i = 0; i < depth; i++)
        frames[i] = copier_frame(copier, real_frames[i]);
    for (uint32_t rest = serial / replay->real->len; rest > 0; rest /= replay->names->len)
        frames[depth++] =
            copier_frame(copier, g_array_index(replay->names, frame_id, rest % replay->names->len));
    struct sample sample = {.stack = profile_add_stack(window, frames, depth),
                            .values = {count, count * profile_event(window, 0)->period}};
    sample.labels = copier_labels(copier, real->labels);
    profile_add_sample(window, &sample);
    replay->total += count;
}

/* Most stacks are seen once in a window and a few very often, in numbers that differ from window to window.
 */
static int64_t draw_count(struct replay *replay, int windows)
{
    return (int64_t)(windows / g_rand_double_range(replay->random, 0.002, 1));
}

/* The sum of the next `windows` windows. */
static struct profile *draw(struct replay *replay, int windows)
{
    struct profile *sum = profile_create();
    struct event cpu = event_describe("cpu");
    cpu.period = NS_PER_S / 19;
    profile_add_event(sum, &cpu);
    profile_add_window(sum,
                       (struct window){START_UNIX_NS + replay->windows * WINDOW_NS, windows * WINDOW_NS});
    replay->windows += windows;
    AUTO(copier) copier = copier_create(sum, replay->recording);
    for (int i = 0; i < windows * NEW_STACKS_PER_WINDOW; i++) {
        int slot = g_rand_int_range(replay->random, 0, STACKS_PER_WINDOW / NEW_STACKS_PER_WINDOW) *
                       NEW_STACKS_PER_WINDOW +
                   i % NEW_STACKS_PER_WINDOW;
        if (i >= NEW_STACKS_PER_WINDOW)
            add_stack(replay, sum, copier, replay->serials[slot],
                      draw_count(replay, i / NEW_STACKS_PER_WINDOW));
        replay->serials[slot] = replay->next_serial++;
    }
    for (int slot = 0; slot < STACKS_PER_WINDOW; slot++)
        add_stack(replay, sum, copier, replay->serials[slot], draw_count(replay, windows));
    return sum;
}

/* Returns the CPU time that it took. */
static int64_t append(struct store *store, const struct profile *window)
{
    GError *error = NULL;
    int64_t start_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    if (!store_append(store, window, &error) || !store_trim(store, &error))
        errx(1, "%s", error->message);
    return clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns;
}

static void store_first_day(struct replay *replay, struct store *store)
{
    size_t pprof_bytes = 0;
    int64_t append_ns = 0;
    for (int i = 0; i < WINDOWS_PER_DAY; i++) {
        AUTO(profile) window = draw(replay, 1);
        append_ns += append(store, window);
        if (i % WINDOWS_PER_PPROF == 0) {
            g_autoptr(GBytes) pprof = pprof_encode(window, NULL);
            pprof_bytes += g_bytes_get_size(pprof) * WINDOWS_PER_PPROF;
        }
    }
    printf("{\"pprof_bytes\": %zu, \"store_bytes\": %" PRId64 ", \"append_ms\": %.2f, \"total\": %" PRId64
           ", \"stacks\": %u}\n",
           pprof_bytes, store_size_bytes(store), (double)append_ns / NS_PER_MS / WINDOWS_PER_DAY,
           replay->total, replay->next_serial);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: store_replay RECORDING STORE");
    /* Else most of the time goes to giving each window's memory back and asking for it again. */
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    GError *error = NULL;
    AUTO(profile) recording = import_files((const char *[]){argv[1], NULL}, NULL, &error);
    AUTO(store)
    store = recording ? store_open(argv[2], &(struct store_limits){.detail_ns = WINDOWS_PER_DAY * WINDOW_NS},
                                   &error)
                      : NULL;
    if (!store)
        errx(1, "%s", error->message);
    g_autoptr(GArray) real = g_array_new(FALSE, FALSE, sizeof(struct sample));
    g_autoptr(GArray) names = g_array_new(FALSE, FALSE, sizeof(frame_id));
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct replay replay = {.recording = recording, .real = real, .names = names, .random = random};
    find_material(&replay);
    for (; replay.next_serial < STACKS_PER_WINDOW; replay.next_serial++)
        replay.serials[replay.next_serial] = replay.next_serial;

    store_first_day(&replay, store);
    fflush(stdout);
    if (getchar() == EOF)
        return 0;
    for (int i = 0; i < (DAYS - 1) * WINDOWS_PER_DAY / WINDOWS_PER_SUM; i++) {
        AUTO(profile) sum = draw(&replay, WINDOWS_PER_SUM);
        append(store, sum);
    }
    printf("{\"total\": %" PRId64 ", \"stacks\": %u}\n", replay.total, replay.next_serial);
    return 0;
}
