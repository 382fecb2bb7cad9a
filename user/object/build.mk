# Decodes x86-64's instructions. It has no file for pkg-config.
LIBS += -lZydis
