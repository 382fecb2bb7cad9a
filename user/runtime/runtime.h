/* What a runtime does for hearth. Each has a folder here that defines one struct runtime, and a row in
 * include/runtime/table.h. runtimes.h is how the rest of hearth reaches them. */
#pragma once

#include "base/reader.h"
#include "include/runtime/interpreter.h"
#include "include/runtime/layout.h"
#include "include/runtime/lock.h"
#include "object/object_file.h"
#include "process/mapped_code.h"
#include "process/process_table.h"
#include "profile/model/profile.h"
#include "runtime/reading.h"
#include "runtime/thread_name.h"

/* What capture does for the runtimes, which know nothing of BPF's interface. */
struct runtime_host {
    struct process_table *processes;
    bool continuous;        /* a run of months, with little memory */
    bool java_perf_map;     /* --java perfmap */
    uint64_t read_events;   /* the chosen ones that may have readings; EVENT_BIT of each */
    uint64_t probed_events; /* and those that place probes */
    /* For the names that are read from runtimes, and from perf maps. Either may be NULL. */
    struct memory_pool *name_pool;
    struct memory_pool *perf_map_pool;

    /* Loads the unwind table of the mapping's file. NULL if that cannot be read. */
    struct object_file *(*load_file)(const struct runtime_host *host, struct process *process,
                                     const struct mapping *mapping);
    /* NULL unless the mapping's file holds an interpreter. Its table is loaded only if `may_load`. */
    const struct interpreter_layout *(*find_interpreter)(const struct runtime_host *host,
                                                         struct process *process,
                                                         const struct mapping *mapping, bool may_load);
    /* Begins to load the walker into the kernel, unless that has been done. */
    void (*request_walker)(const struct runtime_host *host, enum walker walker);
    /* Puts bytes into the BPF map of that name, or with a NULL value takes the key out. Returns 0 or an
     * errno. */
    int (*publish)(const struct runtime_host *host, const char *map, const void *key, size_t key_size,
                   const void *value, size_t value_size);
};

/* A runtime's state for all processes of a recording. It is the first member of the runtime's own structure.
 */
struct runtime_reader {
    const struct runtime_host *host;
    bool uses_walker; /* false if the options rule that out */
};

/* Likewise its state for one process. */
struct attachment {
    struct runtime_reader *reader;
    struct process *process;
    /* If not, it is only asked for choose_layout and perf_map_habits, and is attached anew when the process
     * maps another of the runtime's files. */
    bool is_readable;
};

/* For a process with generated code that its runtime does not name. */
struct perf_map_habits {
    const char *advice; /* what would give it a map, or NULL */
    bool is_dump;       /* see perf_map_create */
};

/* A frame of generated code that no runtime's walker took. */
struct generated_frame {
    uint64_t address;
    int64_t time_ns;
    const char *name; /* what it is called if nothing names it */
};

/* For a row whose names may come long after their samples. It gives frames that stand in for the names until
 * the profile is taken. See the functions of the same names in runtimes.h. */
struct late_naming {
    frame_id (*stand_in)(struct attachment *attachment, const struct perf_map_habits *habits,
                         const struct generated_frame *frame, struct profile *dictionary);
    bool (*has_stand_ins)(const struct runtime_reader *reader);
    int64_t (*next_look_ns)(const struct runtime_reader *reader);
    bool (*look)(struct runtime_reader *reader);
    void (*name_reused)(struct runtime_reader *reader, struct profile *profile, GArray *frames,
                        int64_t time_ns);
    struct profile *(*name_profile)(struct runtime_reader *reader, struct profile *profile);
};

/* A process that `hearth doctor` looks at. */
struct examined_process {
    pid_t pid;
    const struct mapped_code *code;
    bool (*has_perf_map)(pid_t pid);
};

/* Reads the files that stack words refer to by number. `address` is the linker's. */
struct numbered_files {
    bool (*read)(void *data, uint32_t file, uint64_t address, void *buffer, size_t size);
    void *data;
};

/* A struct description, as the interpreter's step made it. All of it is untrusted. */
struct described_function {
    uint64_t facts;
    struct reader pieces[PIECES];
    const struct numbered_files *files; /* may be NULL */
};

/* A process that runs an interpreter. */
struct interpreting_process {
    const struct interpreter_layout *layout;
    const struct mapping *interpreter; /* one of `mappings`: of its code */
    const struct mapping *mappings;    /* the executable ones, oldest first */
    size_t mapping_count;
};

/* A thread that is asleep on a futex, and what its runtime says of that. */
struct lock_sleeper {
    pid_t pid, tid;
    struct lock_query query;
    pid_t owner_tid; /* in the process's PID namespace; 0 if the lock does not say */
};

