#include "runtime/v8/versions.h"

#include <glib.h>

static const struct {
    unsigned major, minor;
    struct v8_layout layout;
} versions[] = {
    /* Node 18 */
    {10,
     2,
     {
         .type = {.shared = 257,
                  .script = 170,
                  .debug_info = 156,
                  .scope_info = 256,
                  .bytecode = 195,
                  .code = 240,
                  .stream = 240},
         .function_shared = 24,
         .shared = {.name_or_scope_info = 16, .script = 32},
         .scope = {.flags_shift = 32, .variables = 32, .counting_type = V8_NO_SCOPE_TYPE},
         .bytecode = {.positions = 32, .data = 56},
         .code = {.data = 16,
                  .positions = 24,
                  .flags = 48,
                  .instruction_size = 40,
                  .instructions = 128,
                  .baseline_kind = 11},
         .deoptimization =
             {.literals = 2, .optimization_id = 5, .shared = 6, .inlining_positions = 7, .first_exit = 8},
     }},
    /* Node 20 */
    {11,
     3,
     {
         .type = {.shared = 262,
                  .script = 167,
                  .debug_info = 153,
                  .scope_info = 261,
                  .bytecode = 191,
                  .code = 245,
                  .stream = 252},
         .function_shared = 24,
         .shared = {.name_or_scope_info = 16, .script = 32},
         .scope = {.flags_shift = 32, .variables = 32, .counting_type = V8_NO_SCOPE_TYPE},
         .bytecode = {.positions = 32, .data = 54},
         .code = {.data = 16,
                  .positions = 24,
                  .flags = 48,
                  .instruction_size = 56,
                  .instructions = 16,
                  .baseline_kind = 11},
         .deoptimization =
             {.literals = 2, .optimization_id = 5, .shared = 6, .inlining_positions = 7, .first_exit = 8},
     }},
    /* Node 22 */
    {12,
     4,
     {
         .type = {.shared = 274,
                  .script = 167,
                  .debug_info = 154,
                  .scope_info = 272,
                  .bytecode = 205,
                  .code = 206,
                  .stream = 210},
         .function_shared = 32,
         .shared = {.name_or_scope_info = 16, .script = 32},
         .scope = {.flags_shift = 32, .variables = 32, .counting_type = 3},
         .bytecode = {.positions = 24, .data = 64},
         .code = {.data = 8,
                  .positions = 16,
                  .flags = 48,
                  .instruction_size = 52,
                  .instructions = 32,
                  .baseline_kind = 10},
         .deoptimization =
             {.literals = 2, .optimization_id = 5, .shared = 6, .inlining_positions = 7, .first_exit = 8},
     }},
    /* Node 24 */
    {13,
     6,
     {
         .type = {.shared = 282,
                  .script = 167,
                  .debug_info = 154,
                  .scope_info = 280,
                  .bytecode = 186,
                  .code = 187,
                  .stream = 192},
         .function_shared = 32,
         .shared = {.name_or_scope_info = 24, .script = 40},
         .scope = {.flags_shift = 0, .variables = 48, .counting_type = 5},
         .bytecode = {.positions = 24, .data = 64},
         .code = {.data = 8,
                  .positions = 16,
                  .flags = 52,
                  .instruction_size = 56,
                  .instructions = 32,
                  .safepoint_count = 4,
                  .baseline_kind = 10},
         .maglev = {.kind = 11,
                    .operand_counts = {6, 4, 3, 3, 2, 1, 3, 4, 3, 3, 3, 1, 0, 0, 3, 3, 1, 1, 1, 0, 1, 1, 1,
                                       1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 2, 1}},
         .deoptimization = {.literals = 3,
                            .optimization_id = 6,
                            .shared = 7,
                            .inlining_positions = 8,
                            .first_exit = 9,
                            .wraps_shared = true},
     }},
};

bool v8_find_layout(unsigned major, unsigned minor, struct v8_layout *layout)
{
    for (size_t i = 0; i < G_N_ELEMENTS(versions); i++) {
        if (versions[i].major == major && versions[i].minor == minor) {
            *layout = versions[i].layout;
            return true;
        }
    }
    return false;
}
