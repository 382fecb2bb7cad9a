#include "runtime/task_labels.h"

#include <string.h>
#include <xxhash.h>

#include "base/clock.h"
#include "profile/model/label_keys.h"

#define OWN_KEY_PREFIX "go_"
#define CUT_MARK "\u2026"
#define OTHER_VALUE "[other]"
#define QUOTA_PERIOD_NS (600 * NS_PER_S)

enum {
    ENTRY_BYTES = 32,
};

struct label_quotas {
    GHashTable *counts; /* by the hash of a process, of its key or of that's value: one more than it holds */
    int64_t renewed_ns;
    struct memory_pool *pool;
};

void task_labels_lose(struct task_labels *labels, enum label_loss loss)
{
    labels->loss = MAX(labels->loss, MIN(loss, LABELS_UNREAD));
}

static uint8_t copy_text(char *to, size_t room, struct reader text)
{
    size_t size = MIN(reader_left(&text), room);
    if (size)
        memcpy(to, reader_bytes(&text, size), size);
    return (uint8_t)size;
}

void task_labels_add(struct task_labels *labels, struct reader key, struct reader value, unsigned cut)
{
    if (labels->count == TASK_MAX_LABELS) {
        task_labels_lose(labels, LABELS_TOO_MANY);
        return;
    }
    struct task_label *label = &labels->pairs[labels->count++];
    label->key_size = copy_text(label->key, sizeof(label->key), key);
    label->value_size = copy_text(label->value, sizeof(label->value), value);
    label->cut = (uint8_t)cut;
    task_labels_lose(labels, cut ? LABELS_TOO_LONG : LABELS_WHOLE);
}

static uint64_t hash_text(uint64_t seed, const char *text)
{
    return text ? XXH3_64bits_withSeed(text, strlen(text), seed) : seed;
}

uint64_t task_labels_hash(const struct task_labels *labels)
{
    uint64_t sum = labels->loss;
    for (size_t i = 0; i < labels->count; i++)
        sum += XXH3_64bits(&labels->pairs[i], sizeof(labels->pairs[i]));
    return hash_text(hash_text(sum, labels->state), labels->wait_reason);
}

struct label_quotas *label_quotas_create(struct memory_pool *pool)
{
    struct label_quotas *quotas = g_new(struct label_quotas, 1);
    *quotas = (struct label_quotas){.counts = g_hash_table_new(NULL, NULL), .pool = pool};
    return quotas;
}

static void renew(struct label_quotas *quotas, int64_t now_ns)
{
    memory_pool_give_back(quotas->pool, (size_t)g_hash_table_size(quotas->counts) * ENTRY_BYTES);
    g_hash_table_remove_all(quotas->counts);
    quotas->renewed_ns = now_ns;
}

void label_quotas_destroy(struct label_quotas *quotas)
{
    if (!quotas)
        return;
    renew(quotas, 0);
    g_hash_table_unref(quotas->counts);
    g_free(quotas);
}

static size_t count_held(const struct label_quotas *quotas, uint64_t owner)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(quotas->counts, GSIZE_TO_POINTER(owner)));
}

/* Whether `owner` has `member` already, or has now been given it. */
static bool admit(struct label_quotas *quotas, uint64_t owner, uint64_t member, size_t quota)
{
    if (g_hash_table_contains(quotas->counts, GSIZE_TO_POINTER(member)))
        return true;
    size_t count = count_held(quotas, owner);
    if (count > quota || !memory_pool_take(quotas->pool, (size_t)(count ? 1 : 2) * ENTRY_BYTES))
        return false;
    g_hash_table_insert(quotas->counts, GSIZE_TO_POINTER(owner), GSIZE_TO_POINTER(MAX(count, 1) + 1));
    g_hash_table_insert(quotas->counts, GSIZE_TO_POINTER(member), GSIZE_TO_POINTER(1));
    return true;
}

/* Back ends turn punctuation into underscores. */
static bool needs_prefix(const char *key, size_t size)
{
    char plain[TASK_LABEL_KEY_BYTES + 1] = "";
    for (size_t i = 0; i < size; i++)
        plain[i] = g_ascii_isalnum(key[i]) ? key[i] : '_';
    return !g_ascii_isalpha(*plain) || g_str_has_prefix(plain, OWN_KEY_PREFIX) || label_key_is_own(plain);
}

