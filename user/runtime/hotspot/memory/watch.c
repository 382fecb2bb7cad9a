#include "runtime/hotspot/memory/watch.h"

#include "base/clock.h"
#include "runtime/hotspot/memory/counted_pauses.h"
#include "runtime/hotspot/memory/heap_floor.h"
#include "runtime/hotspot/memory/probe_sites.h"
#include "runtime/hotspot/memory/probed_pauses.h"
#include "runtime/hotspot/memory/thread_bytes.h"

/* A JVM has made all its counters well before this. */
#define START_UP_NS (10 * NS_PER_S)
#define COUNTED_EVENTS (EVENT_BIT(EVENT_PAUSE) | EVENT_BIT(EVENT_HEAP))

enum trouble {
    TROUBLE_NO_TABLES,
    TROUBLE_NO_COUNTERS,
    TROUBLE_NO_PAUSE_PROBES,
    TROUBLE_NO_ALLOC_PROBES,
    TROUBLE_NO_TLABS,
    TROUBLES,
};

static const char *const trouble_texts[TROUBLES] = {
    [TROUBLE_NO_TABLES] =
        "is not recognised, so its heap, its classes and the kinds of its pauses cannot be read",
    [TROUBLE_NO_COUNTERS] =
        "runs with -XX:-UsePerfData, so its heap is not known, nor its pauses' causes, and only "
        "`record` sees its pauses; -XX:+PerfDisableSharedMem would keep the counters",
    [TROUBLE_NO_PAUSE_PROBES] =
        "has no probes on its safepoints, so its pauses are sums from its counters; if its "
        "libjvm.so is stripped, install the JDK's debug symbols or set DEBUGINFOD_URLS",
    [TROUBLE_NO_ALLOC_PROBES] =
        "has no probes on its allocations, so alloc has its bytes by thread, with no stacks "
        "or classes; if its libjvm.so is stripped, install the JDK's debug symbols or set "
        "DEBUGINFOD_URLS",
    [TROUBLE_NO_TLABS] =
        "runs with -XX:-UseTLAB, so alloc may trap at each of its allocations, which is very slow",
};

struct memory_watch {
    const struct runtime_host *host;
    struct jvm *jvm;
    int64_t found_ns;
    unsigned troubles, told_troubles; /* a bit for each */
    struct operations operations;     /* only for probes */
    uint64_t published_as;            /* the process's ID, or 0 */
    bool has_published_counters;

    uint64_t counters_address; /* 0 until they have been found */
    struct counter_offsets offsets;
    bool has_counters;
    struct counters counters; /* at the last look */
    struct counted_pauses counted_pauses;
    struct probed_pauses probed_pauses;
    struct heap_floor heap_floor;
    struct thread_bytes *thread_bytes;
};

struct memory_watch *memory_watch_create(const struct runtime_host *host, struct jvm *jvm,
                                         struct object_file *libjvm, uint64_t load_bias)
{
    struct memory_watch *watch = g_new(struct memory_watch, 1);
    *watch = (struct memory_watch){.host = host, .jvm = jvm, .found_ns = clock_monotonic_ns()};
    if (host->probed_events & EVENT_BIT(EVENT_PAUSE))
        watch->operations = operations_find(libjvm, load_bias);
    return watch;
}

static bool publish(const struct memory_watch *watch, uint64_t id, const struct jvm_places *places)
{
    return watch->host->publish(watch->host, "jvm_places", &id, sizeof(id), places, sizeof(*places)) == 0;
}

void memory_watch_destroy(struct memory_watch *watch)
{
    if (!watch)
        return;
    if (watch->published_as)
        publish(watch, watch->published_as, NULL);
    operations_clear(&watch->operations);
    thread_bytes_destroy(watch->thread_bytes);
    g_free(watch);
}

static bool is_switched_off(const struct vm *vm, uint64_t flag)
{
    uint8_t value;
    return process_memory_read(vm->memory, flag, &value, 1) && !value;
}

static void find_counters(struct memory_watch *watch, const struct vm *vm)
{
    uint64_t address = vm_pointer(vm, vm->schema.counters);
    uint8_t header[COUNTERS_HEADER_BYTES];
    if (!address || !process_memory_read(vm->memory, address, header, sizeof(header)))
        return;
    size_t size = counters_size(reader_over(header, sizeof(header)));
    g_autofree uint8_t *bytes = g_malloc(size);
    if (size && process_memory_read(vm->memory, address, bytes, size) &&
        counters_locate(reader_over(bytes, size), &watch->offsets))
        watch->counters_address = address;
}

/* One read, which is all that a look costs the agent. */
static bool read_counters(struct memory_watch *watch, const struct vm *vm)
{
    if (!watch->counters_address)
        return false;
    size_t size = watch->offsets.end;
    g_autofree uint8_t *bytes = g_malloc(size);
    return process_memory_read(vm->memory, watch->counters_address, bytes, size) &&
           counters_read(reader_over(bytes, size), &watch->offsets, vm->version, &watch->counters);
}

static uint64_t counter_address(const struct memory_watch *watch, uint32_t offset)
{
    return watch->has_counters && offset ? watch->counters_address + offset : 0;
}

static uint32_t offset_within(uint64_t outer, uint64_t inner)
{
    return vm_has(outer) && vm_has(inner) ? (uint32_t)(outer + inner) : 0;
}

