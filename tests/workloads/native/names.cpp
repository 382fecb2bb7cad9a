// names MILLISECONDS: spends its time in C++ functions whose symbols are mangled.
#include <cstdlib>
#include <ctime>

namespace shop
{
volatile long sink;

template <typename T> struct Basket {
    __attribute__((always_inline)) void add(T amount)
    {
        for (int i = 0; i < 100000; i++)
            sink = sink + amount;
    }

    __attribute__((noinline)) void total(long cpu_ms, const char *label) const;
};

template <typename T> void Basket<T>::total(long cpu_ms, const char *label) const
{
    Basket basket;
    while (clock() < cpu_ms * (CLOCKS_PER_SEC / 1000))
        basket.add(*label);
}

template struct Basket<int>;
} // namespace shop

int main(int, char **argv)
{
    shop::Basket<int>().total(strtol(argv[1], nullptr, 10), argv[0]);
    return 0;
}
