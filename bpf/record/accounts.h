/* Keeps an event within its budget of stacks, and its totals exact.
 *
 * Each CPU has an account for each process and kind of occurrence. The account's sampler chooses among them,
 * and the account adds up all that were left to chance, chosen or not. User space shares that sum out among
 * the chosen stacks. All accounts of a CPU spread the same number of stacks over their own recent load, so a
 * quiet process has every stack taken, whatever storm is beside it. */
#pragma once

#include "bpf/record/recorder.h"
#include "bpf/record/sampler.h"

/* Two tables with open addressing: unlike a hash map's, an array's lookup is no call. One is in use. User
 * space reads the other, and empties it only when it is next needed: until then a new account carries on from
 * its forerunner there. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1); /* set by the loader */
    __type(key, __u32);
    __type(value, struct account);
} accounts SEC(".maps");

#define MOST_PROBES 32

/* By enum budget_kind. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, BUDGET_KINDS);
    __type(key, __u32);
    __type(value, __u64);
} budgets_spent_until SEC(".maps");

/* Where a stack must be taken before the length is known, one account chooses and another adds up. */
enum account_role {
    ROLE_WHOLE,
    ROLE_CHOOSES_EARLY,
    ROLE_ADDS_LATE,
};

struct account_name {
    enum budget_kind budget;
    enum account_role role;
    enum event_code event;
    __u64 detail;
    __u8 group; /* of occurrences that are likely to have the same stacks, and are best chosen apart */
};

static __always_inline bool has_budget(enum budget_kind kind)
{
    return controls.budgets[kind].cost_ns != 0;
}

static __always_inline __u64 account_key(__u64 owner, struct account_name name)
{
    /* One thread at a time scans the sleepers, on whichever CPU. */
    __u64 cpu = name.budget == BUDGET_SLEEPERS ? 0 : bpf_get_smp_processor_id();
    return hash_word(owner, name.detail << 32 | cpu << 16 | name.group << 8 | name.budget << 2 | name.role) |
           1ULL << 63;
}

static __always_inline __u32 first_slot(bool in_second, __u64 key)
{
    return (in_second ? settings.account_slots : 0) + (key & (settings.account_slots - 1));
}

static __always_inline struct account *account_at(__u32 slot)
{
    return bpf_map_lookup_elem(&accounts, &slot);
}

/* The key's slot, or one past the array. With `claims`, it takes a free one if need be. */
__noinline __u32 probe_accounts(__u32 in_second, __u64 key, __u32 claims)
{
    for (__u32 probe = 0; probe < MOST_PROBES; probe++) {
        __u32 slot = first_slot(in_second, key + probe);
        struct account *account = account_at(slot);
        if (!account || (!account->key && !claims))
            break;
        if (account->key == key || (!account->key && replace_word(&account->key, 0, key)))
            return slot;
    }
    return 2 * settings.account_slots;
}

static __always_inline struct account *look_up_account(bool in_second, __u64 key)
{
    struct account *account = account_at(first_slot(in_second, key));
    return account && account->key == key ? account : account_at(probe_accounts(in_second, key, false));
}

/* Pays for a stack if one was chosen, and brings the strides up to date. */
POINTER_FUNCTION int settle_budget(struct sampler *sampler, __u32 kind, __u64 weight)
{
    __u32 key = kind;
    __u64 *spent_until_ns = bpf_map_lookup_elem(&budgets_spent_until, &key);
    OPAQUE(kind);
    if (!sampler || !spent_until_ns || kind >= BUDGET_KINDS)
        return 0;
    const struct budget budget = controls.budgets[kind];
    __u64 now_ns = bpf_ktime_get_ns();
    if (weight != WEIGHT_PASSED_OVER)
        *spent_until_ns = budget_pay(&budget, sampler_price(sampler, weight), *spent_until_ns, now_ns);
    if (sampler_age(sampler, budget.half_life_ns, now_ns) || weight == WEIGHT_SURE || sampler->needs_strides)
        sampler_set_strides(sampler, budget_stacks_to_spend(&budget, *spent_until_ns, now_ns),
                            budget.thinning);
    return 0;
}

