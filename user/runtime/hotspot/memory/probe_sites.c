#include "runtime/hotspot/memory/probe_sites.h"

#include <string.h>

#include "base/wildcards.h"
#include "include/runtime/hotspot/probes.h"
#include "runtime/hotspot/jvm.h"

enum {
    MOST_OPERATIONS = 1024,
    MOST_OPERATION_NAME_BYTES = 128,
    VIRTUAL_TABLE_HEADER_BYTES = 16,
};

/* A pause's end is attached before its beginning. */
static const struct probe {
    enum event_code event;
    const char *program;
    const char *pattern; /* of the mangled name. JDK 8's end in _event, and the parameters have changed */
    bool is_optional;
} probes[] = {
    {EVENT_ALLOC, "on_new_tlab", .pattern = "_ZN11AllocTracer??send_allocation_in_new_tlab*"},
    {EVENT_ALLOC, "on_allocation_outside_tlab", .pattern = "_ZN11AllocTracer??send_allocation_outside_tlab*"},
    {EVENT_ALLOC, "on_java_thread_exit", "_ZN10JavaThread4exitE*", .is_optional = true},
    {EVENT_PAUSE, "on_safepoint_end", .pattern = "_ZN14RuntimeService20record_safepoint_endE?"},
    {EVENT_PAUSE, "on_safepoint_reached", .pattern = "_ZN14RuntimeService29record_safepoint_synchronizedE?"},
    {EVENT_PAUSE, "on_safepoint_begin", "_ZN14RuntimeService22record_safepoint_beginEv", .is_optional = true},
};

static void match_probe(const char *name, uint64_t address G_GNUC_UNUSED, uint64_t size G_GNUC_UNUSED,
                        void *data)
{
    char **names = data;
    for (size_t i = 0; i < G_N_ELEMENTS(probes); i++) {
        /* A compiler's parts and copies of a function have a dot, and may take other arguments. */
        if (!names[i] && strncmp(name, probes[i].pattern, strlen("_ZN10Java")) == 0 && !strchr(name, '.') &&
            wildcards_match(probes[i].pattern, name))
            names[i] = g_strdup(name);
    }
}

static uint16_t traits_of(const struct probe *probe, const char *name)
{
    if (probe->event == EVENT_ALLOC)
        return strstr(name, "HeapWord") ? JVM_SITE_HAS_OBJECT : 0;
    return g_str_has_suffix(name, "El") ? JVM_SITE_HAS_TIME : 0;
}

void hotspot_find_probes(struct object_file *libjvm, uint64_t events, probe_visitor *visit, void *data)
{
    if (jvm_library_at(object_file_path(libjvm)) != JVM_LIBRARY_LIBJVM)
        return;
    char *names[G_N_ELEMENTS(probes)] = {0};
    uint64_t offsets[G_N_ELEMENTS(probes)] = {0};
    object_file_for_each_symbol(libjvm, match_probe, (void *)names);
    for (size_t i = 0; i < G_N_ELEMENTS(probes); i++) {
        if (names[i] && events & EVENT_BIT(probes[i].event))
            object_file_find_symbol(libjvm, names[i], NULL, &offsets[i]);
        if (!offsets[i] && !probes[i].is_optional)
            events &= ~EVENT_BIT(probes[i].event);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(probes); i++) {
        if (offsets[i] && events & EVENT_BIT(probes[i].event))
            visit(probes[i].program, offsets[i], traits_of(&probes[i], names[i]), data);
        g_free(names[i]);
    }
}

struct operation_search {
    struct operations found;
    uint64_t load_bias;
};

/* The class VM_G1CollectFull has the table _ZTV16VM_G1CollectFull. */
static void match_operation(const char *name, uint64_t address, uint64_t size G_GNUC_UNUSED, void *data)
{
    struct operation_search *search = data;
    if (strcmp(name, "_ZN8VMThread17_cur_vm_operationE") == 0)
        search->found.current = search->load_bias + address;
    if (!g_str_has_prefix(name, "_ZTV"))
        return;
    const char *class = name + strlen("_ZTV") + strspn(name + strlen("_ZTV"), "0123456789");
    if (g_str_has_prefix(class, "VM_") && g_hash_table_size(search->found.names) < MOST_OPERATIONS)
        g_hash_table_insert(
            search->found.names, GSIZE_TO_POINTER(search->load_bias + address + VIRTUAL_TABLE_HEADER_BYTES),
            g_strndup(class + strlen("VM_"), strnlen(class + strlen("VM_"), MOST_OPERATION_NAME_BYTES)));
}

struct operations operations_find(struct object_file *libjvm, uint64_t load_bias)
{
    struct operation_search search = {{.names = g_hash_table_new_full(NULL, NULL, NULL, g_free)}, load_bias};
    object_file_for_each_symbol(libjvm, match_operation, &search);
    return search.found;
}

void operations_clear(struct operations *operations)
{
    g_clear_pointer(&operations->names, g_hash_table_unref);
}
