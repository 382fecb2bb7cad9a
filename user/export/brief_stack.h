/* A stack in one line, for tables that must fit a screen. */
#pragma once

#include "profile/model/lock_wait.h"
#include "profile/views/naming.h"

/* Appends the innermost few of the application's frames, as "Cache.lock < Server.handle". */
void brief_stack_append(GString *text, const struct profile *profile, struct frame_span stack,
                        const struct naming *naming);
/* A pause's kind and cause. */
void brief_pause_append(GString *text, const struct profile *profile, struct frame_span stack,
                        const struct naming *naming);

static inline bool brief_waker_is_known(const struct wakeup *wakeup)
{
    return wakeup->kind == WAKER_IS_THREAD || wakeup->kind == WAKER_IS_INTERRUPT;
}

/* "auditor in Ledger.audit", "a timer", or "an interrupt in nvme_irq". */
void brief_waker_append(GString *text, const struct profile *profile, const struct wakeup *wakeup,
                        const struct naming *naming);
