#include "export/lines/viewer_places.h"

#include <string.h>

#include "base/interner.h"
#include "export/escape.h"
#include "export/lines/excerpts.h"
#include "export/viewer_text.h"

struct viewer_places {
    struct interner *seen;
    struct excerpts *excerpts;
    GString *packed, *file;
};

struct viewer_places *viewer_places_create(void)
{
    struct viewer_places *places = g_new(struct viewer_places, 1);
    *places =
        (struct viewer_places){interner_create(), excerpts_create(), g_string_new(NULL), g_string_new(NULL)};
    return places;
}

void viewer_places_destroy(struct viewer_places *places)
{
    if (!places)
        return;
    interner_destroy(places->seen);
    excerpts_destroy(places->excerpts);
    g_string_free(places->packed, TRUE);
    g_string_free(places->file, TRUE);
    g_free(places);
}

uint32_t viewer_places_add(struct viewer_places *places, const struct profile *profile, frame_id id,
                           uint32_t name)
{
    const struct frame *frame = profile_frame(profile, id);
    uint32_t place[] = {name, 0, frame->line};
    name_file(places->file, profile, id);
    if (places->file->len) {
        const char *function = profile_string(profile, frame->name);
        place[1] = excerpts_add(places->excerpts, places->file->str, frame->line, function) + 1;
    }
    uint32_t count = interner_count(places->seen), number = interner_add(places->seen, place, sizeof(place));
    for (size_t i = 0; number == count && i < G_N_ELEMENTS(place); i++)
        viewer_append_packed(places->packed, place[i]);
    return number;
}

static void append_file(GString *text, const struct excerpt *excerpt)
{
    viewer_append_member(g_string_append_c(text, '{'), "path", excerpt->file);
    viewer_append_member(text, "found", excerpt->found);
    viewer_append_member(text, "problem", excerpt->problem);
    viewer_append_member(text, "doubt", excerpt->doubt);
    if (excerpt->lines) {
        g_string_append(text, "\"text\":{");
        for (guint i = 0; i < excerpt->lines->len; i++) {
            const struct excerpt_line *line = &g_array_index(excerpt->lines, struct excerpt_line, i);
            g_string_append_printf(text, "\"%u\":", line->number);
            escape_json(text, line->text);
            g_string_append_c(text, ',');
        }
        viewer_close_list(text, '}');
    }
    viewer_close_list(text, '}');
}

void viewer_places_append(struct viewer_places *places, const struct export_request *request, GString *text)
{
    excerpts_read(places->excerpts, request->source_folders, request->profile);
    g_string_append_printf(text, "\"places\":\"%s\",\"files\":[", places->packed->str);
    for (uint32_t i = 0; i < excerpts_count(places->excerpts); i++)
        append_file(text, excerpts_at(places->excerpts, i));
    viewer_close_list(text, ']');
}
