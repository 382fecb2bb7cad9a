#include "cli/output/blind_spots.h"

#include <string.h>

#include "base/units.h"
#include "include/task_labels.h"

enum sign {
    SIGN_GO = 1,
    SIGN_VIRTUAL_THREADS = 2,
    SIGN_RUNNING = 4,
};

static unsigned signs_in_frame(const struct profile *profile, const struct frame *frame)
{
    static const char *const virtual[] = {"java.lang.VirtualThread", "jdk.internal.vm.Continuation.",
                                          "sun.nio.ch.Poller."};
    const char *name = profile_string(profile, frame->name);
    for (size_t i = 0; frame->runtime == RUNTIME_JVM && i < G_N_ELEMENTS(virtual); i++) {
        if (g_str_has_prefix(name, virtual[i]))
            return SIGN_VIRTUAL_THREADS;
    }
    return frame->runtime == RUNTIME_GO ? SIGN_GO : strcmp(name, MARKER_RUNNING) == 0 ? SIGN_RUNNING : 0;
}

/* A JVM starts threads of such names with its first virtual thread, and they stay when all of those wait. */
static unsigned signs_in_labels(const struct profile *profile)
{
    for (label_set_id set = 0; set < profile_label_set_count(profile); set++) {
        const char *thread = profile_label(profile, set, LABEL_THREAD);
        if (thread && g_str_has_prefix(thread, "VirtualThread-"))
            return SIGN_VIRTUAL_THREADS;
    }
    return 0;
}

GPtrArray *blind_spots_of_waits(const struct profile *profile)
{
    GPtrArray *sentences = g_ptr_array_new_with_free_func(g_free);
    event_id id;
    if (!profile_find_event(profile, "offcpu", &id))
        return sentences;
    unsigned signs = signs_in_labels(profile);
    for (frame_id frame = 0; frame < profile_frame_count(profile); frame++)
        signs |= signs_in_frame(profile, profile_frame(profile, frame));
    if (signs & SIGN_GO && !profile_find_event(profile, EVENT_NAME_TASKS, &id))
        g_ptr_array_add(sentences,
                        g_strdup("A parked goroutine has no thread, so its wait for a channel, a lock, a "
                                 "timer or the network is not in wall or offcpu; -e tasks shows it."));
    if (signs & SIGN_VIRTUAL_THREADS)
        g_ptr_array_add(
            sentences,
            g_strdup("A virtual thread that waits has left its carrier, so its wait is not in wall or "
                     "offcpu unless it is pinned; 'jcmd PID Thread.dump_to_file FILE' lists them all."));
    return sentences;
}

static void tell_of_tasks(GPtrArray *sentences, const struct profile *profile, event_id tasks)
{
    size_t count, depth;
    double all = 0, running = 0;
    const struct sample *samples = profile_samples(profile, &count);
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        const frame_id *frames = profile_stack(profile, sample->stack, &depth);
        double time_ns = sample->event == tasks ? (double)sample->values[MEASURE_TIME] : 0;
        all += time_ns;
        if (time_ns && depth &&
            signs_in_frame(profile, profile_frame(profile, frames[depth - 1])) == SIGN_RUNNING)
            running += time_ns;
    }
    if (!all && profile_event_count(profile) == 1)
        g_ptr_array_add(
            sentences,
            g_strdup("No goroutine was seen; -e tasks is for Go programs, and -e wall for others."));
    if (running)
        g_ptr_array_add(sentences,
                        g_strdup_printf("For %.1f%% of their time goroutines were " MARKER_RUNNING
                                        ", and have only their first function; -e cpu has those stacks.",
                                        100 * running / all));
}

static void tell_of_labels(GPtrArray *sentences, const struct profile *profile, const char *loss,
                           const char *what)
{
    size_t count;
    int64_t affected = 0;
    const struct sample *samples = profile_samples(profile, &count);
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        if (g_strcmp0(profile_label(profile, sample->labels, LABEL_LABELS_LOST), loss) == 0 &&
            strcmp(profile_event(profile, sample->event)->name, EVENT_LONGEST_WAITS) != 0)
            affected = add_saturating(affected, sample->values[MEASURE_COUNT]);
    }
    g_autofree char *number = format_count(affected);
    if (affected)
        g_ptr_array_add(sentences,
                        g_strdup_printf("%s %s " LABEL_LABELS_LOST "=%s: %s.", number,
                                        affected == 1 ? "sample has" : "samples have", loss, what));
}

GPtrArray *blind_spots_list(const struct profile *profile)
{
    // clang-format off
    static const char *const meanings[LABEL_LOSSES] = {
        [LABELS_TOO_LONG] = "a pprof label's key was cut at " G_STRINGIFY(TASK_LABEL_KEY_BYTES) " bytes, "
                            "or its value at " G_STRINGIFY(TASK_LABEL_VALUE_BYTES),
        [LABELS_TOO_VARIED] = "a process has had more than " G_STRINGIFY(TASK_KEYS_PER_PROCESS) " keys of "
                              "pprof labels, " G_STRINGIFY(TASK_VALUES_PER_KEY) " values of one, or "
                              G_STRINGIFY(TASK_SETS_PER_PROCESS) " combinations",
        [LABELS_TOO_MANY] = "a goroutine had more than " G_STRINGIFY(TASK_MAX_LABELS) " pprof labels",
        [LABELS_UNREAD] = "their pprof labels were not in memory, or the program's tables not loaded yet",
    };
    // clang-format on
    GPtrArray *sentences = blind_spots_of_waits(profile);
    event_id tasks;
    string_id key;
    if (profile_find_event(profile, EVENT_NAME_TASKS, &tasks))
        tell_of_tasks(sentences, profile, tasks);
    for (enum label_loss loss = LABELS_TOO_LONG; loss < LABEL_LOSSES; loss++) {
        if (profile_find_string(profile, label_loss_name(loss), &key))
            tell_of_labels(sentences, profile, label_loss_name(loss), meanings[loss]);
    }
    return sentences;
}
