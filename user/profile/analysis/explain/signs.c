#include "profile/analysis/explain/signs.h"

#include <glib.h>
#include <limits.h>
#include <string.h>

#include "profile/model/profile.h"

struct sign_row {
    uint32_t signs;
    const char *names; /* with spaces between them */
};

/* Without leading underscores. A `*` at the end matches any text, and `?` is a space. */
static const struct sign_row name_rows[] = {
    {SIGN_LOCK,
     "pthread_mutex_lock* pthread_mutex_timedlock pthread_mutex_clocklock pthread_rwlock_rdlock* "
     "pthread_rwlock_wrlock* pthread_rwlock_timed* lll_lock_wait* fcntl_setlk* locks_lock_inode_wait "
     "flock std::sys::sync::mutex::* std::sys::sync::rwlock::* std::sys::unix::locks::futex_mutex* "
     "ObjectMonitor::enter* java.util.concurrent.locks.ReentrantLock.lock* "
     "java.util.concurrent.locks.ReentrantReadWriteLock$* java.util.concurrent.locks.StampedLock.* "
     "sync.(*Mutex).Lock sync.(*Mutex).lockSlow internal/sync.(*Mutex).lockSlow sync.(*RWMutex).Lock "
     "sync.(*RWMutex).RLock ProcSleep LWLockAcquire*"},
    {SIGN_LOCK | SIGN_GIL, "[waiting?for?the?* take_gil"},
    {SIGN_GO_UNLOCK, "sync.(*Mutex).Unlock sync.(*Mutex).unlockSlow internal/sync.(*Mutex).unlockSlow "
                     "sync.(*RWMutex).Unlock sync.(*RWMutex).RUnlock"},
    {SIGN_CONDITION, "pthread_cond_* sync.(*Cond).Wait py::Condition.wait py::Thread.join"},
    {SIGN_SEMAPHORE,
     "java.util.concurrent.Semaphore.* py::Semaphore.acquire sem_wait* sem_timedwait new_sem_wait* "
     "database/sql.(*DB).conn golang.org/x/sync/semaphore.*"},
    {SIGN_SLEEP,
     "nanosleep clock_nanosleep* hrtimer_nanosleep do_nanosleep java.lang.Thread.sleep* time.Sleep "
     "Kernel#sleep pg_sleep"},
    {SIGN_DISK, "io_schedule* folio_wait_bit* wait_on_page_bit* balance_dirty_pages* submit_bio_wait "
                "wait_on_buffer jbd2_log_wait_commit wait_transaction_locked blk_io_schedule iomap_dio_rw"},
    {SIGN_DISK | SIGN_FLUSH, "fsync fdatasync msync sync_file_range do_fsync vfs_fsync* x64_sys_fsync "
                             "x64_sys_fdatasync ext4_sync_file xfs_file_fsync btrfs_sync_file syscall.Fsync "
                             "syscall.Fdatasync"},
    {SIGN_FAULT, "asm_exc_page_fault exc_page_fault do_user_addr_fault do_page_fault handle_mm_fault "
                 "filemap_fault do_swap_page"},
    {SIGN_SOCKET,
     "sk_wait_data sk_stream_wait_memory tcp_recvmsg* unix_stream_read_generic unix_stream_recvmsg "
     "skb_wait_for_more_packets sock_recvmsg sock_read_iter recv recvfrom sock_call_ex "
     "java.net.SocketInputStream.* java.net.Socket$SocketInputStream.* py::SocketIO.readinto "
     "py::SSLSocket.* net.(*netFD).Read net.(*netFD).Write"},
    {SIGN_SOCKET | SIGN_CONNECT,
     "inet_stream_connect inet_wait_for_connect getaddrinfo java.net.Socket.connect "
     "py::create_connection net.(*netFD).connect"},
    {SIGN_ACCEPT, "accept accept4 inet_csk_accept java.net.ServerSocket.accept net.(*netFD).accept "
                  "py::socket.accept"},
    {SIGN_CLIENT,
     "sun.net.www.http.HttpClient.* jdk.internal.net.http.HttpClientImpl.send okhttp3.* "
     "org.apache.http.impl.execchain.* org.apache.hc.client5.* org.postgresql.jdbc.* com.mysql.cj.jdbc.* "
     "redis.clients.jedis.* py::HTTPConnection.* py::HTTPResponse.* py::urlopen "
     "net/http.(*persistConn).roundTrip net/http.(*http2ClientConn).* database/sql.(*DB).query* "
     "database/sql.(*DB).exec* google.golang.org/grpc.(*ClientConn).Invoke Net::HTTP#* PQexec* "
     "PQgetResult curl_easy_perform mysql_real_query redisGetReply"},
    {SIGN_REQUEST,
     "javax.servlet.http.HttpServlet.service jakarta.servlet.http.HttpServlet.service "
     "org.apache.catalina.connector.CoyoteAdapter.service org.eclipse.jetty.server.Server.handle "
     "com.sun.net.httpserver.Filter$Chain.doFilter net/http.serverHandler.ServeHTTP "
     "google.golang.org/grpc.(*Server).processUnaryRPC py::Handle._run py::BaseServer.finish_request "
     "py::BaseHandler.run "
     "py::SyncWorker.handle_request py::ThreadWorker.handle_request Puma::Request#handle_request "
     "php_execute_script parserOnIncoming PortalRun processCommand"},
    {SIGN_RESULT, "java.util.concurrent.FutureTask.get java.util.concurrent.CompletableFuture.get "
                  "java.util.concurrent.CompletableFuture.join py::Future.result py::Popen.communicate "
                  "std::__future_base::* node::SyncProcessRunner::*"},
    /* At a full queue, it is the consumer that was asked. */
    {SIGN_RESULT, "java.util.concurrent.ArrayBlockingQueue.put java.util.concurrent.LinkedBlockingQueue.put "
                  "java.util.concurrent.LinkedBlockingDeque.put* java.util.concurrent.SynchronousQueue.put "
                  "py::Queue.put runtime.chansend pipe_write anon_pipe_write"},
    {SIGN_SAFEPOINT, "SafepointSynchronize::block SafepointMechanism::process* VMThread::execute "
                     "Mutex::lock* Monitor::lock* Monitor::wait* "
                     "VM_GC_Operation::doit_prologue runtime.gcstopm runtime.stopTheWorld*"},
    {SIGN_COLLECTOR,
     "VMThread::evaluate_operation GangWorker::* WorkerThread::run GCTaskThread::run "
     "ConcurrentGCThread::run runtime.gcBgMarkWorker* runtime.gcAssistAlloc* runtime.gcDrain* "
     "runtime.bgsweep runtime.gcStart runtime.gcMarkDone runtime.GC gc_collect_main gc_collect_region "
     "v8::internal::Heap::CollectGarbage* garbage_collect zend_gc_collect_cycles"},
    {SIGN_ALLOCATOR,
     "malloc calloc realloc free cfree libc_malloc libc_calloc libc_realloc libc_free int_malloc "
     "int_free operator?new* operator?delete* runtime.mallocgc MemAllocator::allocate"},
    {SIGN_COMPILER, "CompileBroker::compiler_thread_loop"},
    {SIGN_FRAMES_MISSING, "[Python?frames?missing] [JavaScript?frames?missing] [Ruby?frames?missing] "
                          "[PHP?frames?missing] [incomplete]"},
    {SIGN_THROTTLED, MARKER_THROTTLED},
    {SIGN_COLLECTED_HEAP, "thread_native_entry JavaMain node::Start*"},
};

