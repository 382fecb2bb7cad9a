/* A sink takes profiles: one kind of server, or a directory. One thread uses it at a time. */
#pragma once

#include "profile/model/profile.h"
#include "push/endpoint.h"

enum push_verdict {
    VERDICT_RETRY,   /* the receiver is down or busy */
    VERDICT_HOLD,    /* the profile is not at fault, but someone must mend a setting first */
    VERDICT_REFUSED, /* sending it again would not help */
};

/* The sending of one profile, carried from one try to the next. Starts as all zero. */
typedef struct attempt {
    size_t requests_answered; /* the next try leaves these out */
    size_t requests_accepted;
    GError *refusal;           /* of the first request that was refused while the others went on */
    enum push_verdict verdict; /* of the latest failure */
    long status;               /* likewise; 0 if there was no answer */
    bool is_given_up;          /* until a request is accepted, that same status is a refusal */
    int64_t retry_after_ns;
} Attempt;

void attempt_clear(struct attempt *attempt);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Attempt, attempt_clear)

/* Sets the verdict on a failed request; `judge` gives it for an HTTP status. */
void attempt_judge(struct attempt *attempt, const struct response *response,
                   enum push_verdict (*judge)(long status));

/* Closes a request of a profile that takes several; `cause`, which is consumed, is NULL if it was accepted.
 * True if the next request should follow. */
bool attempt_continue(struct attempt *attempt, GError *cause, GError **error);
/* After the last request: fails if any was refused. */
bool attempt_finish(struct attempt *attempt, GError **error);

/* How long to wait after `failures` failures in a row: from 0.5 s, doubling to a minute, with jitter, and at
 * least as long as the server asked. */
int64_t attempt_pause_ns(const struct attempt *attempt, unsigned failures);

/* The first member of each kind's own structure. */
struct sink {
    const char *kind;
    char *address;      /* holds no secret */
    int64_t max_age_ns; /* the receiver refuses older profiles by default; 0: any age will do */
    /* The profile has samples and windows. `number` is the store's for the window, or 0. */
    bool (*send)(struct sink *sink, const struct profile *profile, int64_t number, struct attempt *attempt,
                 GError **error);
    void (*release)(struct sink *sink); /* what the kind's own members hold */
};

/* From "KIND=URL". Nothing is sent yet. `cancel` as for endpoint_create. */
struct sink *sink_create(const char *push, const atomic_bool *cancel, GError **error);
void sink_destroy(struct sink *sink);
DEFINE_AUTO(sink, sink_destroy)

struct sink *clickhouse_sink_create(const char *url, const atomic_bool *cancel, GError **error);
struct sink *pyroscope_sink_create(const char *url, const atomic_bool *cancel, GError **error);
struct sink *otlp_sink_create(const char *url, const atomic_bool *cancel, GError **error);
struct delivery_settings;
struct sink *directory_sink_create(const struct delivery_settings *settings, GError **error);
