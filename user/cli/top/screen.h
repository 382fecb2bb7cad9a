/* The terminal side of `hearth top`: draws a profile's hottest frames and takes the keys. */
#pragma once

#include "export/export.h"

struct top_screen;

/* Takes over the terminal. Notices written meanwhile appear once it is given back. `heading` and `options`
 * must outlive the screen. `first_event` may be NULL. */
struct top_screen *top_screen_create(const char *heading, const char *first_event,
                                     const struct export_options *options, GError **error);
void top_screen_destroy(struct top_screen *screen);
DEFINE_AUTO(top_screen, top_screen_destroy)

/* Takes over the profile, and shows it unless the screen is paused. */
void top_screen_offer(struct top_screen *screen, struct profile *profile);
/* What is on the screen; NULL before the first offer. */
const struct profile *top_screen_profile(const struct top_screen *screen);
/* Shows a line until the next key. */
void top_screen_say(struct top_screen *screen, const char *message);

enum top_request {
    TOP_GO_ON,
    TOP_SAVE,
    TOP_QUIT,
};

/* Handles the keys that are waiting, and draws. */
enum top_request top_screen_update(struct top_screen *screen);