static void tell_probes(struct memory_watch *watch, const struct vm *vm, uint64_t process_id)
{
    if (watch->published_as && watch->has_published_counters == watch->has_counters)
        return;
    const struct vm_schema *s = &vm->schema;
    struct jvm_places places = {
        .operation = watch->operations.current,
        .cause = counter_address(watch, watch->offsets.cause),
        .last_cause = counter_address(watch, watch->offsets.last_cause),
        .thread_allocated = offset_within(s->thread.allocated, 0),
        .thread_tlab_start = offset_within(s->thread.tlab, s->tlab.start),
        .thread_tlab_top = offset_within(s->thread.tlab, s->tlab.top),
        .class_name = (uint32_t)s->klass.name,
    };
    for (size_t i = 0; i < JVM_COLLECTORS; i++)
        places.collections[i] = counter_address(watch, watch->offsets.collectors[i].count);
    if (!publish(watch, process_id, &places))
        return;
    watch->published_as = process_id;
    watch->has_published_counters = watch->has_counters;
    if (watch->host->probed_events & EVENT_BIT(EVENT_ALLOC) && is_switched_off(vm, s->flag.tlabs))
        watch->troubles |= 1U << TROUBLE_NO_TLABS;
}

static void read_counted_events(struct memory_watch *watch, const struct vm *vm,
                                const struct reading_request *request)
{
    if (!watch->counters_address && is_switched_off(vm, vm->schema.flag.counters))
        watch->troubles |= 1U << TROUBLE_NO_COUNTERS;
    else if (!watch->counters_address)
        find_counters(watch, vm);
    int64_t before_ns = clock_monotonic_ns();
    const struct counters *now = read_counters(watch, vm) ? &watch->counters : NULL;
    if (now && !watch->has_counters && !request->is_new) {
        counted_pauses_skip(&watch->counted_pauses, now);
        probed_pauses_skip(&watch->probed_pauses, now, before_ns);
    }
    watch->has_counters |= now != NULL;
    if (!watch->has_counters)
        return;
    if (request->probed & EVENT_BIT(EVENT_PAUSE)) {
        probed_pauses_check(&watch->probed_pauses, now, request);
    } else if (request->events & EVENT_BIT(EVENT_PAUSE)) {
        /* One that has ended is read once more as it last was, for what was held back. */
        counted_pauses_read(&watch->counted_pauses, &watch->counters, request);
        probed_pauses_skip(&watch->probed_pauses, &watch->counters, before_ns);
        if (watch->host->probed_events & EVENT_BIT(EVENT_PAUSE))
            watch->troubles |= 1U << TROUBLE_NO_PAUSE_PROBES;
    }
    if (now)
        heap_floor_note(&watch->heap_floor, now);
    /* A level is that of a recording's last window, which ends just after its target has. */
    if (request->ends_window && (now || !watch->host->continuous))
        heap_floor_read(&watch->heap_floor, request);
}

static void read_thread_bytes(struct memory_watch *watch, const struct reading_request *request)
{
    watch->troubles |= 1U << TROUBLE_NO_ALLOC_PROBES;
    if (!watch->thread_bytes)
        watch->thread_bytes = thread_bytes_create();
    thread_bytes_read(watch->thread_bytes, watch->jvm, request);
}

bool memory_watch_read(struct memory_watch *watch, const struct reading_request *request)
{
    bool is_young = clock_monotonic_ns() - watch->found_ns < START_UP_NS;
    if (!jvm_bind(watch->jvm)) {
        bool is_starting = jvm_state(watch->jvm) == JVM_STARTING;
        /* OpenJ9 has a library of the same name, and is known for what it is only later. */
        if (!is_starting && (!is_young || request->is_last))
            watch->troubles |= 1U << TROUBLE_NO_TABLES;
        return is_starting && is_young;
    }
    const struct vm *vm = jvm_vm(watch->jvm);
    if (request->events & COUNTED_EVENTS)
        read_counted_events(watch, vm, request);
    if (request->events & ~request->probed & EVENT_BIT(EVENT_ALLOC))
        read_thread_bytes(watch, request);
    if (request->probed)
        tell_probes(watch, vm, request->process_id);
    return is_young && request->probed & EVENT_BIT(EVENT_PAUSE) && !watch->has_counters &&
           !(watch->troubles >> TROUBLE_NO_COUNTERS & 1);
}

void memory_watch_read_note(struct memory_watch *watch, struct reader note,
                            const struct reading_request *request)
{
    struct jvm_pause pause;
    const void *bytes = reader_bytes(&note, sizeof(pause));
    if (!bytes)
        return;
    memcpy(&pause, bytes, sizeof(pause));
    if (!watch) {
        probed_pauses_add(&(struct probed_pauses){0}, &pause, NULL, &(struct counters){0}, request);
        return;
    }
    GHashTable *names = watch->operations.names;
    /* Older JVMs stop now and then only to tidy up, and their logs call that so. */
    const char *kind = !pause.operation ? "no vm operation"
                       : names          ? g_hash_table_lookup(names, GSIZE_TO_POINTER(pause.operation))
                                        : NULL;
    probed_pauses_add(&watch->probed_pauses, &pause, kind, &watch->counters, request);
}

const char *memory_watch_next_trouble(struct memory_watch *watch)
{
    unsigned untold = watch->troubles & ~watch->told_troubles;
    watch->told_troubles |= untold & -untold;
    return untold ? trouble_texts[__builtin_ctz(untold)] : NULL;
}
