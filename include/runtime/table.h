/* The runtimes, in the order in which they are asked. A row (NAME, name) stands for name_runtime in
 * user/runtime/name. docs/architecture.md has the checklist for adding one. */
#pragma once

/* Virtual machines, whose code needs steps of its own. For these a row also stands for struct name_state and
 * the functions name_step and name_thread_name in bpf/runtime/name, and for NAME_WORD_KINDS. */
#define RUNTIME_MACHINES(ROW) ROW(HOTSPOT, hotspot)

/* Engines. Like an interpreter, one is known by its file and has its functions copied at the sample. But its
 * frames lie on the stack, so it has steps of its own too: name_step and name_thread_name. */
#define RUNTIME_ENGINES(ROW) ROW(V8, v8)

#define RUNTIME_WALKERS(ROW) RUNTIME_MACHINES(ROW) RUNTIME_ENGINES(ROW)

/* Those whose loop is code in a file, and whose frames lie on the heap. For these a row also stands for the
 * function name_step in bpf/runtime/name. */
#define RUNTIME_INTERPRETERS(ROW) ROW(CPYTHON, cpython) ROW(RUBY, ruby) ROW(PHP, php)

/* Perf maps come last: they take what no other has claimed. */
#define RUNTIME_TABLE(ROW) RUNTIME_INTERPRETERS(ROW) RUNTIME_WALKERS(ROW) ROW(GO, go) ROW(PERF_MAP, perf_map)

/* How many kinds of stack word each writes. */
#define HOTSPOT_WORD_KINDS 5
