/* An addon that calls back through qsort, and one that blocks in recv. Node-API is stable, so its few
 * functions are declared here and no headers are needed. */
#include <stdlib.h>
#include <sys/socket.h>

typedef void *native_function(void *env, void *call);
int napi_get_cb_info(void *env, void *call, size_t *count, void **arguments, void **receiver, void **data);
int napi_call_function(void *env, void *receiver, void *function, size_t count, void **arguments,
                       void **result);
int napi_get_value_int32(void *env, void *value, int *number);
int napi_create_function(void *env, const char *name, size_t length, native_function *function, void *data,
                         void **result);
int napi_set_named_property(void *env, void *object, const char *name, void *value);
void *napi_register_module_v1(void *env, void *exports);

static __thread void *sorting_env, *comparer;

static int compare_in_c(const void *first, const void *second)
{
    (void)first, (void)second;
    void *result = NULL;
    int order = 0;
    napi_call_function(sorting_env, comparer, comparer, 0, NULL, &result);
    napi_get_value_int32(sorting_env, result, &order);
    return order;
}

static void *sort_in_c(void *env, void *call)
{
    int items[40] = {0};
    sorting_env = env;
    napi_get_cb_info(env, call, &(size_t){1}, &comparer, NULL, NULL);
    qsort(items, sizeof(items) / sizeof(*items), sizeof(*items), compare_in_c);
    return NULL;
}

static void *receive_in_c(void *env, void *call)
{
    (void)env, (void)call;
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0)
        recv(pair[0], &(char){0}, 1, 0);
    return NULL;
}

static void offer(void *env, void *exports, const char *name, native_function *function)
{
    void *value = NULL;
    napi_create_function(env, NULL, 0, function, NULL, &value);
    napi_set_named_property(env, exports, name, value);
}

void *napi_register_module_v1(void *env, void *exports)
{
    offer(env, exports, "sortInC", sort_in_c);
    offer(env, exports, "receiveInC", receive_in_c);
    return exports;
}
