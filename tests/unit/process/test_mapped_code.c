/* What is opened is the file that was mapped, or nothing. */
#include "tests/unit/checks.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "process/mapped_code.h"
#include "tests/unit/directory.h"

/* Lists a file as this process's code, and unmaps it, so that only its path leads to it. */
static const struct mapped_code_file *list_briefly(int fd, const char *path, struct mapped_code *code)
{
    void *mapping = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    if (mapping == MAP_FAILED && errno == EPERM)
        skip(); /* the directory is mounted `noexec` */
    assert_true(mapped_code_read(getpid(), code, NULL));
    assert_int_equal(munmap(mapping, 1), 0);
    for (guint i = 0; i < code->files->len; i++) {
        const struct mapped_code_file *file = code->files->pdata[i];
        if (g_str_equal(file->path, path))
            return file;
    }
    return NULL;
}

static void a_path_serves_until_another_file_takes_it(void **state)
{
    g_autofree char *path = g_build_filename(*state, "library.so", NULL);
    assert_true(g_file_set_contents(path, "first", -1, NULL));
    AUTO_FD held = open(path, O_RDONLY | O_CLOEXEC);
    g_auto(MappedCode) code = {0};
    const struct mapped_code_file *file = list_briefly(held, path, &code);
    assert_non_null(file);

    AUTO_FD fd = mapped_code_open(getpid(), file, NULL);
    char text[sizeof "first"] = "";
    assert_int_equal(read(fd, text, sizeof text - 1), sizeof text - 1);
    assert_string_equal(text, "first");

    assert_true(g_file_set_contents(path, "second", -1, NULL));
    g_autoptr(GError) error = NULL;
    assert_int_equal(mapped_code_open(getpid(), file, &error), -1);
    assert_true(g_str_has_suffix(error->message, "it has been changed or replaced since it was mapped"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {DIRECTORY_TEST(a_path_serves_until_another_file_takes_it)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
