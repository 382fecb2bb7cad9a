#include "profile/analysis/waiters.h"

#include <string.h>

#include "profile/model/copier.h"
#include "profile/views/idle.h"

static bool is_go_waiter(const struct frame *frame, const char *name)
{
    static const char *const mechanisms[] = {
        "runtime.",    "internal/",
        "sync.",       "syscall.",
        "time.Sleep",  "os.(*File).",
        "net.",        "bufio.",
        "io.",         "bytes.(*Buffer).ReadFrom",
        "crypto/tls.", "golang.org/x/sys/",
    };
    for (size_t i = 0; frame->runtime == RUNTIME_GO && i < G_N_ELEMENTS(mechanisms); i++) {
        if (g_str_has_prefix(name, mechanisms[i]))
            return false;
    }
    return frame->runtime == RUNTIME_GO || strcmp(name, MARKER_RUNNING) == 0;
}

/* Every wait ends in the same few frames of the scheduler. What tells them apart is the sleeper's innermost
 * Java method outside the JDK's own locks, or function of another language, or else its innermost frame
 * outside the kernel. A goroutine's is its innermost outside Go's runtime, locks and I/O. */
static size_t depth_to_waiter(const struct profile *profile, const frame_id *frames, size_t depth,
                              bool of_tasks)
{
    size_t managed = 0, user = 0, at = 0;
    for (; at < depth; at++) {
        const struct frame *frame = profile_frame(profile, frames[at]);
        const char *name = profile_string(profile, frame->name);
        if (frame->kind == FRAME_MARKER && strcmp(name, MARKER_WAKER) == 0)
            break;
        if (frame->kind != FRAME_KERNEL && frame->kind != FRAME_MARKER)
            user = at + 1;
        if (frame_is_java_method(frame) && !strstr(name, "Unsafe.park") &&
            !g_str_has_prefix(name, "java.util.concurrent.locks.") &&
            !g_str_has_prefix(name, "java.lang.Object.wait") &&
            !g_str_has_prefix(name, "java.util.concurrent.ForkJoinPool."))
            managed = at + 1;
        if (frame_is_of_language(frame) || (of_tasks && is_go_waiter(frame, name)) ||
            g_str_has_prefix(name, MARKER_TURN_PREFIX))
            managed = at + 1;
    }
    return managed ? managed : user ? user : at;
}

/* Time under a CPU limit keeps its marker, or it would read as that of the function that it interrupted. */
static stack_id cut_at_waiter(struct profile *profile, const frame_id *frames, size_t depth, bool of_tasks)
{
    size_t kept = depth_to_waiter(profile, frames, depth, of_tasks);
    if (kept == depth || strcmp(profile_string(profile, profile_frame(profile, frames[depth - 1])->name),
                                MARKER_THROTTLED) != 0)
        return profile_add_stack(profile, frames, kept);
    g_autofree frame_id *marked = g_memdup2(frames, (kept + 1) * sizeof(*frames));
    marked[kept] = frames[depth - 1];
    return profile_add_stack(profile, marked, kept + 1);
}

double waiters_find(const struct profile *profile, const struct selection *selection, struct profile *into)
{
    AUTO(copier) copier = copier_create(into, profile);
    AUTO(idle_judge) judge = idle_judge_create(profile);
    for (event_id id = 0; id < profile_event_count(profile); id++)
        profile_add_event(into, profile_event(profile, id));
    bool of_tasks = strcmp(selection->event.name, EVENT_NAME_TASKS) == 0;
    double all_ns = 0, idle_ns = 0;
    size_t count, depth;
    const struct sample *samples = profile_samples(profile, &count);
    for (size_t part = 0; part < selection->part_count; part++) {
        bool is_wait =
            event_has_trait(profile_event(profile, selection->parts[part].event)->name, EVENT_IS_WAIT);
        for (const struct sample *sample = samples; sample < samples + count; sample++) {
            if (sample->event != selection->parts[part].event)
                continue;
            all_ns += (double)sample->values[MEASURE_TIME];
            idle_ns +=
                is_wait && idle_judge_stack(judge, sample->stack) ? (double)sample->values[MEASURE_TIME] : 0;
            const frame_id *frames = profile_stack(into, copier_stack(copier, sample->stack), &depth);
            struct sample cut = *sample;
            cut.stack = cut_at_waiter(into, frames, depth, of_tasks);
            cut.labels = copier_labels(copier, sample->labels);
            cut.window = 0;
            profile_add_sample(into, &cut);
        }
    }
    return idle_ns / MAX(all_ns, 1);
}
