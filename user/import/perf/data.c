#include "import/perf/data.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "import/format.h"

struct perf_run {
    struct source *inner;
    GPid pid; /* 0 once it has ended */
    int output;
};

bool perf_data_matches(struct substring head)
{
    return substring_starts(head, "PERFILE2") || substring_starts(head, "2ELIFREP");
}

static ssize_t read_output(void *context, void *buffer, size_t size, GError **error)
{
    struct perf_run *run = context;
    ssize_t count = TEMP_FAILURE_RETRY(read(run->output, buffer, size));
    if (count < 0)
        error_set_errno(error, "cannot read from perf script");
    if (count != 0)
        return count;
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(run->pid, &status, 0));
    run->pid = 0;
    if (status == 0)
        return 0;
    error_set(error, HEARTH_ERROR_FAILED, "perf script could not read it");
    return -1;
}

static void release_run(void *context)
{
    struct perf_run *run = context;
    fd_close(&run->output);
    if (run->pid) {
        kill(run->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(run->pid, NULL, 0));
    }
    g_free(run);
}

/* perf seeks in its input, so what comes from a pipe or an archive goes into a file without a name first. */
static int open_seekable(struct source *source, GError **error)
{
    const char *path = source_path(source);
    AUTO_FD fd =
        path ? open(path, O_RDONLY | O_CLOEXEC) : open(g_get_tmp_dir(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    bool written = fd >= 0;
    for (struct substring ahead; written && !path && (ahead = source_peek(source, 1)).length;) {
        ssize_t count = TEMP_FAILURE_RETRY(write(fd, ahead.text, ahead.length));
        written = count > 0;
        source_consume(source, written ? (size_t)count : 0, 0);
    }
    if (!written)
        error_set_errno(error, "cannot hand it to perf through %s", path ? path : g_get_tmp_dir());
    return written && source_check(source, error) ? fd_steal(&fd) : -1;
}

bool perf_data_to_script(struct source *source, bool with_pids, GError **error)
{
    g_autofree char *perf = g_find_program_in_path("perf");
    if (!perf)
        return fail(error,
                    "this is a perf.data file, and perf is not installed here; run 'perf script > FILE' "
                    "where it was recorded, and give that text");
    /* perf trusts a recording, and opens whatever files it names, so it refuses one of another owner. It
     * would see root as the owner of a copy, hence the check here. Without root there is no privilege to
     * lend. */
    bool is_root = geteuid() == 0;
    if (is_root && source_owner(source) != 0)
        return fail(error,
                    "it belongs to user %u, and perf is not safe to run as root on another user's perf.data; "
                    "run hearth without root, or if you trust the file, give it to root with chown",
                    (unsigned)source_owner(source));
    AUTO_FD input = open_seekable(source, error);
    if (input < 0)
        return false;
    const char *argv[] = {perf,      "script",     is_root ? "--no-force" : "--force",
                          "--input", "/dev/stdin", with_pids ? "-F+pid" : NULL,
                          NULL};
    struct perf_run run = {0};
    g_autoptr(GError) cause = NULL;
    if (!g_spawn_async_with_pipes_and_fds(NULL, argv, NULL, G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL, input, -1,
                                          -1, NULL, NULL, 0, &run.pid, NULL, &run.output, NULL, &cause))
        return fail(error, "cannot run perf script: %s", cause->message);
    struct perf_run *kept = g_memdup2(&run, sizeof(run));
    source_push_filter(source, &kept->inner, read_output, kept, release_run);
    return true;
}

static bool perf_data_read(struct source *source, const struct import_options *options,
                           struct profile *profile, GError **error)
{
    return perf_data_to_script(source, true, error) &&
           perf_script_format.read(source, options, profile, error);
}

const struct import_format perf_data_format = {
    .name = "a perf.data file",
    .matches_bytes = perf_data_matches,
    .read = perf_data_read,
};
