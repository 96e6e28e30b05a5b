# Builds stand-ins for NVIDIA's libraries, against their real headers, into OUT. NVRTC stays the real one.
#   make -C tests/emulator OUT=DIR CUDA=PREFIX_OF_CUDA_13 CUDA12=PREFIX_OF_NVRTC_12
SOURCE := ../../crates/cuda/kernels
SHARED := $(SOURCE)/common.cu $(SOURCE)/fragments.cu $(SOURCE)/convolution.cu
KERNELS := $(SHARED) $(filter-out $(SHARED) %/instructions.cu,$(wildcard $(SOURCE)/*.cu))
OBJECTS := $(addprefix $(OUT)/,$(addsuffix .o,kernels1 kernels0 threads driver memory counting))
LIBRARIES := $(foreach major,12 13,libcublas.so.$(major) libcublasLt.so.$(major) libnvrtc.so.$(major)) libcudnn.so.9 libnccl.so.2
HEADERS := threads.h streams.h counting.h
PREFIX_12 := $(CUDA12)
PREFIX_13 := $(CUDA)
# Fortified builds forbid jumps between stacks.
CXXFLAGS := -std=c++20 -O2 -ftree-vectorize -fvect-cost-model=dynamic -fopenmp-simd -march=native -fPIC -fno-strict-aliasing \
	-fno-semantic-interposition -U_FORTIFY_SOURCE -Wall -Werror -Wno-unknown-pragmas -Wno-parentheses -Wno-unused-function -I$(OUT) \
	-isystem $(CUDA)/targets/x86_64-linux/include -isystem $(CUDA)/include
LINK = rm -f $@ && $(CXX) $(CXXFLAGS) -shared -Wl,-z,nodelete,-soname,$(@F) -o $@

all: $(addprefix $(OUT)/,$(LIBRARIES))

$(OUT)/libcuda.so.1: $(OBJECTS)
	$(LINK) $^

$(OUT)/libcublas.so.%: blas.cpp $(OUT)/libcuda.so.1
	$(LINK) -DMAJOR=$* $^

$(OUT)/libcublasLt.so.%: blas_lt.cpp $(OUT)/libcuda.so.1
	$(LINK) -DMAJOR=$* $^

$(OUT)/libnvrtc.so.%: nvrtc.cpp $(OUT)/libcuda.so.1
	$(LINK) -DREAL='"$(PREFIX_$*)/lib/libnvrtc.so.$*"' -DCACHE='"$(OUT)/cubins-$*"' $^
	rm -rf $(OUT)/cubins-$* && mkdir $(OUT)/cubins-$*
	ln -sf $(PREFIX_$*)/lib/libnvrtc-builtins.so.$** $(OUT)

$(OUT)/libcudnn.so.9: dnn.cpp $(OUT)/libcuda.so.1
	$(LINK) $^

$(OUT)/libnccl.so.2: nccl.cpp $(OUT)/libcuda.so.1
	$(LINK) $^

$(OUT)/kernels.inc: $(KERNELS) | $(OUT)
	{ cat $^; sed -n 's/^\(BF16_\)\?KERNEL\(([a-z0-9_]*)\).*/\1ENROL\2/p' $^; } > $@

$(OUT)/kernels%.o: kernels.cpp threads.h instructions.h $(OUT)/kernels.inc
	$(CXX) $(CXXFLAGS) -DBF16=$* -c -o $@ $<

$(OUT)/%.o: %.cpp $(HEADERS) | $(OUT)
	$(CXX) $(CXXFLAGS) -c -o $@ $<

$(OUT):
	mkdir -p $@
