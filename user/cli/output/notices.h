/* Says what an output leaves out, where the user would not expect it to. */
#pragma once

#include "export/export.h"

/* For an output that shows only the default event. */
void output_notice_other_events(const struct export_request *request);

/* If the profile has samples and the filters keep none; the labels or values that exist are listed. */
void output_notice_empty_filter(const struct export_request *request);
