/* store SCENE: a web service with a pool of workers, and the fault that SCENE names.
 * Prints its port. Each line of input is a number of idle threads to add. */

#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))

enum {
    WORKERS = 8,
    QUEUE_SIZE = 64,
    PAGE_BYTES = 4096,
    INDEX_PAGES = 2048,
    SESSION_BYTES = 256 << 10
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t filled;
    int clients[QUEUE_SIZE];
    unsigned first, end;
} queue = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

static pthread_mutex_t stock_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t prices_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t catalog_lock = PTHREAD_RWLOCK_INITIALIZER;
static sem_t uploads;
static int journal, index_file;
static const volatile char *index_pages;
static void *volatile last_session;

static inline __attribute__((always_inline)) void compute(long microseconds)
{
    volatile unsigned hash = 0;
    for (long i = 0; i < microseconds * 500; i++)
        hash = hash * 31 + i;
}

static void require(int condition, const char *what)
{
    if (!condition) {
        perror(what);
        exit(1);
    }
}

FRAME static void render_page(void)
{
    compute(500);
}

FRAME static void resize_image(void)
{
    compute(40000);
}

FRAME static void reserve_stock(void)
{
    pthread_mutex_lock(&stock_lock);
    compute(10);
    pthread_mutex_unlock(&stock_lock);
}

FRAME static void recount_stock(void)
{
    pthread_mutex_lock(&stock_lock);
    usleep(120000);
    pthread_mutex_unlock(&stock_lock);
}

FRAME static void search_catalog(void)
{
    pthread_rwlock_rdlock(&catalog_lock);
    compute(10);
    pthread_rwlock_unlock(&catalog_lock);
}

FRAME static void sort_catalog(void)
{
    pthread_rwlock_wrlock(&catalog_lock);
    compute(100000);
    pthread_rwlock_unlock(&catalog_lock);
}

FRAME static void value_stock(void)
{
    pthread_mutex_lock(&stock_lock);
    pthread_mutex_lock(&prices_lock);
    pthread_mutex_unlock(&prices_lock);
    pthread_mutex_unlock(&stock_lock);
}

FRAME static void reload_prices(void)
{
    pthread_mutex_lock(&prices_lock);
    usleep(200000);
    pthread_mutex_unlock(&prices_lock);
}

/* Every worker holds the lock in its turn, so they queue behind each other. */
FRAME static void write_audit_log(void)
{
    pthread_mutex_lock(&log_lock);
    usleep(15000);
    pthread_mutex_unlock(&log_lock);
}

FRAME static void commit_order(void)
{
    static char record[PAGE_BYTES];
    for (int i = 0; i < 4; i++)
        require(pwrite(journal, record, PAGE_BYTES, i * PAGE_BYTES) > 0 && !fsync(journal), "journal");
}

FRAME static void look_up_index(void)
{
    for (int page = 0; page < INDEX_PAGES; page += 16)
        (void)index_pages[page * PAGE_BYTES];
}

/* As the kernel does to a service that is short of memory. */
FRAME static void evict_index(void)
{
    madvise((void *)index_pages, INDEX_PAGES * PAGE_BYTES, MADV_DONTNEED);
    posix_fadvise(index_file, 0, 0, POSIX_FADV_DONTNEED);
}

static void search_cold_index(void)
{
    look_up_index();
    evict_index();
}

FRAME static void open_session(void)
{
    last_session = memset(malloc(SESSION_BYTES), 1, SESSION_BYTES);
}

static const struct scene {
    const char *name;
    void (*request)(void);
    struct chore {
        const char *thread;
        void (*run)(void);
    } chores[2];
} scenes[] = {
    {"healthy", reserve_stock},
    {"hot", resize_image},
    {"sleeping_holder", reserve_stock, {{"counter", recount_stock}}},
    {"computing_holder", search_catalog, {{"sorter", sort_catalog}}},
    {"chain", reserve_stock, {{"valuer", value_stock}, {"loader", reload_prices}}},
    {"convoy", write_audit_log},
    {"fsync", commit_order},
    {"faults", search_cold_index},
    {"leak", open_session},
    {NULL},
};

