/* Why a walk ended before its thread's first frame. docs/recording.md says the same for users. */
#pragma once

enum stop_reason {
    STOP_NO_RULE,          /* code with no unwind rule, and no frame pointer that led on */
    STOP_UNSUPPORTED_RULE, /* or a rule on a register whose value is not known */
    STOP_WRONG_RULE,       /* it led to something that is no return address */
    STOP_UNREADABLE,       /* the stack was paged out, or beyond the copy that was taken */
    STOP_NO_TABLE,         /* the file's table was not loaded, and the stack could not be walked later */
    STOP_GENERATED_CODE,   /* with no frame pointer that led on */
    STOP_RUNTIME_FRAME,    /* a runtime's own step could not leave it */
    STOP_UNKNOWN_CODE,     /* a runtime's code when it was starting, or as it was too long ago */
    STOP_32_BIT,
    STOP_NO_MEMORY, /* for the file's table. Only user space can tell that. */
    STOP_REASONS,
};
