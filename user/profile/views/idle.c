#include "profile/views/idle.h"

#include <string.h>

#include "profile/views/idle_rules.h"

/* A stack is judged from its innermost frame outwards, past the frames that only carry out a wait. The first
 * other frame says why the thread waits. So a worker in `getTask > take > park` is idle, and the same worker
 * in `runWorker > handle > take > park` is not. With no such evidence, a wait is not idle. */
enum role {
    ROLE_WORK,
    ROLE_UNKNOWN, /* native code: part of a fetcher, if one called it, and else work */
    ROLE_MECHANISM,
    ROLE_SYSTEM_CALL, /* the kernel's entry: all inside it is mechanism */
    ROLE_FETCHER,
    ROLE_WAKER,
};

struct judged_frame {
    char *name;
    enum role role;
    bool is_managed; /* Java, Python, JavaScript or .NET, whose native neighbours are the runtime's own */
    bool ends_loop;  /* it is the innermost frame of one of idle_loops */
};

struct idle_judge {
    const struct profile *profile;
    struct judged_frame *frames;
    size_t frame_count;
    GPtrArray *loops; /* the names in each of idle_loops, innermost first */
};

/* A sleeper's frames from `depth` outwards. */
struct callers {
    const struct idle_judge *judge;
    const frame_id *frames;
    size_t depth;
};

static bool matches(const char *name, const char *pattern)
{
    while (*pattern && *pattern != '*' && *pattern == *name) {
        pattern++;
        name++;
    }
    return *pattern == '*' ? g_pattern_match_simple(pattern, name) : *pattern == *name;
}

static bool is_among(const char *name, const char *const *patterns)
{
    while (*patterns && !matches(name, *patterns))
        patterns++;
    return *patterns != NULL;
}

/* Other tools keep a C++ function's parameters, and glibc's aliases and versions: __GI___poll@@GLIBC_2.2. */
static char *plain_name(const char *name)
{
    if (g_str_has_prefix(name, "__GI_"))
        name += strlen("__GI_");
    name += strspn(name, "_");
    const char *parameters = g_str_has_suffix(name, ")") ? strrchr(name, '(') : NULL;
    return g_strndup(name, parameters ? (size_t)(parameters - name) : strcspn(name, "@"));
}

static enum role role_of(const struct judged_frame *judged, const char *full_name, enum frame_kind kind)
{
    if (strcmp(full_name, MARKER_WAKER) == 0)
        return ROLE_WAKER;
    if (is_among(judged->name, idle_exceptions))
        return ROLE_WORK;
    if (is_among(judged->name, idle_fetchers))
        return ROLE_FETCHER;
    if (g_str_has_prefix(full_name, "entry_SYSCALL") || g_str_has_prefix(full_name, "el0_svc"))
        return ROLE_SYSTEM_CALL;
    if (kind == FRAME_KERNEL || kind == FRAME_MARKER || g_str_has_prefix(full_name, "__") ||
        is_among(judged->name, idle_mechanisms))
        return ROLE_MECHANISM;
    return judged->is_managed ? ROLE_WORK : ROLE_UNKNOWN;
}

static bool is_managed_function(const struct frame *frame)
{
    return frame_is_of_language(frame) ||
           (frame->kind != FRAME_JIT && (frame->runtime == RUNTIME_JVM || frame->runtime == RUNTIME_DOTNET));
}

static struct judged_frame judge_frame(const struct idle_judge *judge, const struct frame *frame)
{
    const char *name = profile_string(judge->profile, frame->name);
    struct judged_frame judged = {
        .name = plain_name(name),
        .is_managed = is_managed_function(frame),
    };
    judged.role = role_of(&judged, name, frame->kind);
    for (guint i = 0; i < judge->loops->len && !judged.ends_loop; i++)
        judged.ends_loop = matches(judged.name, *(char **)judge->loops->pdata[i]);
    return judged;
}

static char **split_innermost_first(const char *chain)
{
    g_auto(GStrv) names = g_strsplit(chain, ";", -1);
    g_autoptr(GStrvBuilder) reversed = g_strv_builder_new();
    for (guint i = g_strv_length(names); i > 0; i--)
        g_strv_builder_add(reversed, names[i - 1]);
    return g_strv_builder_end(reversed);
}

struct idle_judge *idle_judge_create(const struct profile *profile)
{
    struct idle_judge *judge = g_new(struct idle_judge, 1);
    *judge = (struct idle_judge){
        .profile = profile,
        .frames = g_new(struct judged_frame, profile_frame_count(profile)),
        .frame_count = profile_frame_count(profile),
        .loops = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev),
    };
    for (const char *const *loop = idle_loops; *loop; loop++)
        g_ptr_array_add(judge->loops, split_innermost_first(*loop));
    for (frame_id id = 0; id < judge->frame_count; id++)
        judge->frames[id] = judge_frame(judge, profile_frame(profile, id));
    return judge;
}

void idle_judge_destroy(struct idle_judge *judge)
{
    if (!judge)
        return;
    for (frame_id id = 0; id < judge->frame_count; id++)
        g_free(judge->frames[id].name);
    g_free(judge->frames);
    g_ptr_array_unref(judge->loops);
    g_free(judge);
}

static const struct judged_frame *innermost(struct callers callers)
{
    return &callers.judge->frames[callers.frames[callers.depth - 1]];
}

/* An interpreter's own frames stand between those of the program. */
static struct callers next_caller(struct callers callers)
{
    bool is_managed = innermost(callers)->is_managed;
    do
        callers.depth--;
    while (callers.depth && is_managed && !innermost(callers)->is_managed);
    return callers;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than a rule is long */
static bool is_chain(struct callers callers, char *const *names)
{
    if (!*names || !callers.depth)
        return !*names;
    if (strcmp(*names, "?") == 0)
        return is_chain(callers, names + 1) || is_chain(next_caller(callers), names + 1);
    return matches(innermost(callers)->name, *names) && is_chain(next_caller(callers), names + 1);
}

static bool is_loop(struct callers callers)
{
    for (guint i = 0; i < callers.judge->loops->len; i++) {
        if (is_chain(callers, callers.judge->loops->pdata[i]))
            return true;
    }
    return false;
}

bool idle_judge_stack(const struct idle_judge *judge, stack_id stack)
{
    size_t depth;
    struct callers callers = {judge, profile_stack(judge->profile, stack, &depth), 0};
    while (callers.depth < depth && judge->frames[callers.frames[callers.depth]].role != ROLE_WAKER)
        callers.depth++;
    for (bool only_mechanisms = true; callers.depth; callers.depth--) {
        const struct judged_frame *frame = innermost(callers);
        if (frame->ends_loop && (only_mechanisms || frame->is_managed) && is_loop(callers))
            return true;
        if (frame->role == ROLE_FETCHER || frame->role == ROLE_WORK)
            return frame->role == ROLE_FETCHER;
        if (frame->role != ROLE_MECHANISM)
            only_mechanisms = frame->role == ROLE_SYSTEM_CALL;
    }
    return false;
}
