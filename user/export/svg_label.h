/* Shortens a frame's name so that its method is the last part to go, as viewer/labels.js does. */
#pragma once

/* At most `room` characters, which is 3 or more. The name is UTF-8. */
char *svg_label_fit(const char *name, long room);
