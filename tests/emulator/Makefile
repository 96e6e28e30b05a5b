# Builds stand-ins for NVIDIA's libraries, against their real headers, into OUT. NVRTC stays the real one.
#   make -C tests/emulator OUT=DIR CUDA=PREFIX
SOURCE := ../../crates/cuda/kernels
KERNELS := $(SOURCE)/common.cu $(filter-out %/common.cu,$(wildcard $(SOURCE)/*.cu))
OBJECTS := $(addprefix $(OUT)/,$(addsuffix .o,threads driver blas dnn nccl kernels0 kernels1))
# Fortified builds forbid jumps between stacks.
CXXFLAGS := -std=c++20 -O2 -ftree-vectorize -fvect-cost-model=dynamic -fopenmp-simd -march=native -fPIC -fno-strict-aliasing \
	-fno-semantic-interposition -U_FORTIFY_SOURCE -Wall -Werror -Wno-unknown-pragmas -Wno-parentheses -Wno-unused-function -I$(OUT) \
	-isystem $(CUDA)/targets/x86_64-linux/include -isystem $(CUDA)/include

$(OUT)/libcuda.so.1: $(OBJECTS)
	$(CXX) -shared -Wl,-Bsymbolic,-z,nodelete -o $@ $^
	for name in libcublas.so.13 libcudnn.so.9 libnccl.so.2; do ln -sf libcuda.so.1 $(OUT)/$$name; done
	ln -sf $(CUDA)/lib/libnvrtc.so.13 $(CUDA)/lib/libnvrtc-builtins.so.13* $(OUT)

$(OUT)/kernels.inc: $(KERNELS) | $(OUT)
	{ cat $^; sed -n 's/^KERNEL\(([a-z_]*)\).*/ENROL\1/p' $^; } > $@

$(OUT)/kernels%.o: kernels.cpp threads.h $(OUT)/kernels.inc
	$(CXX) $(CXXFLAGS) -DBF16=$* -c -o $@ $<

$(OUT)/%.o: %.cpp threads.h streams.h | $(OUT)
	$(CXX) $(CXXFLAGS) -c -o $@ $<

$(OUT):
	mkdir -p $@
