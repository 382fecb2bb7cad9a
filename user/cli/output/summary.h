/* The closing summary of a recording: for each event its total, its losses, and how far its stacks can be
 * trusted, with what to do about a poor share. */
#pragma once

#include <stdio.h>

#include "profile/model/profile.h"

void summary_print(const struct profile *profile, FILE *out);
