/* The number that a program was attached with. Before Linux 5.15 an attachment has none, so the loader leaves
 * it in two members of the perf event's attributes that mean nothing there: wakeup_events and bp_type. */
#pragma once

#include "bpf/kernel/features.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct perf_event_attr {
    __u32 wakeup_events;
};

struct hw_perf_event {
    struct list_head tp_list;
};

struct perf_event {
    struct perf_event_attr attr;
    struct hw_perf_event hw;
};

struct bpf_perf_event_data_kern {
    struct perf_event *event;
};

struct trace_uprobe_filter {
    struct list_head perf_events;
};

struct trace_probe_event {
    struct trace_uprobe_filter filter[0];
};

struct trace_probe {
    struct trace_probe_event *event;
};

struct trace_uprobe {
    struct trace_probe tp;
};

struct uprobe_dispatch_data {
    struct trace_uprobe *tu;
};
#pragma clang attribute pop

static __always_inline __u64 cookie_in_attributes(const struct perf_event *event)
{
    __u64 cookie;
    bpf_core_read(&cookie, sizeof(cookie), &event->attr.wakeup_events);
    return cookie;
}

static __always_inline __u64 perf_event_cookie(void *ctx)
{
    if (kernel_has(FEATURE_COOKIES))
        return bpf_get_attach_cookie(ctx);
    return cookie_in_attributes(BPF_CORE_READ((const struct bpf_perf_event_data_kern *)ctx, event));
}

/* Only for a probe that was placed for one process. While a probe fires, the thread points to it, and it
 * lists its perf event. */
static __always_inline __u64 uprobe_cookie(void *ctx)
{
    if (kernel_has(FEATURE_COOKIES))
        return bpf_get_attach_cookie(ctx);
    const struct task_struct *task = (const void *)bpf_get_current_task();
    const struct uprobe_dispatch_data *firing = (const void *)BPF_CORE_READ(task, utask, vaddr);
    const char *probe = (const char *)BPF_CORE_READ(firing, tu, tp.event);
    const struct trace_uprobe_filter *filter =
        (const void *)(probe + bpf_core_field_offset(struct trace_probe_event, filter));
    const char *entry = (const char *)BPF_CORE_READ(filter, perf_events.next);
    return cookie_in_attributes((const void *)(entry - bpf_core_field_offset(struct perf_event, hw.tp_list)));
}
