# Makes the stores that the agent's page is tested on.
$(BUILD)/browser/fill_store: $(call objects,release,tests/browser/fill_store.c) $(BUILD)/release/libhearth.a
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)
