/* Compares hearth's offsets for one Python with that Python's own headers, and prints each that differs. */
#define Py_BUILD_CORE 1
#include <Python.h>

#include <frameobject.h>
#include <internal/pycore_pystate.h>
#if PY_MINOR_VERSION >= 9
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#endif
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#endif
#include <stddef.h>

#include "runtime/cpython/versions.h"

#ifndef Py_GIL_DISABLED
#define Py_GIL_DISABLED 0
#endif

static int compare(const char *what, size_t ours, size_t theirs)
{
    if (ours != theirs)
        printf("%s is %zu, and not %zu\n", what, theirs, ours);
    return ours != theirs;
}
#define SAME(ours, theirs) (differences += compare(#theirs, ours, theirs))
#define MEMBER(ours, type, member) (differences += compare(#member, ours, offsetof(type, member)))

static int compare_objects(const struct cpython_layout *layout)
{
    int differences = 0;
    SAME(layout->object_bytes, sizeof(PyObject));
    MEMBER(layout->object_bytes - 8, PyObject, ob_type);
    MEMBER(layout->object_bytes + 16, PyTypeObject, tp_basicsize);
    MEMBER(layout->object_bytes + 16, PyBytesObject, ob_sval);
    MEMBER(layout->object_bytes, PyASCIIObject, length);
    MEMBER(layout->object_bytes + 16, PyASCIIObject, state);
    SAME(layout->string.ascii_bytes, sizeof(PyASCIIObject));
    SAME(layout->string.compact_bytes, sizeof(PyCompactUnicodeObject));
    PyASCIIObject narrow = {.state = {.kind = 1, .ascii = 1}}, wide = {.state = {.kind = 4, .compact = 1}};
    unsigned narrow_state, wide_state;
    memcpy(&narrow_state, &narrow.state, sizeof(narrow_state));
    memcpy(&wide_state, &wide.state, sizeof(wide_state));
    SAME((1 | 16) << layout->string.kind_shift, narrow_state);
    SAME((4 | 8) << layout->string.kind_shift, wide_state);
    MEMBER(layout->code.filename, PyCodeObject, co_filename);
    MEMBER(layout->code.firstlineno, PyCodeObject, co_firstlineno);
#if PY_MINOR_VERSION >= 10
    MEMBER(layout->code.linetable, PyCodeObject, co_linetable);
#else
    MEMBER(layout->code.linetable, PyCodeObject, co_lnotab);
#endif
    return differences;
}

static int compare_threads(const struct cpython_layout *layout)
{
    int differences = 0;
    MEMBER(layout->interpreters_head, _PyRuntimeState, interpreters.head);
    MEMBER(layout->interpreter.next, PyInterpreterState, next);
    MEMBER(THREAD_PREV, PyThreadState, prev);
    MEMBER(THREAD_NEXT, PyThreadState, next);
    MEMBER(layout->thread.thread_id, PyThreadState, thread_id);
#if PY_MINOR_VERSION < 11
    MEMBER(layout->interpreter.threads_head, PyInterpreterState, tstate_head);
    MEMBER(layout->thread.frame, PyThreadState, frame);
#else
    MEMBER(layout->interpreter.threads_head, PyInterpreterState, threads.head);
#if PY_MINOR_VERSION < 13
    MEMBER(layout->thread.cframe, PyThreadState, cframe);
    MEMBER(layout->thread.frame, _PyCFrame, current_frame);
    MEMBER(layout->thread.previous_cframe, _PyCFrame, previous);
#else
    MEMBER(layout->thread.frame, PyThreadState, current_frame);
#endif
#endif
    return differences;
}