static const struct sign_row word_rows[] = {
    {WORD_OF_MECHANISM,
     "sleep msleep usleep nap doze delay pause wait await latch spin burn busy now clock read "
     "recv receive readline release unlock wakeup enter exit guard genexpr listcomp dictcomp setcomp "
     "a all do for try safe quietly exact fully line cpu event set proc extended ms us ns millis micros "
     "seconds"},
    {WORD_OF_MECHANISM | WORD_OF_LOCK, "lock locks mutex spinlock acquire semaphore"},
    {WORD_OF_LOCK, "borrow checkout lease permit connection slot"},
    {WORD_OF_REQUEST, "handle handler request process respond"},
    {WORD_OF_LOOP, "loop main thread worker forever serve run"},
    {WORD_OF_HOUSEKEEPING,
     "housekeep housekeeper housekeeping janitor reaper heartbeat watchdog tick ticker timer "
     "idle pace think periodic periodically scheduler next"},
    {WORD_OF_DELAY, "retry retries backoff throttle throttled ratelimit limit limiter"},
    {WORD_OF_HANDING_OVER, "put push enqueue submit publish"},
    {WORD_OF_FETCHING,
     "job work task message msg command cmd client conn session next take poll input stdin header "
     "packet frame listen subscribe consume watch signal"},
    {WORD_OF_ASKING,
     "call fetch query ask backend upstream downstream peer remote reply response rpc lookup"},
};

