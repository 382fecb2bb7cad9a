#include "runtime/ruby/versions.h"

#include <glib.h>

#define FL_USER0 (1 << 12)
#define FL_USER1 (1 << 13)

/* As glibc has it. With another C library on arm64, 3.2 names no classes. */
#ifdef __aarch64__
#define MUTEX_BYTES 48
#else
#define MUTEX_BYTES 40
#endif

static const struct ruby_version versions[] = {
    {{.version = RUBY_VERSION(3, 1),
      .control_frame_bytes = 64,
      .stack_start = 144,
      .insns_info = 120,
      .thread = {.ec = 40, .ready_node = 104},
      .class = {.singleton_flag = FL_USER0}},
     238},
    {{.version = RUBY_VERSION(3, 2),
      .control_frame_bytes = 64,
      .stack_start = 152,
      .insns_info = 112,
      .vm.shape_list = 336 + MUTEX_BYTES,
      .thread = {.ec = 48, .ready_node = 56},
      .class = {.singleton_flag = FL_USER0}},
     241},
    {{.version = RUBY_VERSION(3, 3),
      .control_frame_bytes = 56,
      .stack_start = 152,
      .insns_info = 112,
      .thread = {.ec = 48, .ready_node = 72},
      .class = {.singleton_flag = FL_USER0, .classpath = 152, .attached_object = 128}},
     241},
    {{.version = RUBY_VERSION(3, 4),
      .control_frame_bytes = 56,
      .stack_start = 144,
      .insns_info = 112,
      .thread = {.ec = 48, .ready_node = 72},
      .class = {.singleton_flag = FL_USER1, .classpath = 152, .attached_object = 128}},
     246},
    {{.version = RUBY_VERSION(4, 0),
      .control_frame_bytes = 56,
      .stack_start = 176,
      .insns_info = 112,
      .thread = {.ec = 48, .ready_node = 72},
      .class = {.singleton_flag = FL_USER1, .classpath = 152, .attached_object = 136}},
     251},
};

const struct ruby_version *ruby_find_version(unsigned major, unsigned minor)
{
    for (size_t i = 0; i < G_N_ELEMENTS(versions); i++) {
        if (versions[i].layout.version / 100U == major && versions[i].layout.version % 100U == minor)
            return &versions[i];
    }
    return NULL;
}
