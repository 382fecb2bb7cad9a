#include "runtime/hotspot/jvm.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "include/runtime/hotspot/word.h"
#include "process/procfs.h"
#include "runtime/hotspot/layout.h"
#include "runtime/hotspot/lock_layout.h"

enum {
    FIRST_VERSION_WITH_VIRTUAL_THREADS = 21
};

/* A JVM initializes its tables within moments of starting, and generates its interpreter soon after. */
#define START_UP_NS (10 * NS_PER_S)

struct jvm {
    pid_t pid;
    enum jvm_state state;
    GError *problem;
    struct vm_table_symbols symbols;
    uint64_t load_bias;
    uint64_t stub_list;
    uint64_t heap_pointer; /* its address, or 0 until the tables have given that */
    bool is_bound;
    bool has_heap;
    bool awaits_locks;
    bool awaits_continuations;
    struct vm vm;
    struct jvm_layout layout;
    struct jvm_lock_layout lock_layout;
    char *release;
    struct sites *sites;
    struct threads *threads;
    struct owners *owners;
};

enum jvm_library jvm_library_at(const char *path)
{
    const char *name = strrchr(path, '/');
    if (!name)
        return JVM_LIBRARY_NONE;
    if (g_str_equal(name, "/libjvm.so") || g_str_equal(name, "/libjvm.so (deleted)"))
        return JVM_LIBRARY_LIBJVM;
    bool is_j9 = g_str_has_prefix(name, "/libj9vm") && g_ascii_isdigit(name[strlen("/libj9vm")]);
    return is_j9 ? JVM_LIBRARY_OPENJ9 : JVM_LIBRARY_NONE;
}

char *jvm_library_of_launcher(const char *program_path)
{
    /* The last two are JDK 8's, for its bin and its jre/bin. */
    static const char *const places[] = {"lib", "jre/lib/amd64", "lib/amd64"};
    g_autofree char *directory = g_path_get_dirname(program_path);
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *path = g_build_filename(directory, "..", places[i], "server/libjvm.so", NULL);
        if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
            return g_steal_pointer(&path);
    }
    return NULL;
}

struct jvm *jvm_open(pid_t pid, struct object_file *libjvm, uint64_t load_bias, GError **error)
{
    struct process_memory *memory = process_memory_open(pid, error);
    if (!memory)
        return NULL;
    struct jvm *jvm = g_new0(struct jvm, 1);
    jvm->pid = pid;
    jvm->load_bias = load_bias;
    jvm->vm.memory = memory;
    if (jvm_library_at(object_file_path(libjvm)) == JVM_LIBRARY_OPENJ9)
        jvm->state = JVM_OPENJ9;
    else if (!vm_tables_locate(libjvm, load_bias, &jvm->symbols, &jvm->problem))
        jvm->state = JVM_UNRECOGNISED;
    else if (object_file_find_symbol(libjvm, "_ZN12StubCodeDesc5_listE", &jvm->stub_list, NULL))
        jvm->stub_list += load_bias;
    return jvm;
}

void jvm_destroy(struct jvm *jvm)
{
    if (!jvm)
        return;
    owners_destroy(jvm->owners);
    threads_destroy(jvm->threads);
    sites_destroy(jvm->sites);
    process_memory_destroy(jvm->vm.memory);
    g_clear_error(&jvm->problem);
    g_free(jvm->release);
    g_free(jvm);
}

bool jvm_is_alive(const struct jvm *jvm)
{
    char byte;
    return process_memory_read(jvm->vm.memory, jvm->symbols.addresses[0], &byte, 1);
}

static enum jvm_state recognise(struct jvm *jvm, bool has_started)
{
    g_clear_error(&jvm->problem);
    if (!jvm->is_bound) {
        AUTO(vm_tables) tables = vm_tables_read(jvm->vm.memory, &jvm->symbols);
        jvm->is_bound = vm_bind(&jvm->vm, tables, &jvm->problem);
        if (!jvm->is_bound)
            return has_started && jvm_is_alive(jvm) ? JVM_UNRECOGNISED : JVM_STARTING;
    }
    jvm->vm.version = vm_read_version(&jvm->vm);
    if (!layout_is_settled(&jvm->vm))
        return JVM_STARTING;
    if (!layout_build(&jvm->vm, &jvm->layout, &jvm->problem))
        return jvm_is_alive(jvm) ? JVM_UNRECOGNISED : JVM_STARTING;

    /* A library's variables follow its code. */
    jvm->layout.library_low = jvm->load_bias;
    jvm->layout.library_high = jvm->symbols.addresses[0];
    jvm->release = vm_c_string(&jvm->vm, jvm->vm.schema.version.release);
    jvm->sites = sites_create(&jvm->vm, &jvm->layout, jvm->stub_list);
    jvm->threads = threads_create(&jvm->vm, &jvm->layout);
    jvm->owners = owners_create(&jvm->vm);
    jvm->awaits_locks = true;
    jvm->awaits_continuations = jvm->vm.version >= FIRST_VERSION_WITH_VIRTUAL_THREADS;
    return JVM_RECOGNISED;
}

bool jvm_refresh(struct jvm *jvm, bool has_started)
{
    bool changed = false;
    if (jvm->state == JVM_STARTING) {
        jvm->state = recognise(jvm, has_started);
        changed = jvm->state != JVM_STARTING;
    }
    if (jvm->awaits_locks && lock_layout_build(&jvm->vm, &jvm->lock_layout)) {
        jvm->awaits_locks = false;
        changed = true;
    }
    if (jvm->awaits_continuations && layout_add_continuations(&jvm->vm, &jvm->layout)) {
        jvm->awaits_continuations = false;
        changed = true;
    }
    return changed;
}