enum {
    LONGEST_WORD = 16
};

struct prefix {
    const char *text;
    size_t length;
    uint32_t signs;
};

struct sign_reader {
    GStringChunk *texts;
    GHashTable *names, *words;       /* to their signs */
    GArray *prefixes[UCHAR_MAX + 1]; /* by their first bytes */
};

static void add_name(struct sign_reader *reader, GHashTable *table, const char *name, uint32_t signs)
{
    char *text = g_strdelimit(g_string_chunk_insert(reader->texts, name), "?", ' ');
    if (!g_str_has_suffix(text, "*")) {
        g_hash_table_insert(table, text, GUINT_TO_POINTER(signs));
        return;
    }
    GArray **prefixes = &reader->prefixes[(unsigned char)*text];
    *prefixes = *prefixes ? *prefixes : g_array_new(FALSE, FALSE, sizeof(struct prefix));
    g_array_append_vals(*prefixes, &(struct prefix){text, strlen(text) - 1, signs}, 1);
}

static GHashTable *read_rows(struct sign_reader *reader, const struct sign_row *rows, size_t count)
{
    GHashTable *table = g_hash_table_new(g_str_hash, g_str_equal);
    for (const struct sign_row *row = rows; row < rows + count; row++) {
        g_auto(GStrv) names = g_strsplit(row->names, " ", -1);
        for (char **name = names; *name; name++)
            add_name(reader, table, *name, row->signs);
    }
    return table;
}

struct sign_reader *sign_reader_create(void)
{
    struct sign_reader *reader = g_new0(struct sign_reader, 1);
    reader->texts = g_string_chunk_new(4096);
    reader->names = read_rows(reader, name_rows, G_N_ELEMENTS(name_rows));
    reader->words = read_rows(reader, word_rows, G_N_ELEMENTS(word_rows));
    return reader;
}

void sign_reader_destroy(struct sign_reader *reader)
{
    for (size_t i = 0; i < G_N_ELEMENTS(reader->prefixes); i++)
        g_clear_pointer(&reader->prefixes[i], g_array_unref);
    g_hash_table_unref(reader->names);
    g_hash_table_unref(reader->words);
    g_string_chunk_free(reader->texts);
    g_free(reader);
}

uint32_t signs_of_name(const struct sign_reader *reader, const char *name)
{
    /* Other tools keep glibc's aliases. */
    if (g_str_has_prefix(name, "__GI_"))
        name += strlen("__GI_");
    name += strspn(name, "_");
    uint32_t signs = GPOINTER_TO_UINT(g_hash_table_lookup(reader->names, name));
    const GArray *prefixes = reader->prefixes[(unsigned char)*name];
    for (guint i = 0; prefixes && i < prefixes->len; i++) {
        const struct prefix *prefix = &g_array_index(prefixes, struct prefix, i);
        signs |= strncmp(name, prefix->text, prefix->length) == 0 ? prefix->signs : 0;
    }
    return signs;
}

/* A word ends before a capital that follows a small letter, or that begins a word after other capitals. */
static size_t word_length(const char *text)
{
    size_t length = 1;
    while (g_ascii_islower(text[length]) ||
           (g_ascii_isupper(text[length]) && g_ascii_isupper(text[length - 1]) &&
            !g_ascii_islower(text[length + 1])))
        length++;
    return length;
}

uint32_t signs_of_words(const struct sign_reader *reader, const char *name)
{
    const char *at = name + strlen(name);
    while (at > name && !strchr(".:#", at[-1]))
        at--;
    uint32_t of_any = 0, of_all = WORD_OF_MECHANISM;
    for (size_t length; *at; at += length) {
        length = g_ascii_isalpha(*at) ? word_length(at) : 1;
        if (!g_ascii_isalpha(*at))
            continue;
        char word[LONGEST_WORD + 1] = "";
        for (size_t i = 0; i < MIN(length, LONGEST_WORD); i++)
            word[i] = g_ascii_tolower(at[i]);
        uint32_t signs = GPOINTER_TO_UINT(g_hash_table_lookup(reader->words, word));
        of_any |= signs;
        of_all &= signs;
    }
    return of_any & (of_all | ~WORD_OF_MECHANISM);
}