/* The tally names the owner, the event and the detail. */
POINTER_FUNCTION int open_account(const struct tally *tally, __u64 key, __u32 in_second)
{
    struct account *account = account_at(probe_accounts(in_second, key, true));
    const struct account *forerunner = look_up_account(!in_second, key);
    if (count_past(&gauges.accounts_opened, settings.account_slots / 2))
        ask_for_drain();
    if (!tally || !account)
        return 0;
    account->thread = tally->key.thread;
    account->first_ns = tally->value.first_ns;
    account->event = tally->key.event;
    account->detail = tally->key.detail;
    if (forerunner) {
        account->sampler = forerunner->sampler;
        sampler_begin_window(&account->sampler);
    } else {
        account->sampler.aged_ns = tally->value.first_ns;
    }
    account->sampler.needs_strides = true;
    return 0;
}

/* NULL if the event has no budget, or there is no room: then every stack is taken. */
static __always_inline struct account *find_account(struct task_struct *task, struct account_name name)
{
    if (!has_budget(name.budget))
        return NULL;
    const struct task_struct *whose = settings.accounts_by_thread ? task : TASK_READ(task, group_leader);
    __u64 owner = TASK_READ(whose, start_time) + ((__u64)TASK_READ(whose, pid) << 40);
    __u64 cgroups = settings.names_cgroups ? own_cgroup_mark(task) : 0;
    __u64 key = account_key(hash_word(owner, cgroups + TASK_READ(task, self_exec_id)), name);
    bool in_second = controls.second_accounts_in_use;
    struct account *account = look_up_account(in_second, key);
    struct scratch *scratch = account ? NULL : scratch_acquire(task);
    if (!scratch)
        return account;
    scratch->tally.key.event = name.event;
    scratch->tally.key.detail = name.detail;
    open_account(&scratch->tally, key, in_second);
    scratch_release(scratch);
    return look_up_account(in_second, key);
}

/* Reading the clock would cost as much as all the rest. This changes from one to eight times a second. */
static __always_inline __u64 rough_time(void)
{
    return bpf_jiffies64() >> 7;
}

/* Returns a weight. */
static __always_inline __u64 account_choose(struct account *account, enum budget_kind kind,
                                            struct sizes sizes)
{
    if (!account)
        return WEIGHT_SURE;
    struct sampler *sampler = &account->sampler;
    __u64 time = rough_time();
    if (account->settled_at != time) {
        account->settled_at = time;
        settle_budget(sampler, kind, WEIGHT_PASSED_OVER);
    }
    __u64 chance = sampler_chance(sampler, sizes);
    sampler_note(sampler, sizes);
    if (sampler_passes_over(sampler, chance))
        return WEIGHT_PASSED_OVER;
    __u64 weight = sampler_advance(sampler, chance);
    settle_budget(sampler, kind, weight);
    return weight;
}

/* For programs that another with the same account may interrupt. */
static __always_inline void account_add(struct account *account, struct sizes sizes)
{
    EACH_SIZE(size)
    {
        if (sizes.of[size])
            add_atomically(&account->left_to_chance.of[size], sizes.of[size]);
    }
}

/* For those that none can. */
static __always_inline void account_add_alone(struct account *account, struct sizes sizes)
{
    EACH_SIZE(size) account->left_to_chance.of[size] += sizes.of[size];
}

static __always_inline struct account *find_whole_account(struct task_struct *task, enum budget_kind kind,
                                                          struct amount amount)
{
    return find_account(task, (struct account_name){kind, ROLE_WHOLE, amount.event, .detail = amount.detail});
}

