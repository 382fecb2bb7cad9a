# Each BPF object becomes a skeleton header that holds it: bpf/capture.bpf.c, and each file in bpf/timing.

CLANG ?= clang
BPFTOOL ?= $(firstword $(shell command -v bpftool) /usr/sbin/bpftool)
BPF_ARCH ?= $(if $(findstring aarch64,$(shell $(CC) $(CFLAGS) -dumpmachine)),arm64,x86)
# The UAPI headers that the programs use are the same on every 64-bit architecture, so the host's serve.
BPF_FLAGS = -target bpf -mcpu=v3 -std=gnu11 -O2 -g -D__TARGET_ARCH_$(BPF_ARCH) -I. \
	-idirafter /usr/include/$(shell uname -m)-linux-gnu -fdebug-prefix-map=$(CURDIR)=. \
	-Wall -Wextra -Wshadow -Wno-unused-parameter $(if $(WERROR),-Werror)

BPF_OBJECTS := $(wildcard bpf/*.bpf.c bpf/timing/*.bpf.c)
GENERATED_HEADERS += $(patsubst %.bpf.c,$(BUILD)/gen/%.skel.h,$(notdir $(BPF_OBJECTS)))
vpath %.bpf.c bpf bpf/timing

$(BUILD)/bpf/%.o: %.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -MD -MP -c $< -o $@

# Linking leaves the DWARF out and keeps the BTF.
$(BUILD)/gen/%.skel.h: $(BUILD)/bpf/%.o
	@mkdir -p $(@D)
	@$(BPFTOOL) gen object $(<:.o=.linked) $<
	@$(BPFTOOL) gen skeleton $(<:.o=.linked) name $*_bpf > $@

-include $(wildcard $(BUILD)/bpf/*.d)

.PHONY: print-bpf-flags
print-bpf-flags:
	@printf '%s\n' $(BPF_FLAGS)
