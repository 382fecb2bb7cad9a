#include "agent/routes/page.h"

#include <stdlib.h>
#include <string.h>

#include "base/embed.h"
#include "export/html.h"
#include "export/viewer_text.h"

EMBED(page_html, "user/agent/page/page.html");
EMBED(page_css, "user/agent/page/page.css");

/* Each comes after those that it imports. */
// clang-format off
#define MODULES(ROW)                                                                                         \
    ROW(elements) ROW(query) ROW(address) ROW(requests) ROW(server) ROW(times) ROW(words) ROW(windows)       \
    ROW(bars) ROW(events) ROW(timeline) ROW(range) ROW(filter) ROW(tabs) ROW(status) ROW(graph) ROW(sides)   \
    ROW(downloads) ROW(costs) ROW(findings) ROW(loader) ROW(main)
// clang-format on
#define EMBED_MODULE(name) EMBED(page_##name##_js, "user/agent/page/" #name ".js");
#define LIST_MODULE(name) page_##name##_js,
MODULES(EMBED_MODULE)

/* As one script, since a busy agent is slow to answer each request. */
static void write_script(FILE *out)
{
    viewer_write_script((const char *[]){MODULES(LIST_MODULE) NULL}, out);
}

#define SCRIPT_TYPE "text/javascript; charset=utf-8"
#define STYLE_TYPE "text/css; charset=utf-8"

static const struct {
    const char *path;
    const char *content_type;
    const char *text;
    void (*write)(FILE *out); /* in place of the text */
} files[] = {{"/", "text/html; charset=utf-8", page_html, NULL},
             {"/assets/page.css", STYLE_TYPE, page_css, NULL},
             {"/assets/viewer.css", STYLE_TYPE, NULL, html_write_style},
             {"/assets/viewer.js", SCRIPT_TYPE, NULL, html_write_script},
             {"/assets/page.js", SCRIPT_TYPE, NULL, write_script}};

static GBytes *capture_writing(void (*write)(FILE *out))
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        g_error("out of memory");
    write(out);
    fclose(out);
    return g_bytes_new_with_free_func(text, size, free, text);
}

bool page_answer(const char *path, struct http_answer *answer)
{
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        if (strcmp(path, files[i].path) != 0)
            continue;
        GBytes *body = files[i].write ? capture_writing(files[i].write)
                                      : g_bytes_new_static(files[i].text, strlen(files[i].text));
        *answer = (struct http_answer){HTTP_OK, files[i].content_type, body, .is_own_page = true};
        return true;
    }
    return false;
}
