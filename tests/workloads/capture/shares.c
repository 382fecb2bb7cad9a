/* shares MILLISECONDS: spends 60, 30 and 10% of that much CPU time in three functions. */
#include "truth.h"

FRAME long sixty(long total_ns)
{
    return spin(total_ns * 6 / 10);
}

FRAME long thirty(long total_ns)
{
    return spin(total_ns * 3 / 10);
}

FRAME long ten(long total_ns)
{
    return spin(total_ns / 10);
}

int main(int argc, char **argv)
{
    long total_ns = argc > 1 ? atol(argv[1]) * MS : 0, spent_ns = 0;
    for (int round = 0; round < 2; round++)
        spent_ns += sixty(total_ns / 2) + thirty(total_ns / 2) + ten(total_ns / 2);
    printf("{\"cpu_us\": %ld, ", spent_ns / 1000);
    end_truth();
}
