/* Does what `hearth record -e wall -p PID` does, with or without the timeline, which no option switches off.
 *
 *     record_wall PID SECONDS with|without
 *
 * It says "ready" once it records and "done" once it has made the recording and the page, and then waits for
 * its input to end, so that its costs can be read. */
#include <err.h>
#include <stdlib.h>

#include "capture/capture.h"
#include "export/export.h"

static void say(const char *word)
{
    puts(word);
    fflush(stdout);
}

static bool write_as(const char *format, const struct profile *profile, GError **error)
{
    struct export_options options = {0};
    struct export_request request = {profile, "wall", .options = &options};
    g_autoptr(GBytes) bytes = export_to_bytes(export_format_find(format, NULL), &request, error);
    return bytes != NULL;
}

static bool record(struct capture *capture, long seconds, GError **error)
{
    if (!capture_start(capture, error))
        return false;
    say("ready");
    for (long second = 1; second <= seconds; second++) {
        g_usleep(G_USEC_PER_SEC);
        if (!(second < seconds ? capture_end_window : capture_stop)(capture, error))
            return false;
    }
    AUTO(profile) profile = capture_take(capture, error);
    return profile && write_as("pprof", profile, error) && write_as("html", profile, error);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: record_wall PID SECONDS with|without");
    pid_t pid = (pid_t)strtol(argv[1], NULL, 10);
    struct capture_options options = {
        .target = {CAPTURE_PROCESSES, &pid, .pid_count = 1},
        .events = (const char *const[]){"wall", NULL},
        .frequency_hz = 99,
        .keeps_timeline = strcmp(argv[3], "with") == 0,
    };
    g_autoptr(GError) error = NULL;
    AUTO(capture) capture = capture_create(&options, &error);
    if (!capture || !record(capture, strtol(argv[2], NULL, 10), &error))
        errx(1, "%s", error->message);
    say("done");
    while (getchar() != EOF)
        continue;
    return 0;
}
