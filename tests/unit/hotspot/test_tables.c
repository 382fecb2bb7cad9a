/* Tables of JVMs that cannot be run here, made up in this process's memory. */
#include "tests/unit/checks.h"

#include "runtime/hotspot/vm.h"

/* What JDK 27 exports of the names that hearth looks for. */
static const char jdk_27_fields[] =
    "Abstract_VM_Version _s_vm_release _vm_major_version _vm_security_version,CodeCache _heaps,"
    "GrowableArrayBase _len,GrowableArray<int> _data,StubRoutines _call_stub_return_address,"
    "CodeHeap _memory _segmap _log2_segment_size,VirtualSpace _low_boundary _high_boundary,"
    "HeapBlock::Header _used,CodeBlob _name _size _header_size _frame_size _frame_complete_offset "
    "_code_offset _data_offset _mutable_data _relocation_size,nmethod _method _compile_id _orig_pc_offset "
    "_immutable_data _scopes_data_offset _scopes_pcs_offset _deopt_handler_entry_offset _osr_entry_point "
    "_stub_offset,PcDesc _pc_offset _scope_decode_offset,AbstractInterpreter _code,"
    "StubQueue _stub_buffer _buffer_limit _queue_end,InterpreterCodelet _size _description _bytecode,"
    "Method _constMethod,ConstMethod _constants _code_size _name_index _signature_index _flags._flags,"
    "ConstantPool _pool_holder _source_file_name_index,Klass _name _layout_helper,"
    "InstanceKlass _constants _fieldinfo_stream,Symbol _length _body _hash_and_refcount _vm_symbols[0]";

struct entry {
    const char *type;
    const char *name;
    uint64_t is_static;
    uint64_t value;
};

static const struct entry types[] = {
    {.type = "HeapBlock"},
    {.type = "nmethod"},
    {.type = "PcDesc"},
    {.type = "ConstMethod"},
    {.type = "ConstantPool"},
    {.type = "JVMFlag", .value = sizeof(struct entry)},
    {0},
};
static const struct entry constants[] = {{.name = "ConstMethodFlags::_misc_has_linenumber_table"}, {0}};
static const struct entry flags[] = {{.name = "UseCompressedOops"}, {0}};
static const struct entry *const flags_variable = flags;

enum {
    DEOPT_FIELD_OFFSET = 172
};

static GArray *describe_fields(const char *list)
{
    const struct entry of_flags[] = {{"JVMFlag", "flags", true, (uint64_t)&flags_variable},
                                     {"JVMFlag", "_name", false, offsetof(struct entry, name)},
                                     {"JVMFlag", "_addr", false, offsetof(struct entry, value)}};
    GArray *fields = g_array_append_vals(g_array_new(true, true, sizeof(struct entry)), of_flags, 3);
    g_auto(GStrv) classes = g_strsplit(list, ",", -1);
    for (char **one = classes; *one; one++) {
        g_auto(GStrv) words = g_strsplit(*one, " ", -1);
        for (char **name = words + 1; *name; name++) {
            struct entry field = {g_intern_string(words[0]), g_intern_string(*name), false,
                                  g_str_has_prefix(*name, "_deopt") ? DEOPT_FIELD_OFFSET : 0};
            g_array_append_val(fields, field);
        }
    }
    return fields;
}

static void jdk_27_has_all_that_is_needed(void **state G_GNUC_UNUSED)
{
    enum {
        STRIDE = sizeof(struct entry),
        TYPE = offsetof(struct entry, type),
        NAME = offsetof(struct entry, name),
        IS_STATIC = offsetof(struct entry, is_static),
        VALUE = offsetof(struct entry, value)
    };
    g_autoptr(GArray) fields = describe_fields(jdk_27_fields);
    const uint64_t variables[VM_TABLE_SYMBOLS] = {(uint64_t)fields->data,
                                                  STRIDE,
                                                  TYPE,
                                                  NAME,
                                                  IS_STATIC,
                                                  VALUE,
                                                  VALUE,
                                                  (uint64_t)types,
                                                  STRIDE,
                                                  TYPE,
                                                  VALUE,
                                                  (uint64_t)constants,
                                                  STRIDE,
                                                  NAME,
                                                  VALUE};
    struct vm_table_symbols symbols;
    for (size_t i = 0; i < VM_TABLE_SYMBOLS; i++)
        symbols.addresses[i] = (uint64_t)&variables[i];

    AUTO(process_memory) memory = process_memory_open(getpid(), NULL);
    AUTO(vm_tables) tables = vm_tables_read(memory, &symbols);
    struct vm vm = {.memory = memory};
    g_autoptr(GError) error = NULL;
    assert_string_equal(vm_bind(&vm, tables, &error) ? "" : error->message, "");
    assert_int_equal(vm.schema.nmethod.deopt_offset, DEOPT_FIELD_OFFSET);
    assert_false(vm_has(vm.schema.nmethod.handle_deopt));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(jdk_27_has_all_that_is_needed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