FRAME static int take_client(void)
{
    pthread_mutex_lock(&queue.lock);
    while (queue.first == queue.end)
        pthread_cond_wait(&queue.filled, &queue.lock);
    int client = queue.clients[queue.first++ % QUEUE_SIZE];
    pthread_mutex_unlock(&queue.lock);
    return client;
}

FRAME static void serve(const struct scene *scene, int client)
{
    static const char reply[] = "HTTP/1.0 200 OK\r\n\r\n";
    char *request = malloc(PAGE_BYTES);
    if (read(client, request, PAGE_BYTES) > 0) {
        scene->request();
        render_page();
        send(client, reply, sizeof reply - 1, MSG_NOSIGNAL);
    }
    free(request);
    close(client);
}

static void *work(void *scene)
{
    for (;;)
        serve(scene, take_client());
}

static void *accept_clients(void *listener)
{
    for (;;) {
        int client = accept(*(int *)listener, NULL, NULL);
        pthread_mutex_lock(&queue.lock);
        queue.clients[queue.end++ % QUEUE_SIZE] = client;
        pthread_mutex_unlock(&queue.lock);
        pthread_cond_signal(&queue.filled);
    }
}

static void *repeat(void *chore)
{
    for (;; usleep(30000))
        ((struct chore *)chore)->run();
}

static void *publish_metrics(void *unused)
{
    for (;; usleep(250000))
        compute(100);
}

static void *await_uploads(void *unused)
{
    for (;;)
        sem_wait(&uploads);
}

static void start(const char *name, void *(*run)(void *), const void *argument)
{
    pthread_t thread;
    require(!pthread_create(&thread, NULL, run, (void *)argument), "pthread_create");
    pthread_setname_np(thread, name);
}

static void map_index(void)
{
    static char page[PAGE_BYTES] = {1};
    index_file = open("index", O_RDWR | O_CREAT, 0600);
    for (int i = 0; i < INDEX_PAGES; i++)
        require(write(index_file, page, sizeof page) > 0, "index");
    fsync(index_file);
    index_pages = mmap(NULL, INDEX_PAGES * PAGE_BYTES, PROT_READ, MAP_SHARED, index_file, 0);
    madvise((void *)index_pages, INDEX_PAGES * PAGE_BYTES, MADV_RANDOM);
}

static int listen_on_loopback(void)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    require(!bind(listener, (struct sockaddr *)&address, size) && !listen(listener, QUEUE_SIZE), "listen");
    getsockname(listener, (struct sockaddr *)&address, &size);
    printf("%d\n", ntohs(address.sin_port));
    return listener;
}

int main(int argc, char **argv)
{
    const struct scene *scene = scenes;
    while (argc > 1 && scene->name && strcmp(scene->name, argv[1]) != 0)
        scene++;
    require(argc > 1 && scene->name, "usage: store SCENE");
    setlinebuf(stdout);
    journal = open("journal", O_WRONLY | O_CREAT, 0600);
    sem_init(&uploads, 0, 0);
    if (scene->request == search_cold_index)
        map_index();

    int listener = listen_on_loopback();
    start("acceptor", accept_clients, &listener);
    start("metrics", publish_metrics, NULL);
    for (int i = 1; i <= WORKERS; i++) {
        char name[16];
        snprintf(name, sizeof name, "worker-%d", i);
        start(name, work, scene);
    }
    for (int i = 0; i < 2 && scene->chores[i].run; i++)
        start(scene->chores[i].thread, repeat, &scene->chores[i]);

    for (int count; scanf("%d", &count) == 1; puts("added")) {
        while (count--)
            start("uploader", await_uploads, NULL);
    }
}
