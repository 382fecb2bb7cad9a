/* The files and lines of the viewer's frames, and the source text around them. */
#pragma once

#include "export/export.h"

struct viewer_places;

struct viewer_places *viewer_places_create(void);
void viewer_places_destroy(struct viewer_places *places);
DEFINE_AUTO(viewer_places, viewer_places_destroy)

/* A place is a name with a file and a line. `name` is that of the frame, in the viewer's list. Returns the
 * place's number; they count from 0. */
uint32_t viewer_places_add(struct viewer_places *places, const struct profile *profile, frame_id id,
                           uint32_t name);

/* The members "places" and "files". */
void viewer_places_append(struct viewer_places *places, const struct export_request *request, GString *text);
