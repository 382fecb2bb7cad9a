/* The tables that the profiles of one OTLP request share. Each holds an entry once, and only when it was
 * asked for; index 0 is its zero value. */
#pragma once

#include "profile/model/profile.h"

struct otlp_dictionary;

struct otlp_dictionary *otlp_dictionary_create(const struct profile *profile);
void otlp_dictionary_destroy(struct otlp_dictionary *dictionary);
DEFINE_AUTO(otlp_dictionary, otlp_dictionary_destroy)

uint32_t otlp_dictionary_string(struct otlp_dictionary *dictionary, const char *text);
uint32_t otlp_dictionary_attribute(struct otlp_dictionary *dictionary, const char *key, const char *value,
                                   bool is_number);
uint32_t otlp_dictionary_stack(struct otlp_dictionary *dictionary, stack_id id);

/* Appends the fields of a ProfilesDictionary. */
void otlp_dictionary_write(const struct otlp_dictionary *dictionary, GString *out);

/* Appends an AnyValue as `field`: an integer if `is_number` and the text is a positive one, else a string. */
void otlp_put_value(GString *out, unsigned field, const char *value, bool is_number);