bool jvm_is_settled(const struct jvm *jvm)
{
    return jvm->state != JVM_STARTING && !jvm->awaits_locks && !jvm->awaits_continuations;
}

const struct mapped_code_file *jvm_library_among(const struct mapped_code *code)
{
    const struct mapped_code_file *found = NULL;
    for (guint i = 0; i < code->files->len; i++) {
        const struct mapped_code_file *file = code->files->pdata[i];
        if (jvm_library_at(file->path) > (found ? jvm_library_at(found->path) : JVM_LIBRARY_NONE))
            found = file;
    }
    return found;
}

static struct jvm *open_mapped(pid_t pid, const struct mapped_code_file *library, GError **error)
{
    AUTO(object_file) libjvm = mapped_code_open_object(pid, library, error);
    uint64_t load_bias = library->start;
    if (libjvm)
        object_file_load_bias(libjvm, library->start, library->file_offset, &load_bias);
    return libjvm ? jvm_open(pid, libjvm, load_bias, error) : NULL;
}

struct jvm *jvm_find(pid_t pid, GError **error)
{
    g_auto(MappedCode) code = {0};
    int64_t start_ns;
    if (!mapped_code_read(pid, &code, error) || !procfs_read_start_time(pid, &start_ns, error))
        return NULL;
    const struct mapped_code_file *library = jvm_library_among(&code);
    if (!library) {
        error_set(error, HEARTH_ERROR_FAILED, "process %d is not a JVM: it has not loaded libjvm.so", pid);
        return NULL;
    }
    struct jvm *jvm = open_mapped(pid, library, error);
    if (jvm)
        jvm_refresh(jvm, clock_read_ns(CLOCK_BOOTTIME) - start_ns > START_UP_NS);
    return jvm;
}

enum jvm_state jvm_state(const struct jvm *jvm)
{
    return jvm->state;
}

const char *jvm_problem(const struct jvm *jvm)
{
    return jvm->state == JVM_UNRECOGNISED ? jvm->problem->message : NULL;
}

const struct jvm_layout *jvm_layout(const struct jvm *jvm)
{
    return jvm->state == JVM_RECOGNISED ? &jvm->layout : NULL;
}

struct code_layout jvm_code_layout(const struct jvm *jvm)
{
    struct code_layout layout = {.walker = WALKER_HOTSPOT, .unknown_word = word_make(WORD_JAVA_STUB, 0)};
    struct jvm_layouts own = {jvm->layout, jvm->lock_layout};
    memcpy(layout.own, &own, sizeof(own));
    return layout;
}

struct sites *jvm_sites(const struct jvm *jvm)
{
    return jvm->sites;
}

unsigned jvm_version(const struct jvm *jvm)
{
    return jvm->state == JVM_RECOGNISED ? jvm->vm.version : 0;
}

const char *jvm_release(const struct jvm *jvm)
{
    return jvm->release;
}

bool jvm_has_collected(const struct jvm *jvm)
{
    const struct vm *vm = &jvm->vm;
    uint32_t count;
    uint64_t heap = vm_pointer(vm, vm->schema.heap.instance);
    return !process_memory_read(vm->memory, heap + vm->schema.heap.collections, &count, sizeof count) ||
           count;
}

bool jvm_read_flag(const struct jvm *jvm, const char *name, bool *value)
{
    AUTO(vm_tables) tables = vm_tables_read(jvm->vm.memory, &jvm->symbols);
    g_autofree char *key = g_strconcat("-XX:", name, NULL);
    uint64_t address;
    uint8_t byte;
    if (!vm_tables_find(tables, key, &address) || !process_memory_read(jvm->vm.memory, address, &byte, 1))
        return false;
    *value = byte != 0;
    return true;
}

bool jvm_thread_name(struct jvm *jvm, pid_t tid, struct name_reading *reading)
{
    pid_t own_tid = jvm->threads ? procfs_namespace_tid(jvm->pid, tid) : 0;
    return own_tid && jvm_name_of_own_thread(jvm, own_tid, reading);
}

bool jvm_name_of_own_thread(struct jvm *jvm, pid_t own_tid, struct name_reading *reading)
{
    return jvm->threads && threads_read_name(jvm->threads, own_tid, reading);
}

struct owners *jvm_owners(const struct jvm *jvm)
{
    return jvm->owners;
}

uint64_t jvm_find_java_thread(struct jvm *jvm, pid_t tid)
{
    pid_t own_tid = jvm->threads ? procfs_namespace_tid(jvm->pid, tid) : 0;
    return own_tid ? threads_find(jvm->threads, own_tid) : 0;
}

bool jvm_bind(struct jvm *jvm)
{
    if (jvm->has_heap || !jvm->symbols.addresses[0] || (!jvm->is_bound && jvm->state != JVM_STARTING))
        return jvm->has_heap;
    if (!jvm->heap_pointer) {
        AUTO(vm_tables) early = vm_tables_read(jvm->vm.memory, &jvm->symbols);
        vm_tables_find(early, "Universe::_collectedHeap", &jvm->heap_pointer);
    }
    if (!jvm->heap_pointer || !vm_pointer(&jvm->vm, jvm->heap_pointer))
        return false;
    if (!jvm->is_bound) {
        AUTO(vm_tables) tables = vm_tables_read(jvm->vm.memory, &jvm->symbols);
        jvm->is_bound = vm_bind(&jvm->vm, tables, NULL);
    }
    /* Tables that lack something by now always will. */
    if (!jvm->is_bound) {
        jvm_refresh(jvm, true);
        return false;
    }
    jvm->vm.version = vm_read_version(&jvm->vm);
    jvm->has_heap = true;
    return true;
}

const struct vm *jvm_vm(const struct jvm *jvm)
{
    return jvm->has_heap ? &jvm->vm : NULL;
}
