/* cmocka, without its fail(), which base/error.h defines differently. Include it before hearth's headers. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail
