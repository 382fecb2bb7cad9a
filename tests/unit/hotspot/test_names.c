#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include "profile/model/java_name.h"
#include "runtime/hotspot/jvm.h"

#undef fail
#include <cmocka.h>

static void check_name(const char *class_name, const char *expected)
{
    g_autofree char *name = java_method_name(class_name, "run");
    assert_string_equal(name, expected);
}

static void generated_classes_lose_what_changes_between_runs(void **state G_GNUC_UNUSED)
{
    check_name("shop/Cart$$Lambda$14", "shop.Cart$$Lambda.run");
    check_name("shop/Cart$$Lambda$14/1831932724", "shop.Cart$$Lambda.run");
    check_name("shop/Cart$$Lambda$14+0x00007f3c44000a08", "shop.Cart$$Lambda.run");
    check_name("shop/Cart$$Lambda+0x800000011", "shop.Cart$$Lambda.run");
    check_name("java/lang/invoke/LambdaForm$MH+0x00007f3c44004400", "java.lang.invoke.LambdaForm$MH.run");
}

static void other_names_are_kept(void **state G_GNUC_UNUSED)
{
    check_name("java/util/Map$Entry", "java.util.Map$Entry.run");
    check_name("shop/Cart$$Lambdafeed", "shop.Cart$$Lambdafeed.run");
    check_name("shop/Code0x1f", "shop.Code0x1f.run");
    check_name("0x", "0x.run");
    check_name("A\xed\xa0\xbd\xed\xb8\x80", "A\xf0\x9f\x98\x80.run");
}

static void libraries_are_told_by_name(void **state G_GNUC_UNUSED)
{
    assert_int_equal(jvm_library_at("/jdk/lib/server/libjvm.so"), JVM_LIBRARY_LIBJVM);
    assert_int_equal(jvm_library_at("/jdk/lib/server/libjvm.so (deleted)"), JVM_LIBRARY_LIBJVM);
    assert_int_equal(jvm_library_at("/jdk/lib/default/libj9vm29.so"), JVM_LIBRARY_OPENJ9);
    assert_int_equal(jvm_library_at("/jdk/lib/default/libj9vmchk29.so"), JVM_LIBRARY_NONE);
    assert_int_equal(jvm_library_at("/libjvm.so/other.so"), JVM_LIBRARY_NONE);
    assert_int_equal(jvm_library_at("[vdso]"), JVM_LIBRARY_NONE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(generated_classes_lose_what_changes_between_runs),
        cmocka_unit_test(other_names_are_kept),
        cmocka_unit_test(libraries_are_told_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