/* A text that was cut loses what it has left of its last character. */
static string_id intern_text(struct profile *profile, const char *prefix, const char *text, size_t size,
                             bool is_cut)
{
    const char *end;
    if (is_cut && !g_utf8_validate_len(text, size, &end) && text + size - end < 4)
        size = (size_t)(end - text);
    g_autoptr(GString) whole = g_string_append_len(g_string_new(prefix), text, (gssize)size);
    g_string_append(whole, is_cut ? CUT_MARK : "");
    return profile_intern_bytes(profile, whole->str, whole->len);
}

struct admitted_label {
    const struct task_label *pair;
    uint64_t key;
    uint64_t value; /* 0 if it reads OTHER_VALUE */
};

/* Each set is a series in a back end, and a few keys of few values make very many. Past the quota a set loses
 * the values of its most varied keys, each for a little more room. False if even its keys are too much. */
static bool admit_set(struct label_quotas *quotas, uint64_t process, struct admitted_label *labels,
                      size_t count, uint32_t *loss)
{
    for (size_t kept_back = TASK_SETS_PER_PROCESS;; kept_back /= 2) {
        uint64_t set = 0;
        struct admitted_label *most_varied = NULL;
        for (struct admitted_label *label = labels; label < labels + count; label++) {
            set += XXH3_64bits_withSeed(&label->value, sizeof(label->value), label->key);
            if (label->value &&
                (!most_varied || count_held(quotas, label->key) > count_held(quotas, most_varied->key)))
                most_varied = label;
        }
        if (admit(quotas, ~process, set, (size_t)2 * TASK_SETS_PER_PROCESS - kept_back))
            return true;
        *loss = MAX(*loss, LABELS_TOO_VARIED);
        if (!most_varied)
            return false;
        most_varied->value = 0;
    }
}

/* Returns how many it has put in `admitted`. */
static size_t admit_labels(struct label_quotas *quotas, uint64_t process, const struct task_labels *labels,
                           struct admitted_label *admitted, uint32_t *loss)
{
    size_t count = 0;
    for (const struct task_label *pair = labels->pairs; pair < labels->pairs + labels->count; pair++) {
        uint64_t key = XXH3_64bits_withSeed(pair->key, pair->key_size, process);
        uint64_t value = XXH3_64bits_withSeed(pair->value, pair->value_size, key);
        bool has_key = admit(quotas, process, key, TASK_KEYS_PER_PROCESS);
        bool has_value = has_key && admit(quotas, key, value, TASK_VALUES_PER_KEY);
        *loss = MAX(*loss, has_value ? LABELS_WHOLE : LABELS_TOO_VARIED);
        if (has_key)
            admitted[count++] = (struct admitted_label){pair, key, has_value ? value : 0};
    }
    return count && admit_set(quotas, process, admitted, count, loss) ? count : 0;
}

label_set_id task_labels_intern(const struct task_labels *labels, struct label_quotas *quotas,
                                uint64_t process, int64_t now_ns, struct profile *profile)
{
    if (now_ns - quotas->renewed_ns > QUOTA_PERIOD_NS)
        renew(quotas, now_ns);
    struct admitted_label admitted[TASK_MAX_LABELS];
    struct label set[TASK_MAX_LABELS + 3];
    uint32_t loss = labels->loss;
    size_t count = admit_labels(quotas, process, labels, admitted, &loss);
    for (size_t i = 0; i < count; i++) {
        const struct task_label *pair = admitted[i].pair;
        set[i].key = intern_text(profile, needs_prefix(pair->key, pair->key_size) ? OWN_KEY_PREFIX : "",
                                 pair->key, pair->key_size, pair->cut & LABEL_KEY_IS_CUT);
        set[i].value = admitted[i].value ? intern_text(profile, "", pair->value, pair->value_size,
                                                       pair->cut & LABEL_VALUE_IS_CUT)
                                         : profile_intern(profile, OTHER_VALUE);
    }
    const char *const own[][2] = {{LABEL_LABELS_LOST, label_loss_name(loss)},
                                  {LABEL_STATE, labels->state},
                                  {LABEL_WAIT_REASON, labels->wait_reason}};
    for (size_t i = 0; i < G_N_ELEMENTS(own); i++) {
        set[count].key = profile_intern(profile, own[i][0]);
        set[count++].value = profile_intern(profile, own[i][1]);
    }
    return profile_add_labels(profile, set, count);
}
