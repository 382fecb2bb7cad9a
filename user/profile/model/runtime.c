#include "profile/model/runtime.h"

#include <string.h>

struct sign {
    const char *text;
    enum frame_runtime runtime;
};

/* As perf maps have them. Folded text keeps these, whatever its suffixes say. */
static const struct sign tags[] = {
    {"py::", RUNTIME_PYTHON},
    {"JS:", RUNTIME_V8},
    {"LazyCompile:", RUNTIME_V8},
    {"InterpretedFunction:", RUNTIME_V8},
    {"Builtin:", RUNTIME_V8},
    {"BytecodeHandler:", RUNTIME_V8},
    {"RegExp:", RUNTIME_V8},
    {"<anonymous> ", RUNTIME_V8},
    {0},
};

static const struct sign stubs[] = {
    {"Interpreter", RUNTIME_JVM}, {"StubRoutines", RUNTIME_JVM},
    {"call_stub", RUNTIME_JVM},   {"I2C/C2I ", RUNTIME_JVM},
    {"vtable ", RUNTIME_JVM},     {"itable ", RUNTIME_JVM},
    {"Stub:", RUNTIME_V8},        {"Handler:", RUNTIME_V8},
    {"stub<", RUNTIME_DOTNET},    {0},
};

static const struct sign extensions[] = {
    {".go", RUNTIME_GO},  {".py", RUNTIME_PYTHON}, {".js", RUNTIME_V8},     {".mjs", RUNTIME_V8},
    {".cjs", RUNTIME_V8}, {".ts", RUNTIME_V8},     {".cs", RUNTIME_DOTNET}, {0},
};

/* JS::Call is a C++ function, and no tagged name. */
static enum frame_runtime by_prefix(const char *name, const struct sign *signs)
{
    for (; signs->text; signs++) {
        if (*name == *signs->text && g_str_has_prefix(name, signs->text) && name[strlen(signs->text)] != ':')
            return signs->runtime;
    }
    return RUNTIME_NONE;
}

static enum frame_runtime of_native_frame(const char *name, const char *file)
{
    const char *extension = strrchr(file, '.');
    for (const struct sign *sign = extensions; extension && sign->text; sign++) {
        if (strcmp(extension, sign->text) == 0)
            return sign->runtime;
    }
    return g_strcmp0(extension, ".s") == 0 && g_str_has_prefix(name, "runtime.") ? RUNTIME_GO
                                                                                 : RUNTIME_NATIVE;
}

enum frame_runtime frame_apparent_runtime(const struct profile *profile, const struct frame *frame)
{
    if (frame->kind == FRAME_KERNEL || frame->kind == FRAME_MARKER)
        return frame->kind == FRAME_KERNEL ? RUNTIME_KERNEL : RUNTIME_NONE;
    const char *name = profile_string(profile, frame->name);
    enum frame_runtime runtime = by_prefix(name, tags);
    if (runtime)
        return runtime;
    if (frame->kind == FRAME_NATIVE || frame->kind == FRAME_CPP)
        return of_native_frame(name, profile_string(profile, frame->file));
    if (frame->kind == FRAME_COMPILED)
        return RUNTIME_JVM;
    /* Of these tiers, a Java method with a file has a signature too, and a JavaScript function never has. */
    if (frame->file && !frame->signature)
        return RUNTIME_V8;
    if (frame->kind == FRAME_INTERPRETED)
        return RUNTIME_JVM;
    if (frame->module && frame->signature)
        return RUNTIME_DOTNET;
    runtime = by_prefix(name, stubs);
    return runtime ? runtime : RUNTIME_GENERATED;
}
