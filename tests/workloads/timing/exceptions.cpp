// Exceptions that pass through timed functions, with a destructor that calls one on the way.
#include <cstdio>
#include <stdexcept>
#include <unistd.h>

#define SEPARATE __attribute__((noinline))

namespace shop
{
volatile int sink;

SEPARATE void release()
{
    sink = sink + 1;
}

struct Guard {
    ~Guard()
    {
        release();
    }
};

SEPARATE void pay(int order)
{
    usleep(1000);
    if (order % 4 == 0)
        throw std::runtime_error("declined");
}

SEPARATE void pay(const char *voucher)
{
    sink = *voucher == 'l';
}

SEPARATE void checkout(int order)
{
    Guard guard;
    pay(order);
}

SEPARATE bool serve(int order)
{
    try {
        checkout(order);
    } catch (const std::runtime_error &) {
        pay(order ? "later" : "never");
        return false;
    }
    return true;
}

// It ends in a jump into the C library.
SEPARATE int nap()
{
    return usleep(1000);
}
} // namespace shop

int main()
{
    int declined = 0;
    for (int order = 0; order < 40; order++)
        declined += !shop::serve(order);
    shop::nap();
    std::printf("declined %d\n", declined);
}
