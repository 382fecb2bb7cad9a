#include "runtime/php/versions.h"

/* tests/cli/test_php_layouts.py compares these with the headers. */
static const struct php_layout layouts[PHP_NEWEST_MINOR + 1] = {
    {.current_execute_data = 488, .generator_execute_fake = 192, .op_array = {68, 72, 144, 152}},
    {.current_execute_data = 488, .generator_execute_fake = 184, .op_array = {68, 72, 144, 152}},
    {.current_execute_data = 488, .generator_execute_fake = 184, .op_array = {80, 88, 152, 160}},
    {.current_execute_data = 488, .generator_execute_fake = 184, .op_array = {76, 80, 144, 152}},
    {.current_execute_data = 488, .generator_execute_fake = 184, .op_array = {96, 104, 168, 176}},
    {.current_execute_data = 512, .generator_execute_fake = 184, .op_array = {96, 104, 168, 176}},
};

bool php_find_layout(unsigned minor_version, struct php_layout *layout)
{
    if (minor_version > PHP_NEWEST_MINOR)
        return false;
    *layout = layouts[minor_version];
    layout->bytes_past_yield = minor_version < 4 ? PHP_OPLINE_BYTES : 0;
    return true;
}