static int compare_frames(const struct cpython_layout *layout)
{
    int differences = 0;
#if PY_MINOR_VERSION < 11
    MEMBER(layout->frame.previous, PyFrameObject, f_back);
    MEMBER(layout->frame.code, PyFrameObject, f_code);
    MEMBER(layout->frame.position, PyFrameObject, f_lasti);
    MEMBER(layout->frame.bytes - sizeof(int), PyFrameObject, f_lasti);
    MEMBER(layout->code.name, PyCodeObject, co_name);
    SAME(layout->code.bytes, sizeof(PyCodeObject));
#if PY_MINOR_VERSION == 9
    MEMBER(layout->frame.gen, PyFrameObject, f_gen);
    MEMBER(layout->frame.stacktop, PyFrameObject, f_stacktop);
#elif PY_MINOR_VERSION == 10
    MEMBER(layout->frame.gen, PyFrameObject, f_gen);
    MEMBER(layout->frame.stacktop, PyFrameObject, f_stackdepth);
#endif
#else
    MEMBER(layout->frame.previous, _PyInterpreterFrame, previous);
    MEMBER(layout->frame.owner, _PyInterpreterFrame, owner);
    MEMBER(layout->frame.bytes - 1, _PyInterpreterFrame, owner);
    MEMBER(layout->code.name, PyCodeObject, co_qualname);
    MEMBER(layout->code.firsttraceable, PyCodeObject, _co_firsttraceable);
    MEMBER(layout->code.bytes, PyCodeObject, co_code_adaptive);
    SAME(OWNED_BY_GENERATOR, FRAME_OWNED_BY_GENERATOR);
#if PY_MINOR_VERSION < 13
    MEMBER(layout->frame.code, _PyInterpreterFrame, f_code);
    MEMBER(layout->frame.position, _PyInterpreterFrame, prev_instr);
#else
    MEMBER(layout->frame.code, _PyInterpreterFrame, f_executable);
    MEMBER(layout->frame.position, _PyInterpreterFrame, instr_ptr);
#endif
#endif
#if PY_MINOR_VERSION >= 14
    SAME(OWNED_BY_LOOP, FRAME_OWNED_BY_INTERPRETER);
#elif PY_MINOR_VERSION >= 12
    SAME(OWNED_BY_LOOP, FRAME_OWNED_BY_CSTACK);
#endif
#if PY_MINOR_VERSION >= 14 && Py_GIL_DISABLED
    MEMBER(layout->frame.tlbc_index, _PyInterpreterFrame, tlbc_index);
    MEMBER(layout->code.tlbc, PyCodeObject, co_tlbc);
    MEMBER(CODE_ARRAY_ENTRIES, _PyCodeArray, entries);
#endif
    return differences;
}

static int compare_locks(const struct cpython_layout *layout)
{
    int differences = 0;
    MEMBER(layout->interpreters_head + MAIN_INTERPRETER_AFTER_HEAD, _PyRuntimeState, interpreters.main);
    MEMBER(layout->object_bytes + TYPE_NAME_AFTER_HEAD, PyTypeObject, tp_name);
    MEMBER(layout->gil.last_holder, struct _gil_runtime_state, last_holder);
    MEMBER(layout->gil.locked, struct _gil_runtime_state, locked);
    MEMBER(layout->gil.cond, struct _gil_runtime_state, cond);
#if PY_MINOR_VERSION < 12
    MEMBER(layout->interpreters_head + layout->gil.after_head, _PyRuntimeState, ceval.gil);
#else
    MEMBER(layout->interpreter.gil, PyInterpreterState, ceval.gil);
#endif
#if PY_MINOR_VERSION >= 11
    MEMBER(layout->thread.native_thread_id, PyThreadState, native_thread_id);
#endif
    return differences;
}

int main(void)
{
    struct cpython_layout layout;
    if (!cpython_find_layout(PY_MINOR_VERSION, Py_GIL_DISABLED, &layout))
        return 2;
    printf("3.%d: %d differ\n", PY_MINOR_VERSION,
           compare_objects(&layout) + compare_threads(&layout) + compare_frames(&layout) +
               compare_locks(&layout));
    return 0;
}
