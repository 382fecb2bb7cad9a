#include "capture/tables/open_objects.h"

#include "base/clock.h"
#include "base/descriptors.h"

/* An object has up to three: its file, its debug file and a root. */
#define SPARE_DESCRIPTORS_PER_OBJECT 8

struct open_object {
    struct object_file *object;
    struct file_user file_user;
    struct file_user root_user;
    GList place;
};

struct open_objects {
    GHashTable *by_object; /* owns the entries */
    GQueue by_use;         /* the most recent first */
    unsigned most;
};

struct open_objects *open_objects_create(void)
{
    struct open_objects *objects = g_new(struct open_objects, 1);
    *objects = (struct open_objects){.by_object = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                                     .most = descriptors_to_spare() / SPARE_DESCRIPTORS_PER_OBJECT};
    return objects;
}

void open_objects_destroy(struct open_objects *objects)
{
    g_hash_table_unref(objects->by_object);
    g_free(objects);
}

void open_objects_add(struct open_objects *objects, struct object_file *object, const struct file_user *user,
                      pid_t root_pid)
{
    struct open_object *entry = g_new(struct open_object, 1);
    struct file_user root_user = {.pid = root_pid, .mapped_ns = clock_monotonic_ns()};
    *entry = (struct open_object){object, *user, root_pid ? root_user : *user, {.data = entry}};
    g_hash_table_insert(objects->by_object, object, entry);
    g_queue_push_head_link(&objects->by_use, &entry->place);
    if (objects->by_use.length > objects->most)
        open_objects_close(objects, ((struct open_object *)g_queue_peek_tail(&objects->by_use))->object);
}

void open_objects_use(struct open_objects *objects, struct object_file *object)
{
    struct open_object *entry = g_hash_table_lookup(objects->by_object, object);
    if (!entry)
        return;
    g_queue_unlink(&objects->by_use, &entry->place);
    g_queue_push_head_link(&objects->by_use, &entry->place);
}

void open_objects_close(struct open_objects *objects, struct object_file *object)
{
    struct open_object *entry = g_hash_table_lookup(objects->by_object, object);
    if (!entry)
        return;
    g_queue_unlink(&objects->by_use, &entry->place);
    g_hash_table_remove(objects->by_object, object);
    object_file_close(object);
}

bool open_objects_let_go(struct open_objects *objects, const struct process_table *processes, int64_t time_ns)
{
    guint before = objects->by_use.length;
    for (GList *next = objects->by_use.head; next;) {
        const struct open_object *entry = next->data;
        next = next->next;
        if (process_table_user_had_left(processes, &entry->file_user, time_ns) ||
            process_table_user_had_left(processes, &entry->root_user, time_ns))
            open_objects_close(objects, entry->object);
    }
    return objects->by_use.length < before;
}
