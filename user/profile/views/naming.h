/* What frames, processes and threads are called in a view. Names are printable (base/text.h). */
#pragma once

#include "profile/model/profile.h"

struct naming {
    bool threads;
    bool pids;
    bool lines;
    bool signatures;
    bool annotate;
    bool places; /* a frame with a file or a line is named by its name, file and line, apart by this: */
};

#define PLACE_SEPARATOR '\n'

#define LANGUAGE_STYLE(NAME, ...) STYLE_##NAME,

/* What a frame is drawn as. The viewer's scripts number them alike. */
enum frame_style {
    STYLE_NATIVE,
    STYLE_CPP,
    STYLE_KERNEL,
    STYLE_JAVA, /* this and the next two are Java methods alone */
    STYLE_INLINED,
    STYLE_INTERPRETED,
    STYLE_JIT,
    STYLE_MARKER,
    STYLE_ROOT,   /* a process or a thread */
    STYLE_SCRIPT, /* what another runtime interprets */
    LANGUAGES(LANGUAGE_STYLE) FRAME_STYLES,
};

enum frame_style frame_style_of(const struct frame *frame);
const char *frame_style_name(enum frame_style style);

/* Replaces the text of `file` with the frame's source file, or with nothing. A Java method's has its package
 * as folders. Where the input names none, it is the one that its outermost class would be in. */
void name_file(GString *file, const struct profile *profile, frame_id id);

/* Each replaces the text of `name`. The last two are false when the labels or the options give no such frame.
 */
void name_frame(GString *name, const struct profile *profile, frame_id id, const struct naming *naming);
bool name_process(GString *name, const struct profile *profile, label_set_id id, const struct naming *naming);
bool name_thread(GString *name, const struct profile *profile, label_set_id id, const struct naming *naming);
