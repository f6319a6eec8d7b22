# Builds the kernels alone, as $(BUILD)/libfoveal.a. Include foveal.h, and link with -lfoveal -lm -pthread.
include flags.mk

BUILD ?= ../build/c
SOURCES := $(wildcard */*.c)
HEADERS := $(wildcard */*.h)
TARGETS := $(if $(findstring x86_64,$(shell $(CC) -dumpmachine)),$(X86_TARGETS))
KERNELS := $(shell grep -lw FV_KERNEL $(SOURCES))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.baseline.o) $(foreach target,$(TARGETS),$(KERNELS:%.c=$(BUILD)/%.$(target).o))

$(BUILD)/libfoveal.a: $(OBJECTS)
	rm -f $@
	$(AR) rcs $@ $^

# $(call compile,target,its flags)
define compile
$(BUILD)/%.$(1).o: %.c $(HEADERS) flags.mk
	@mkdir -p $$(@D)
	$(CC) $(FLAGS) -fPIC $(2) $(CFLAGS) -c $$< -o $$@
endef
$(eval $(call compile,baseline))
$(foreach target,$(TARGETS),$(eval $(call compile,$(target),$($(target)) -DFV_TARGET=$(target))))
