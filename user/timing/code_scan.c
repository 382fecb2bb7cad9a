#include "timing/code_scan.h"

/* A switch jumps through an indexed table, or adds a table's entry to a base and jumps there. */
static bool is_switch(struct jump_source source, uint32_t sum_register_bit)
{
    return source.kind == JUMP_FROM_TABLE ||
           (source.kind == JUMP_FROM_REGISTER && sum_register_bit >> source.number & 1);
}

static void note_exit(struct code_scan *scan, const struct instruction *instruction, uint64_t here,
                      uint32_t sum_register_bit)
{
    if (instruction->kind == INSTRUCTION_RETURN && instruction->refuses_uprobe) {
        scan->leaves_unseen = true;
    } else if (instruction->kind == INSTRUCTION_RETURN || instruction->jump_source.kind == JUMP_TO_CALLER) {
        g_array_append_val(scan->returns, here);
    } else if (instruction_jumps(instruction)) {
        uint64_t target = here + (uint64_t)instruction->target;
        g_array_append_val(scan->jumps, target);
    } else if (instruction->kind == INSTRUCTION_INDIRECT_JUMP) {
        scan->leaves_unseen |= !is_switch(instruction->jump_source, sum_register_bit);
    }
}

/* The register that holds the latest sum of two registers, once this instruction has run. */
static uint32_t follow_sum(uint32_t sum_register_bit, const struct instruction *instruction)
{
    if (instruction->adds_registers)
        return instruction->written;
    bool goes_straight = instruction->kind == INSTRUCTION_PLAIN || instruction->kind == INSTRUCTION_PADDING;
    return goes_straight ? sum_register_bit & ~instruction->written : 0;
}

static bool decode(uint16_t machine, struct reader code, uint64_t file_offset, struct code_scan *scan,
                   bool *starts)
{
    uint32_t sum_register_bit = 0;
    while (reader_left(&code)) {
        struct instruction instruction = instruction_decode(machine, code);
        if (instruction.kind == INSTRUCTION_UNKNOWN && !instruction.is_privileged)
            return false;
        starts[code.position] = true;
        scan->entry_unprobeable |= code.position == 0 && instruction.refuses_uprobe;
        note_exit(scan, &instruction, file_offset + code.position, sum_register_bit);
        sum_register_bit = follow_sum(sum_register_bit, &instruction);
        reader_seek(&code, code.position + instruction.length);
    }
    return true;
}

bool code_scan_function(uint16_t machine, struct reader code, uint64_t file_offset, struct code_scan *scan)
{
    guint returns_before = scan->returns->len, jumps_before = scan->jumps->len;
    g_autofree bool *starts = g_new0(bool, code.size + 1);
    bool sound = decode(machine, code, file_offset, scan, starts);
    for (guint i = jumps_before; sound && i < scan->jumps->len; i++) {
        uint64_t at = g_array_index(scan->jumps, uint64_t, i) - file_offset;
        sound = at >= code.size || starts[at];
    }
    if (!sound) {
        g_array_set_size(scan->returns, returns_before);
        g_array_set_size(scan->jumps, jumps_before);
    }
    return sound;
}
