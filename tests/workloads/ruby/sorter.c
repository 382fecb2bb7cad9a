/* An extension whose Sorter.sort calls its block from the C library's qsort, and whose Sorter.spin runs
 * without the GVL until it is interrupted. It uses no structure of Ruby's, so one build serves all versions.
 */
#include <stdlib.h>

typedef unsigned long VALUE;

VALUE rb_define_module(const char *name);
void rb_define_singleton_method(VALUE object, const char *name, VALUE (*function)(), int count);
VALUE rb_ary_entry(VALUE array, long index);
VALUE rb_yield_values(int count, ...);
VALUE rb_funcallv(VALUE receiver, VALUE id, int count, const VALUE *arguments);
VALUE rb_intern(const char *name);
long rb_num2long(VALUE number);
void *rb_thread_call_without_gvl(void *(*run)(void *), void *data, void (*stop)(void *), void *stop_data);
void Init_sorter(void);

enum {
    ITEMS = 100
};

static int compare_by_block(const void *left, const void *right)
{
    return (int)rb_num2long(rb_yield_values(2, *(const VALUE *)left, *(const VALUE *)right));
}

static VALUE sort_in_c(VALUE self, VALUE array)
{
    VALUE items[ITEMS];
    for (long i = 0; i < ITEMS; i++)
        items[i] = rb_ary_entry(array, i);
    qsort(items, ITEMS, sizeof(*items), compare_by_block);
    return self;
}

static VALUE relay_in_c(VALUE self)
{
    rb_funcallv(self, rb_intern("spin"), 0, NULL);
    return self;
}

static void *spin_in_c(void *is_stopped)
{
    while (!*(volatile int *)is_stopped)
        continue;
    return NULL;
}

static void stop(void *is_stopped)
{
    *(volatile int *)is_stopped = 1;
}

static VALUE let_go_and_spin(VALUE self)
{
    int is_stopped = 0;
    rb_thread_call_without_gvl(spin_in_c, &is_stopped, stop, &is_stopped);
    return self;
}

void Init_sorter(void)
{
    VALUE module = rb_define_module("Sorter");
    rb_define_singleton_method(module, "sort", sort_in_c, 1);
    rb_define_singleton_method(module, "spin", let_go_and_spin, 0);
    rb_define_singleton_method(module, "relay", relay_in_c, 0);
}
