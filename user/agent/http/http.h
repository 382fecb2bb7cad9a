/* The HTTP server: one request a connection, each on a thread of its own, bounded in size, time and number.
 * It passes on only GET and HEAD requests that agent/http/access.h allows. */
#pragma once

#include "agent/settings.h"

/* Needs no token, so that a supervisor can ask. */
#define HTTP_HEALTH_PATH "/healthz"

enum http_status {
    HTTP_OK = 200,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_METHOD_NOT_ALLOWED = 405,
    HTTP_CONTENT_TOO_LARGE = 413,
    HTTP_INTERNAL_ERROR = 500,
    HTTP_UNAVAILABLE = 503,
    HTTP_GATEWAY_TIMEOUT = 504,
};

struct http_parameter {
    const char *name;
    const char *value;
};

struct http_request {
    const char *path;
    const struct http_parameter *parameters;
    size_t parameter_count;
    int client_fd;
    bool is_head;
    const char *host;       /* the header */
    const char *user_agent; /* or NULL */
};

bool http_has_hung_up(int client_fd);

struct http_answer {
    enum http_status status;
    const char *content_type;
    GBytes *body;          /* the server frees it */
    const char *file_name; /* for a download, or NULL */
    bool is_own_page;      /* any other answer is kept from the page's origin, whatever scripts it holds */
    char *sampled_events;  /* or NULL; the server frees it */
    char *notices;         /* likewise: a JSON list, in ASCII */
};

struct http_answer http_answer_text(enum http_status status, const char *format, ...) G_GNUC_PRINTF(2, 3);

typedef struct http_answer http_handler(void *data, const struct http_request *request);

struct http_server;

/* Checks the settings and takes the port. Without --listen it succeeds, and gives no server. */
bool http_server_create(const struct agent_settings *settings, struct http_server **created, GError **error);
bool http_server_start(struct http_server *server, http_handler *handler, void *data, GError **error);
/* Waits for the handlers that are running. */
void http_server_destroy(struct http_server *server);
DEFINE_AUTO(http_server, http_server_destroy)

const char *http_server_url(const struct http_server *server);
