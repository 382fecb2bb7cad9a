/* Leaks 100 bytes at each call, and frees far more: as a Python extension, or as a JNI library. */
#ifdef FOR_PYTHON
#include <Python.h>
#endif
#include <stdlib.h>

static void *volatile last;

__attribute__((noinline)) static void leak_small(void)
{
    last = malloc(100);
}

__attribute__((noinline)) static void churn_large(void)
{
    last = malloc(100000);
    free(last);
}

#ifdef FOR_PYTHON
static PyObject *work(PyObject *module, PyObject *unused)
{
    leak_small();
    churn_large();
    Py_RETURN_NONE;
}

PyMODINIT_FUNC PyInit_leaky(void)
{
    static PyMethodDef methods[] = {{"work", work, METH_NOARGS, NULL}, {0}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "leaky", .m_methods = methods};
    return PyModule_Create(&module);
}
#else
void Java_Leaks_work(void *environment, void *class)
{
    leak_small();
    churn_large();
}
#endif
