# `make` leaves the program at build/hearth. Sources are found by folder; a folder that needs more than
# compiling its *.c files says so in a build.mk beside them.

VERSION := 0.1.0
BUILD ?= build
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g
# `make WERROR=1` turns warnings into errors, as CI does.
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	$(if $(WERROR),-Werror)

PACKAGES := glib-2.0 libbpf libelf libdw libxxhash zlib libdeflate libzstd liblzma sqlite3 \
	libmicrohttpd libcurl jansson libarchive ncursesw
# A later GLib does not warn of what it has deprecated since the oldest that hearth builds with.
PACKAGE_CFLAGS := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES))) \
	-DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_74
LIBS := -Wl,--as-needed $(shell $(PKG_CONFIG) --libs $(PACKAGES)) -liberty -lm -pthread

SOURCES := $(sort $(shell find user -name '*.c'))
# C files that the build writes under $(BUILD)/gen, and the headers that must exist before any compiling.
GENERATED_SOURCES :=
GENERATED_HEADERS :=

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
include bpf/build.mk $(sort $(shell find user -name build.mk))

COMPILE_FLAGS = -std=gnu11 -D_GNU_SOURCE -DHEARTH_VERSION='"$(VERSION)"' -I. -Iuser -isystem $(BUILD)/gen \
	$(PACKAGE_CFLAGS) $(CPPFLAGS) $(WARNINGS)
HARDENING := -fstack-protector-strong
SANITIZERS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

# $(call objects,FLAVOUR,SOURCES) names the object files of one flavour of the build.
objects = $(patsubst %.c,$(BUILD)/$(1)/%.o,$(2:$(BUILD)/%=%))
LIBRARY_SOURCES = $(filter-out user/cli/main.c,$(SOURCES)) $(GENERATED_SOURCES)

# $(call flavour,NAME,COMPILER AND FLAGS) compiles everything but main into $(BUILD)/NAME/libhearth.a.
define flavour
$(BUILD)/$(1)/%.o: %.c | $$(GENERATED_HEADERS)
	@mkdir -p $$(@D)
	$(2) $$(COMPILE_FLAGS) -MD -MP -c $$< -o $$@
$(BUILD)/$(1)/gen/%.o: $(BUILD)/gen/%.c | $$(GENERATED_HEADERS)
	@mkdir -p $$(@D)
	$(2) $$(COMPILE_FLAGS) -MD -MP -c $$< -o $$@
$(BUILD)/$(1)/libhearth.a: $$(call objects,$(1),$$(LIBRARY_SOURCES))
	@rm -f $$@
	@$$(AR) rcsT $$@ $$^
# make deletes a file that only patterns name. .SECONDARY would keep it too, but excuse a deleted header.
$$(call objects,$(1),$$(wildcard tests/*/*.c tests/unit/*/*.c)):
-include $$(shell find $(BUILD)/$(1) -name '*.d' 2>/dev/null)
endef
$(eval $(call flavour,release,$$(CC) $$(CFLAGS) $$(HARDENING)))
$(eval $(call flavour,sanitized,$$(CC) $$(SANITIZERS)))

.PHONY: all unit-tests clean print-compile-flags
all: $(BUILD)/hearth

$(BUILD)/hearth: $(call objects,release,$(SOURCES) $(GENERATED_SOURCES))
	@$(CC) $(CFLAGS) $(LDFLAGS) -Wl,-z,relro,-z,now -o $@ $^ $(LIBS)

# tests/unit/FOLDER/test_NAME.c becomes $(BUILD)/unit/FOLDER/test_NAME, linked with that folder's other files.
UNIT_SOURCES := $(wildcard tests/unit/*/test_*.c)
unit_helpers = $(filter-out $(UNIT_SOURCES),$(wildcard tests/unit/$(1)*.c))
unit-tests: $(UNIT_SOURCES:tests/%.c=$(BUILD)/%)

.SECONDEXPANSION:
$(BUILD)/unit/%: $(BUILD)/sanitized/tests/unit/%.o \
		$$(call objects,sanitized,$$(call unit_helpers,$$(dir $$*))) $(BUILD)/sanitized/libhearth.a
	@mkdir -p $(@D)
	@$(CC) $(SANITIZERS) $(LDFLAGS) -o $@ $^ $(LIBS) -lcmocka

print-compile-flags: | $(GENERATED_HEADERS)
	@printf '%s\n' $(COMPILE_FLAGS)

clean:
	rm -rf $(BUILD)

include $(wildcard tests/*/build.mk packaging/build.mk)
