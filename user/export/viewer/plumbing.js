// The frames that every thread begins with, and that say nothing about the program.

/** A thread or a program begins at one of these. */
const ENTRIES = [
    "_start", "(__GI_)?_*clone3?", "start_thread", "thread_native_entry", "java_start", "(Thread)?JavaMain",
    "java[./]lang[./]Thread[.]run", "Py_BytesMain", "ret_from_fork(_asm)?",
];

/** These count only beside an entry: the JVM also calls Java from within a program's work. */
const LAUNCHERS = [
    "__libc_start_(call_)?main(_impl)?", "kthread", "execute_native_thread_routine", "g_thread_proxy",
    "\\[lib(c|pthread|jli)[.-][\\w.-]*\\]",
    // HotSpot and the JDK's executors.
    "Thread::call_run", "JavaThread::(run|thread_main_inner)", "thread_entry", "JavaCalls::call\\w*",
    "(StubRoutines::)?call_stub", "jni_CallStatic\\w+Method", "jni_invoke_static", "invokeStaticMainWithArgs",
    "java[./]lang[./]Thread[.]runWith", "[\\w./]*[./]ThreadPoolExecutor([.]runWorker|\\$Worker[.]run)",
    "java[./]util[./]concurrent[./](FutureTask[.]run|Executors\\$RunnableAdapter[.]call)",
    "org[./]apache[./]tomcat[./]util[./]threads[./]TaskThread\\$WrappingRunnable[.]run",
    "io[./]netty[./]util[./]concurrent[./]FastThreadLocalRunnable[.]run",
    // CPython.
    "Py_RunMain", "pymain_\\w+", "_?PyRun_\\w+", "\\[(lib)?python3[\\w.]*\\]", "pyrun_file", "run_mod",
    "run_eval_code_obj", "PyEval_EvalCode", "pythread_wrapper", "thread_run", "py::Thread[.](_bootstrap(_inner)?|run)",
];

/** @param {string[]} patterns of plain names, to which --lines, --signatures and --annotate may have added */
function anyOf(patterns) {
    return new RegExp(`^(${patterns.join("|")})($|\\(|:\\d|_\\[|@)`);
}

export const ROLE = { work: 0, launcher: 1, entry: 2 };

/**
 * @param {string[]} names
 * @returns {Uint8Array} the ROLE of each
 */
export function startUpRoles(names) {
    const [entry, launcher] = [ENTRIES, LAUNCHERS].map(anyOf);
    return Uint8Array.from(names, (name) => (entry.test(name) ? ROLE.entry : Number(launcher.test(name))));
}
