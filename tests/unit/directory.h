/* A temporary directory for the length of a test. cmocka's state is its path. */
#pragma once

#include <glib/gstdio.h>

static inline int directory_create(void **state)
{
    /* In memory where possible: thousands of windows are as many flushes. */
    const char *parent = access("/dev/shm", W_OK) == 0 ? "/dev/shm" : g_get_tmp_dir();
    *state = g_mkdtemp(g_build_filename(parent, "hearth-test-XXXXXX", NULL));
    return *state ? 0 : -1;
}

static inline int remove_tree(const char *directory)
{
    g_autoptr(GDir) listing = g_dir_open(directory, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(directory, name, NULL);
        if (g_unlink(path) != 0)
            remove_tree(path);
    }
    return g_rmdir(directory);
}

static inline int directory_remove(void **state)
{
    g_autofree char *directory = *state;
    return remove_tree(directory);
}

#define DIRECTORY_TEST(name) cmocka_unit_test_setup_teardown(name, directory_create, directory_remove)
