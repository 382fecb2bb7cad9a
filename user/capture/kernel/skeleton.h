/* The generated skeleton, after the types of the variables that it declares. */
#pragma once

#include "include/capture_types.h"

#include "capture.skel.h"
