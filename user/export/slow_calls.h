/* The part of the table of methods that lists each one's slowest calls, and where their time went. */
#pragma once

#include <jansson.h>

#include "export/export.h"
#include "profile/views/call_table.h"

struct slow_call_list;

/* Both must outlive the list. */
struct slow_call_list *slow_call_list_create(const struct profile *profile,
                                             const struct export_options *options);
void slow_call_list_destroy(struct slow_call_list *list);
DEFINE_AUTO(slow_call_list, slow_call_list_destroy)

bool slow_call_list_has(const struct slow_call_list *list, const struct method_row *row);
void slow_call_list_append(GString *text, const struct slow_call_list *list, const struct method_row *row);
json_t *slow_call_list_to_json(const struct slow_call_list *list, const struct method_row *row);