/* Chooses and adds up. Returns a weight. */
static __always_inline __u64 weigh_in(struct account *account, enum budget_kind kind, struct amount amount)
{
    struct sizes sizes = {{[SIZE_COUNT] = amount.count, [SIZE_BYTES] = amount.bytes}};
    __u64 weight = account_choose(account, kind, sizes);
    if (account && weight != WEIGHT_SURE)
        account_add(account, sizes);
    return weight;
}

static __always_inline __u64 weigh_amount(struct task_struct *task, enum budget_kind kind,
                                          struct amount amount)
{
    return weigh_in(find_whole_account(task, kind, amount), kind, amount);
}

/* Counts one occurrence, under the current thread's stacks if it is chosen. */
static __always_inline void sample_here(struct hook hook, struct task_struct *task, enum stacks stacks,
                                        enum budget_kind kind, struct amount amount)
{
    struct account *account = find_whole_account(task, kind, amount);
    __u64 weight = weigh_in(account, kind, amount);
    if (weight == WEIGHT_PASSED_OVER)
        return;
    __u64 taken = record_here(hook, task, stacks, with_weight(amount, weight));
    if (account && weight != WEIGHT_SURE)
        sampler_note_stacks(&account->sampler, taken);
}

/* Only chooses, by count. */
static __always_inline __u64 choose_early(struct task_struct *task, enum budget_kind kind)
{
    struct account *account = find_account(task, (struct account_name){kind, .role = ROLE_CHOOSES_EARLY});
    return account_choose(account, kind, (struct sizes){{[SIZE_COUNT] = 1}});
}

/* An occurrence that was left to chance may turn out to be far longer than the rest, and a hundredth of all
 * their time. Neither may it be multiplied, nor its time go to other stacks: it counts as itself. */
static __always_inline bool stands_out(const struct sampler *sampler, enum size_kind size, __u64 time_ns)
{
    __u64 sum_ns = sampler->in_window.of[size];
    return time_ns && time_ns * 100 >= sum_ns && time_ns * sampler->in_window.of[SIZE_COUNT] >= 8 * sum_ns;
}

/* Counts what has come to its end, perhaps in another task, by the weight that it was given at its start.
 * `pool_detail` is the part of its detail that its total is kept by. */
POINTER_FUNCTION int add_late(struct tally *tally, __u32 kind, __u64 pool_detail)
{
    if (!tally || tally->weight == WEIGHT_SURE)
        return add_tally(tally);
    struct amount amount = {tally->key.detail, tally->value.count, tally->value.time_ns,
                            .event = tally->key.event};
    const struct thread_identity *thread = &tally->key.thread;
    __u64 owner =
        hash_word(thread->process + (settings.accounts_by_thread ? thread->tid : 0), thread->cgroups);
    __u64 key = account_key(owner, (struct account_name){kind, ROLE_ADDS_LATE, .detail = pool_detail});
    bool in_second = controls.second_accounts_in_use;
    struct account *account = look_up_account(in_second, key);
    if (!account) {
        tally->key.detail = pool_detail;
        open_account(tally, key, in_second);
        account = look_up_account(in_second, key);
    }
    if (account)
        sampler_note(&account->sampler, (struct sizes){{1, amount.time_ns}});
    if (account && !stands_out(&account->sampler, SIZE_TIME, amount.time_ns)) {
        account_add(account, (struct sizes){{amount.count, amount.time_ns}});
        if (tally->weight == WEIGHT_PASSED_OVER)
            return 0;
        amount = with_weight(amount, tally->weight);
    }
    add_amount(tally, amount);
    return 0;
}

/* For an occurrence whose end is awaited. Its tally has stacks only if it was chosen. */
static __always_inline void take_early_stacks(struct hook hook, struct scratch *scratch, __u64 weight)
{
    scratch->tally.weight = weight;
    if (weight == WEIGHT_PASSED_OVER)
        scratch->tally.key.user_stack = STACK_NOT_SAMPLED;
    else
        take_stacks(hook, scratch, BOTH_STACKS);
}
