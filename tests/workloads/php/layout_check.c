/* Compares hearth's offsets with those of the PHP whose headers it is compiled with. */
#include <php.h>

#include <Zend/zend_generators.h>

#include "runtime/php/versions.h"

static int differences;

static void compare(const char *what, size_t ours, size_t theirs)
{
    if (ours != theirs)
        printf("%s is %zu, and not %zu\n", what, theirs, ours);
    differences += ours != theirs;
}

#define SAME(ours, theirs) compare(#theirs, ours, theirs)

int main(void)
{
    struct php_layout layout;
    if (!php_find_layout(PHP_MINOR_VERSION, &layout))
        return 1;
    SAME(layout.current_execute_data, offsetof(zend_executor_globals, current_execute_data));
    SAME(layout.generator_execute_fake, offsetof(zend_generator, execute_fake));
    SAME(layout.op_array.last, offsetof(zend_op_array, last));
    SAME(layout.op_array.opcodes, offsetof(zend_op_array, opcodes));
    SAME(layout.op_array.filename, offsetof(zend_op_array, filename));
    SAME(layout.op_array.line_start, offsetof(zend_op_array, line_start));
    SAME(PHP_FRAME_OPLINE, offsetof(zend_execute_data, opline));
    SAME(PHP_FRAME_RETURN_VALUE, offsetof(zend_execute_data, return_value));
    SAME(PHP_FRAME_FUNC, offsetof(zend_execute_data, func));
    SAME(PHP_FRAME_THIS, offsetof(zend_execute_data, This));
    SAME(PHP_FRAME_CALL_INFO, offsetof(zend_execute_data, This.u1.type_info));
    SAME(PHP_FRAME_PREV, offsetof(zend_execute_data, prev_execute_data));
    SAME(PHP_FUNCTION_NAME, offsetof(zend_function, common.function_name));
    SAME(PHP_FUNCTION_SCOPE, offsetof(zend_function, common.scope));
    SAME(PHP_CLASS_NAME, offsetof(zend_class_entry, name));
    SAME(PHP_STRING_TYPE, offsetof(zend_string, gc.u.type_info));
    SAME(PHP_IS_STRING, IS_STRING);
    SAME(PHP_STRING_FLAGS, GC_FLAGS_MASK);
    SAME(PHP_STRING_HASH, offsetof(zend_string, h));
    SAME(PHP_STRING_LEN, offsetof(zend_string, len));
    SAME(PHP_STRING_VAL, offsetof(zend_string, val));
    SAME(PHP_OPLINE_EXTENDED_VALUE, offsetof(zend_op, extended_value));
    SAME(PHP_OPLINE_LINENO, offsetof(zend_op, lineno));
    SAME(PHP_OPLINE_OPCODE, offsetof(zend_op, opcode));
    SAME(PHP_OPLINE_BYTES, sizeof(zend_op));
    SAME(PHP_GENERATOR_EXECUTE_DATA, offsetof(zend_generator, execute_data));
    SAME(PHP_GENERATOR_VALUES_TYPE, offsetof(zend_generator, values.u1.v.type));
    SAME(PHP_GENERATOR_PARENT, offsetof(zend_generator, node.parent));
    SAME(PHP_INTERNAL_FUNCTION, ZEND_INTERNAL_FUNCTION);
    SAME(PHP_CALL_CODE, ZEND_CALL_CODE);
    SAME(PHP_CALL_TOP, ZEND_CALL_TOP);
    SAME(PHP_CALL_GENERATOR, ZEND_CALL_GENERATOR);
    SAME(PHP_YIELD_FROM, ZEND_YIELD_FROM);
#if PHP_MINOR_VERSION >= 4
    SAME(PHP_FRAMELESS_ICALL_0, ZEND_FRAMELESS_ICALL_0);
    SAME(PHP_FRAMELESS_ICALL_3, ZEND_FRAMELESS_ICALL_3);
#endif
    printf("8.%d: %d differ\n", PHP_MINOR_VERSION, differences);
    return 0;
}
