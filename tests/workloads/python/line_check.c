/* Reads what line_tables.py writes, and counts the instructions to which hearth's decoder gives another line.
 */
#include <stdio.h>
#include <stdlib.h>

#include "runtime/cpython/lines.h"

static int32_t read_number(void)
{
    int32_t number;
    return fread(&number, sizeof(number), 1, stdin) == 1 ? number : -1;
}

int main(void)
{
    long checked = 0, wrong = 0;
    int32_t minor_version = read_number();
    for (int32_t size; (size = read_number()) >= 0;) {
        uint8_t *table = malloc(size + 1);
        struct reader reader = reader_over(table, fread(table, 1, size, stdin));
        int32_t first_line = read_number();
        for (int32_t position; (position = read_number()) >= 0; checked++)
            wrong += (int32_t)cpython_line(minor_version, reader, first_line, position) != read_number();
        free(table);
    }
    printf("%ld %ld\n", checked, wrong);
    return 0;
}
