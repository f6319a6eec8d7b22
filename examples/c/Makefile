# make classify   needs ONNX Runtime under $(ORT), stb_image and cJSON
# make robot      needs $(BUILD)/field.h, from foveal export
ROOT := $(abspath ../..)
BUILD ?= $(ROOT)/build/examples
LIBRARY ?= $(ROOT)/build/c
ORT ?= $(ROOT)/build/onnxruntime
COMPILE = $(CC) -std=c11 -O2 -Wall -Wextra $(CFLAGS) $(LDFLAGS) -o $(BUILD)/$@ $<

.PHONY: classify robot

# conda-forge nests the header more deeply than Microsoft's archives do.
classify: classify.c
	@mkdir -p $(BUILD)
	$(COMPILE) -isystem $(ORT)/include -isystem $(ORT)/include/onnxruntime/core/session \
	    -L$(ORT)/lib -Wl,-rpath,$(ORT)/lib -lonnxruntime -lstb -lcjson

robot: robot.c $(BUILD)/field.h
	$(MAKE) -C $(ROOT)/csrc BUILD=$(LIBRARY)
	$(COMPILE) -I$(BUILD) -I$(ROOT)/csrc -L$(LIBRARY) -lfoveal -lm -pthread
