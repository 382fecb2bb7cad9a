#include "runtime/hotspot/code/scopes.h"

#include "runtime/hotspot/code/loop.h"
#include "runtime/hotspot/code/nearby_records.h"

enum {
    /* Three integers of at most five bytes: the caller's scope, the method, the bytecode index. */
    SCOPE_HEAD_BYTES = 15,
    /* A scope's caller is described before it, and mostly this close. */
    SCOPE_WINDOW_BYTES = 1024,
    MAX_CODE_BYTES = 1 << 20,
};

static void reverse(struct scopes *scopes)
{
    for (size_t i = 0; i < scopes->count / 2; i++) {
        struct scope inner = scopes->at[i];
        scopes->at[i] = scopes->at[scopes->count - 1 - i];
        scopes->at[scopes->count - 1 - i] = inner;
    }
}

static bool read_record(const struct vm *vm, const struct nmethod *nmethod, size_t index,
                        struct scopes *scopes)
{
    uint8_t bytes[SCOPE_WINDOW_BYTES + SCOPE_HEAD_BYTES];
    size_t start = SIZE_MAX, size = 0;
    scopes->count = 0;
    for (size_t offset = index < nmethod->record_count ? nmethod->records[index].scope : 0; offset;) {
        if (offset < start) {
            start = offset - MIN(offset, SCOPE_WINDOW_BYTES);
            size = process_memory_read_some(vm->memory, nmethod->scopes + start, bytes,
                                            offset - start + SCOPE_HEAD_BYTES);
        }
        struct reader head = reader_over(bytes, size);
        reader_seek(&head, offset - start);
        offset = vm_stream_integer(&head, vm->version);
        uint32_t method_number = vm_stream_integer(&head, vm->version);
        /* Stored one higher, since -1 means the method's entry. */
        uint32_t stored_index = vm_stream_integer(&head, vm->version);
        if (head.failed || !method_number || scopes->count == MAX_SCOPES)
            return false;
        scopes->at[scopes->count++] = (struct scope){method_number, stored_index ? stored_index - 1 : 0};
    }
    reverse(scopes);
    return true;
}

static bool is_record_at(const struct nmethod *nmethod, size_t index, int64_t offset)
{
    return index < nmethod->record_count && nmethod->records[index].offset == offset;
}

static void mark_records(const struct nmethod *nmethod, int64_t start, size_t size, bool *has_record)
{
    for (size_t i = nmethod_first_record_from(nmethod, start); i < nmethod->record_count; i++) {
        uint64_t place = nmethod->records[i].offset - start;
        if (place >= size)
            break;
        has_record[place] = true;
    }
}

/* The poll of the loop that the place is in, or else the place itself. */
static int64_t poll_of(const struct vm *vm, const struct nmethod *nmethod, int64_t offset)
{
    struct loop_window window = {0};
    int64_t start = MAX(offset - LOOP_WINDOW_BYTES / 2, 0);
    window.size = process_memory_read_some(vm->memory, nmethod->code + start, window.code,
                                           MIN(sizeof window.code, nmethod->code_bytes - start));
    mark_records(nmethod, start, window.size, window.has_record);
    size_t poll;
    return loop_find_poll(&window, offset - start, &poll) ? start + (int64_t)poll : offset;
}

bool scopes_running(const struct vm *vm, const struct nmethod *nmethod, uint64_t pc, struct scopes *scopes)
{
    int64_t offset = (int64_t)(pc - nmethod->code);
    size_t index = nmethod_first_record_from(nmethod, offset);
    if (index < nmethod->record_count && !is_record_at(nmethod, index, offset))
        index = nmethod_first_record_from(nmethod, poll_of(vm, nmethod, offset));
    return read_record(vm, nmethod, index, scopes);
}

/* In the order of the bytecodes, where a call comes before all that it has inlined. */
static bool precedes(const struct scopes *first, const struct scopes *second)
{
    for (size_t i = 0; i < MIN(first->count, second->count); i++) {
        if (first->at[i].method_number != second->at[i].method_number)
            return false;
        if (first->at[i].bytecode_index != second->at[i].bytecode_index)
            return first->at[i].bytecode_index < second->at[i].bytecode_index;
    }
    return first->count < second->count;
}

/* Keeps the methods that both are in, by the same calls. */
static void keep_shared(struct scopes *scopes, const struct scopes *other)
{
    size_t count = 0, most = MIN(scopes->count, other->count);
    while (count < most && scopes->at[count].method_number == other->at[count].method_number) {
        struct scope *scope = &scopes->at[count];
        if (scope->bytecode_index != other->at[count++].bytecode_index) {
            scope->bytecode_index = BYTECODE_UNKNOWN;
            break;
        }
    }
    scopes->count = count;
}

static bool read_place(const struct vm *vm, const struct nmethod *nmethod, size_t place,
                       struct scopes *scopes)
{
    return read_record(vm, nmethod, nmethod_first_record_from(nmethod, (int64_t)place), scopes);
}

/* A method that is running both before and after a call is running during it, unless a loop left the method
 * and entered it anew. So a record counts as after the call only if it is later in the bytecodes than all
 * those before, and the earliest such one shares the most with them. */
static bool read_shared(const struct vm *vm, const struct nmethod *nmethod, const struct nearby_records *near,
                        struct scopes *shared)
{
    g_autofree struct scopes *before = g_new0(struct scopes, near->before.count);
    for (size_t i = 0; i < near->before.count; i++) {
        if (!read_place(vm, nmethod, near->before.at[i], &before[i]))
            return false;
    }
    for (size_t i = 0; i < near->after.count; i++) {
        struct scopes after;
        if (!read_place(vm, nmethod, near->after.at[i], &after))
            return false;
        bool is_later = true;
        for (size_t j = 0; j < near->before.count; j++)
            is_later &= precedes(&before[j], &after);
        if (is_later && (!shared->count || precedes(&after, shared)))
            *shared = after;
    }
    for (size_t i = 0; i < near->before.count; i++)
        keep_shared(shared, &before[i]);
    return true;
}

bool scopes_calling(const struct vm *vm, const struct nmethod *nmethod, uint64_t pc, struct scopes *scopes)
{
    int64_t offset = (int64_t)(pc - nmethod->code);
    size_t index = nmethod_first_record_from(nmethod, offset), size = nmethod->code_bytes;
    if (index == nmethod->record_count || is_record_at(nmethod, index, offset))
        return read_record(vm, nmethod, index, scopes);
    /* With this flag, a record stands for all the code since the one before. */
    if (vm_integer(vm, vm->schema.flag.debug_non_safepoints, 1))
        return read_record(vm, nmethod, index, scopes);

    scopes->count = 0;
    if (size > MAX_CODE_BYTES)
        return true;
    g_autofree uint8_t *code = g_malloc(size);
    g_autofree bool *has_record = g_new0(bool, size);
    if (!process_memory_read(vm->memory, nmethod->code, code, size))
        return false;
    mark_records(nmethod, 0, size, has_record);
    struct nearby_records near;
    return !nearby_records_find(code, has_record, size, offset, &near) ||
           read_shared(vm, nmethod, &near, scopes);
}
