# The names and numbers of the target architecture's system calls, for tracepoint:syscalls:* events.
GENERATED_HEADERS += $(BUILD)/gen/system_calls.h
$(BUILD)/gen/system_calls.h:
	@mkdir -p $(@D)
	@echo '#include <sys/syscall.h>' | $(CC) $(CFLAGS) -dM -E -x c - | \
		sed -n 's/^#define SYS_\([a-z0-9_]*\) .*/{"\1", SYS_\1},/p' | sort > $@
