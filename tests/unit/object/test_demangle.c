/* C++ and Rust symbols, and the copies that compilers make. */
#include "tests/unit/checks.h"

#include "object/symbols/demangle.h"

static void test_symbols(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *symbol;
        const char *name;
        const char *signature;
        bool is_cpp;
    } cases[] = {
        {"main", "main", "", false},
        {"parse.part.0.cold", "parse", "", false},
        {"main.partial", "main.partial", "", false},
        {"_Znot_mangled", "_Znot_mangled", "", false},
        {"_ZNK4shop6BasketIiE5totalElPKc", "shop::Basket<int>::total", "(long, char const*) const", true},
        {"_Z3maxIiET_S0_S0_.isra.0", "max<int>", "(int, int)", true},
        {"_ZN12_GLOBAL__N_13RunclEv", "(anonymous namespace)::Run::operator()", "()", true},
        {"_ZZ4mainENKUliE_clEi", "main::{lambda(int)#1}::operator()", "(int) const", true},
        {"_ZN4core3fmt5write17h0123456789abcdefE.llvm.42", "core::fmt::write", "", false},
        {"_ZN4shop15Basket$LT$T$GT$3add17h9c1f04b7e2d83a65E", "shop::Basket<T>::add", "", false},
        {"_ZN43_$LT$shop..part..Item$u20$as$u20$Priced$GT$5price17h9c1f04b7e2d83a65E.llvm.7",
         "<shop::part::Item as Priced>::price", "", false},
        {"_ZN4core3fmt5write17h0123456789abcdefE.312", "core::fmt::write", "", false},
        {"_RNvNtCs1234_4shop6basket3add", "shop::basket::add", "", false},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        AUTO_DEMANGLED function = demangle(cases[i].symbol);
        assert_string_equal(function.name, cases[i].name);
        assert_string_equal(function.signature ? function.signature : "", cases[i].signature);
        assert_int_equal(function.is_cpp, cases[i].is_cpp);
    }
}

/* Each template argument names the one before it twice. */
static void test_a_symbol_that_would_expand_to_gigabytes_stays_as_it_is(void **state G_GNUC_UNUSED)
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
    g_autoptr(GString) symbol = g_string_new("_Z1fI1pIiiE");
    for (int i = 1; i < 34; i++)
        g_string_append_printf(symbol, "S0_IS%c_S%c_E", digits[i], digits[i]);
    g_string_append(symbol, "Evv");
    AUTO_DEMANGLED function = demangle(symbol->str);
    assert_string_equal(function.name, symbol->str);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_symbols),
        cmocka_unit_test(test_a_symbol_that_would_expand_to_gigabytes_stays_as_it_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
