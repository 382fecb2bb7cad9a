# The Java agent: two jars that are embedded in the program. See user/timing/mailbox.h.

JAVAC ?= javac
JAR ?= jar
# Fedora's folder, or Debian's.
ASM_JARS ?= $(addprefix $(or $(wildcard /usr/share/java/objectweb-asm),/usr/share/java)/,asm.jar asm-tree.jar)
JAVA_AGENT_SOURCES := $(wildcard user/timing/java_agent/*.java)
JAVA_AGENT_CLASSES := $(BUILD)/agent-classes
# These tools run for a second, and start faster without the optimizing compiler.
QUICK_JVM := -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC

$(BUILD)/gen/timing/launcher.jar $(BUILD)/gen/timing/engine.jar &: $(JAVA_AGENT_SOURCES) user/timing/java_agent/launcher.mf
	@rm -rf $(JAVA_AGENT_CLASSES) && mkdir -p $(JAVA_AGENT_CLASSES) $(BUILD)/gen/timing
	@cd $(JAVA_AGENT_CLASSES) $(foreach jar,$(ASM_JARS),&& $(JAR) $(QUICK_JVM) xf $(abspath $(jar)) org)
	$(JAVAC) $(QUICK_JVM) --release 8 -Xlint:all,-options $(if $(WERROR),-Werror) -cp $(JAVA_AGENT_CLASSES) \
		-d $(JAVA_AGENT_CLASSES) $(JAVA_AGENT_SOURCES)
	@$(JAR) $(QUICK_JVM) cfm $(BUILD)/gen/timing/launcher.jar user/timing/java_agent/launcher.mf \
		-C $(JAVA_AGENT_CLASSES) hearth/launcher1
	@$(JAR) $(QUICK_JVM) cfM $(BUILD)/gen/timing/engine.jar \
		$(foreach package,hearth/engine java org,-C $(JAVA_AGENT_CLASSES) $(package))

$(BUILD)/gen/timing/jars.c: $(BUILD)/gen/timing/launcher.jar $(BUILD)/gen/timing/engine.jar
	@printf '%s\n' '#include "base/embed.h"' '/* $(shell cat $^ | cksum) */' \
		$(foreach jar,$^,'EMBED(timing_$(basename $(notdir $(jar)))_jar, "$(jar)");') > $@
GENERATED_SOURCES += $(BUILD)/gen/timing/jars.c
