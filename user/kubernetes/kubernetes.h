/* Labels from Kubernetes: the names of this node's pods, which the API server tells. Safe from any thread. */
#pragma once

#include "capture/capture.h"

struct kubernetes_settings {
    char *node;            /* NULL if the labels are not asked for */
    char *url;             /* NULL for the cluster that hearth runs in */
    GPtrArray *label_keys; /* of the pods' own labels, with a NULL after its end */
};

struct kubernetes;

/* Fails for a mistake in the settings, and never because of the server. Without a node it leaves NULL, which
 * all the other functions take. The settings must outlive the result. */
bool kubernetes_start(const struct kubernetes_settings *settings, int64_t window_ns,
                      struct kubernetes **kubernetes, GError **error);
void kubernetes_stop(struct kubernetes *kubernetes);

struct pod_labeller kubernetes_labeller(struct kubernetes *kubernetes);
/* The kubelet reports a container a second or two after it has started. This says whether the window, which
 * has been held for `waited_ns`, has samples of one whose name may yet come. */
bool kubernetes_expects_names(struct kubernetes *kubernetes, const struct profile *window, int64_t waited_ns);
/* Gives `container_name` to the samples that were labelled before it came. Takes the window over, and returns
 * it or another. */
struct profile *kubernetes_name_late_containers(struct kubernetes *kubernetes, struct profile *window);

/* In Prometheus's text format. */
void kubernetes_append_metrics(struct kubernetes *kubernetes, GString *out);
