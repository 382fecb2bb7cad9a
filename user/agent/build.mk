# The assembler embeds the page's files, so the compiler does not list them as prerequisites.
$(foreach flavour,release sanitized,$(BUILD)/$(flavour)/user/agent/routes/page.o): $(wildcard user/agent/page/*)
