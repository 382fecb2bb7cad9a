// Takes memory by each form of new, and with an argument leaves new by an exception and by longjmp. Prints as
// heap.c does.
#include <csetjmp>
#include <cstdio>
#include <new>

#define APART extern "C" __attribute__((noinline))

struct alignas(256) Aligned {
    char bytes[512];
};

static void *volatile last;
static volatile size_t too_much = size_t(1) << 60;
static std::jmp_buf way_out;

#define WAY(name, bytes, make, unmake)                                                                       \
    APART void name()                                                                                        \
    {                                                                                                        \
        for (int i = 0; i < 10; i++) {                                                                       \
            auto *made = make;                                                                               \
            last = made;                                                                                     \
            if (i % 2)                                                                                       \
                unmake made;                                                                                 \
        }                                                                                                    \
        std::printf(#name " %d\n" #name ":held %d\n", 10 * (bytes), 5 * (bytes));                            \
    }
WAY(by_new, 8, new double, delete)
WAY(by_new_array, 3000000, new char[3000000], delete[])
WAY(by_new_nothrow, 700, new (std::nothrow) char[700], delete[])
WAY(by_new_aligned, 512, new Aligned, delete)

// NOLINTBEGIN(cert-err52-cpp): longjmp is what is tested.
static void fail_in_new()
{
    std::set_new_handler([] { throw std::bad_alloc(); });
    try {
        last = ::operator new(too_much);
    } catch (const std::bad_alloc &) {
        std::puts("caught 0");
    }
    std::set_new_handler([] { std::longjmp(way_out, 1); });
    if (setjmp(way_out))
        std::puts("jumped 0");
    else
        last = ::operator new(too_much);
}

// NOLINTEND(cert-err52-cpp)

int main(int argc, char **)
{
    std::puts("started 0");
    if (argc > 1)
        fail_in_new();
    by_new();
    by_new_array();
    by_new_nothrow();
    by_new_aligned();
}
