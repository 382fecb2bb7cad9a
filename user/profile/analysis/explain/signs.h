/* What the names of frames tell of a stack. The kernel's, runtimes' and libraries' frames are known by their
 * whole names; of an application's, only the words can be known. */
#pragma once

#include <stdint.h>

enum sign {
    SIGN_LOCK = 1 << 0,
    SIGN_GIL = 1 << 1,
    SIGN_CONDITION = 1 << 2, /* which takes a lock again as it returns */
    SIGN_SEMAPHORE = 1 << 3, /* it may guard a resource, or count work */
    SIGN_SLEEP = 1 << 4,
    SIGN_DISK = 1 << 5,
    SIGN_FLUSH = 1 << 6,
    SIGN_FAULT = 1 << 7,
    SIGN_SOCKET = 1 << 8,
    SIGN_CONNECT = 1 << 9,
    SIGN_ACCEPT = 1 << 10,
    SIGN_CLIENT = 1 << 11,  /* a library that asks a server */
    SIGN_REQUEST = 1 << 12, /* a server's call of the code for one request */
    SIGN_RESULT = 1 << 13,  /* a wait for what another thread or process was asked to do */
    SIGN_SAFEPOINT = 1 << 14,
    SIGN_COLLECTOR = 1 << 15,
    SIGN_ALLOCATOR = 1 << 16,
    SIGN_COMPILER = 1 << 17,
    SIGN_THROTTLED = 1 << 18,
    SIGN_COLLECTED_HEAP = 1 << 19, /* a runtime whose heap grows long before its garbage is collected */
    SIGN_GO_UNLOCK = 1 << 20,
    SIGN_FRAMES_MISSING = 1 << 21,
};

enum word_sign {
    WORD_OF_MECHANISM = 1 << 0, /* all its words are: it carries out a wait, and its caller has the reason */
    WORD_OF_LOCK = 1 << 1,
    WORD_OF_REQUEST = 1 << 2,
    WORD_OF_LOOP = 1 << 3,
    WORD_OF_HOUSEKEEPING = 1 << 4,
    WORD_OF_ASKING = 1 << 5,
    WORD_OF_DELAY = 1 << 6, /* of work that is at hand */
    WORD_OF_HANDING_OVER = 1 << 7,
    WORD_OF_FETCHING = 1 << 8, /* the next piece of work */
};

struct sign_reader;

struct sign_reader *sign_reader_create(void);
void sign_reader_destroy(struct sign_reader *reader);

/* A set of enum sign. */
uint32_t signs_of_name(const struct sign_reader *reader, const char *name);
/* A set of enum word_sign, for the words of a function's name without its class or package. */
uint32_t signs_of_words(const struct sign_reader *reader, const char *name);