/* For a row of RUNTIME_INTERPRETERS or RUNTIME_ENGINES. */
struct interpreter_reader {
    const char *name; /* as users know it */
    enum frame_runtime runtime;
    const char *library_prefix; /* of the name that it usually has as a shared library */
    /* If the file holds the interpreter, fills in its own bytes of the layout, and appends a struct
     * function_mark for its loop. False if it holds one that cannot be read. */
    bool (*open)(struct object_file *object, void *layout, GArray *marks, GError **error);
    /* Sets the frame's name, file and line, as far as it can. */
    void (*name_frame)(const struct described_function *function, uint64_t position,
                       struct profile *dictionary, struct frame *frame);
    /* Describes the code that it generates in `codes`, which are zeroed. It is asked when a walk first meets
     * generated code, and again when more is mapped. May be NULL. */
    void (*describe_jit)(const struct interpreting_process *process, struct jit_code codes[JIT_CODES]);
    /* Whether a native function of that name in its file only dispatches calls. May be NULL. */
    bool (*is_dispatcher)(const char *name);
    /* As the member of struct runtime. May be NULL. */
    bool (*find_lock)(const struct interpreting_process *process, struct lock_sleeper *sleeper);
    /* See interpreters_explain_call. May be NULL. */
    const char *(*explain_call)(const struct profile *dictionary, const frame_id *frames, size_t count);
};

/* Is told of a place for a PLACED_PROBE (bpf/record/placed.h), and the value that it is to be given. */
typedef void probe_visitor(const char *program, uint64_t file_offset, uint16_t value, void *data);

/* A runtime leaves out what it has no need of. One with a walker has all of the second and third groups. */
struct runtime {
    const struct interpreter_reader *interpreter;

    /* 0 if the file is not the runtime's. Of a process's files, the one with the greatest is attached to. */
    unsigned (*recognise)(const char *path);
    struct runtime_reader *(*create)(const struct runtime_host *host);
    void (*destroy)(struct runtime_reader *reader);
    /* Never NULL. `mapping` is of the recognised file, and lasts for the call. An engine's file may have any
     * name, so it is also attached, with no mapping, to every process that has run generated code. It is
     * detached at once unless it is readable. */
    struct attachment *(*attach)(struct runtime_reader *reader, struct process *process,
                                 const struct mapping *mapping);
    void (*detach)(struct attachment *attachment);

    enum walker walker;
    /* Fills in the layout for the runtime's walker; false if there is none, or none yet. */
    bool (*read_layout)(struct attachment *attachment, struct code_layout *layout);
    /* `words` begins with one of the runtime's kinds. Appends its frames, innermost first, and returns how
     * many words it took, at least one. `attachment` is NULL unless the process is readable. */
    size_t (*name_words)(struct attachment *attachment, const __u64 *words, size_t count,
                         struct profile *dictionary, GArray *frames);

    /* Claims the process's generated code, which a walk has met. False if the layout serves for this walk
     * only. */
    bool (*choose_layout)(struct attachment *attachment, struct code_layout *layout);
    /* The process has left, and nothing of its file systems may stay open. Called more than once. */
    void (*let_go)(struct attachment *attachment);
    /* Called before each name_words. True if read_layout would now give something else. */
    bool (*refresh)(struct attachment *attachment);
    /* Whether a stack that was copied at that time can still be read against the process's present state. */
    bool (*may_walk_copy)(const struct attachment *attachment, int64_t time_ns);
    /* The runtime's file that this program will load without naming it as needed, for g_free; or NULL. */
    char *(*library_of_launcher)(const char *program_path);

    /* See the functions of the same names in runtimes.h. */
    void (*note_thread)(struct attachment *attachment, pid_t tid);
    void (*note_sleeper)(struct attachment *attachment, pid_t tid, int64_t since_ns, int64_t seen_ns);
    const char *(*thread_name)(struct attachment *attachment, const struct sampled_thread *thread);

    /* Gives its readings since the last call. True if it is starting, and should soon be asked again. */
    bool (*read)(struct attachment *attachment, const struct reading_request *request);
    /* For a runtime with readings: where its probes for these events go in a file, which may not be its own.
     */
    void (*find_probes)(struct object_file *object, uint64_t events, probe_visitor *visit, void *data);
    /* Makes readings of what such a probe has sent. `attachment` is NULL unless the process is readable. */
    void (*read_note)(struct attachment *attachment, struct reader note,
                      const struct reading_request *request);

    /* See locks.h. The first gives false if the wait is not the runtime's. The second gives NULL for another
     * runtime's variety, and its `attachment` is NULL unless the process is readable. */
    bool (*find_lock)(struct attachment *attachment, struct lock_sleeper *sleeper);
    char *(*name_lock)(struct attachment *attachment, const struct lock_sighting *lock);
    bool (*denies_lock)(const struct lock_sighting *lock, const struct profile *dictionary,
                        const frame_id *frames, size_t count);

    struct perf_map_habits (*perf_map_habits)(const struct attachment *attachment);

    /* Only the last row has this. It recognises no file, and is attached to a process at its first stand-in.
     */
    const struct late_naming *late_naming;

    /* For the doctor. Appends findings; true if the process is this runtime's, so that later rows are not
     * asked. */
    bool (*examine)(GString *out, const struct examined_process *process);
    /* How the file's frames are walked, or NULL if it is not the runtime's. */
    const char *(*describe_file)(const struct object_file *object);
};

#define DECLARE_RUNTIME(NAME, name) extern const struct runtime name##_runtime;
RUNTIME_TABLE(DECLARE_RUNTIME)

#define ROW_NUMBER(NAME, name) ROW_##NAME,
enum runtime_row {
    RUNTIME_TABLE(ROW_NUMBER) RUNTIME_ROWS,
};

extern const struct runtime *const runtime_table[RUNTIME_ROWS];
