/* The objects that hold descriptors. One is closed when descriptors are short, and when the process through
 * which it was opened has left, since it would keep that one's mounts busy. */
#pragma once

#include "object/object_file.h"
#include "process/process_table.h"

struct open_objects;

struct open_objects *open_objects_create(void);
/* Leaves the objects as they are. */
void open_objects_destroy(struct open_objects *objects);

/* Its file has been opened through `user`, and its root is that of `root_pid` unless that is 0. May close
 * the least recently used. */
void open_objects_add(struct open_objects *objects, struct object_file *object, const struct file_user *user,
                      pid_t root_pid);
/* These two pass over one that is not open. */
void open_objects_use(struct open_objects *objects, struct object_file *object);
void open_objects_close(struct open_objects *objects, struct object_file *object);

/* Closes those whose processes had left by that time. True if there were any. */
bool open_objects_let_go(struct open_objects *objects, const struct process_table *processes,
                         int64_t time_ns);
