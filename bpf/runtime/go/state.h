/* What a walk keeps about Go. Its frames are left by the native walker, so this is there in every walk. */
#pragma once

#include <linux/types.h>

struct go_state {
    __u64 call_sp;      /* where on the thread's stack the walk last left C, or 0 */
    __u64 callback_sp;  /* the next callback's frame there, or 0 */
    __u64 copies_stack; /* the walk has passed copystack */
    /* From the innermost frame of a program that can have labels: */
    __u64 label_form; /* its rule's UNWIND_GO_LABEL_FORM */
    __u64 goroutine;  /* its register, which assembly may have used for other things */
    __u64 labels;     /* their address, until they have been added to the stack */
};
