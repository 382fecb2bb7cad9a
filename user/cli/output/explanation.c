#include "cli/output/explanation.h"

#include <sys/ioctl.h>

#include "export/findings.h"

#define WIDEST_COLUMNS 110
#define FINDINGS_IN_SUMMARY 3

void explanation_print(const struct explanation *explanation, FILE *out)
{
    struct winsize size = {0};
    ioctl(fileno(out), TIOCGWINSZ, &size);
    g_autoptr(GString) text = g_string_new(NULL);
    findings_append_text(text, explanation, MIN(size.ws_col, WIDEST_COLUMNS));
    fputs(text->str, out);
}

void explanation_print_first(const struct profile *profile, const struct export_options *options,
                             const char *recording, FILE *out)
{
    g_autoptr(GString) source = recording ? report_command_of((const char *[]){recording, NULL}) : NULL;
    AUTO(profile)
    kept = filter_keeps_all(&options->filter)
               ? NULL
               : filter_apply(&options->filter, profile, &options->view.naming);
    AUTO(explanation) explanation = explain(kept ? kept : profile, source ? source->str : NULL);
    if (!explanation->count)
        return;
    explanation_print(
        &(struct explanation){explanation->findings, .count = MIN(explanation->count, FINDINGS_IN_SUMMARY)},
        out);
    fputc('\n', out);
}

GString *report_command_of(const char *const *files)
{
    GString *command = g_string_new("hearth report");
    for (; *files; files++) {
        /* It would be taken for an option. */
        g_autofree char *path = g_strconcat(**files == '-' && (*files)[1] ? "./" : "", *files, NULL);
        command_line_append(command, path);
    }
    return command;
}
