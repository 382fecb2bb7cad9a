/* Java frames as stack traces print them. */
#pragma once

#include "import/source/substring.h"
#include "profile/model/profile.h"

/* "java.base/java.lang.Thread.run(Thread.java:834)", in the dialects of HotSpot, HPROF and javacores. */
bool java_frame_parse(struct profile *profile, struct substring text, frame_id *frame);

/* A method named in the JVM's internal form: java/lang/String, concat, (Ljava/lang/String;)V. The class may
 * be empty, or be part of `method`. */
struct frame java_method_frame(struct profile *profile, struct substring class, struct substring method,
                               struct substring descriptor);
