// The kernels' own source, with what CUDA has built in. `kernels.inc` is that source and a list of its kernels.
#include "threads.h"

#define __global__
#define __device__
#define __shared__ static
#define __expf expf
#define __launch_bounds__(threads)

namespace {

unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
[[maybe_unused]] float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
void __syncthreads() { meet_block(); }
template <class T> void atomicAdd(T *sum, T term) { *sum += term; }

// Two sets of mailboxes take turns, so that a lane that is ahead overwrites nothing unread.
template <class T> T __shfl_xor_sync(unsigned lanes, T value, int distance) {
    static T mailboxes[2][1024];
    static bool turns[1024];
    REQUIRE(lanes == ~0u);
    T *posted = mailboxes[turns[threadIdx.x] ^= 1];
    posted[threadIdx.x] = value;
    meet_warp();
    return posted[threadIdx.x ^ distance];
}

} // namespace

#if BF16
namespace bf16 {
#define ENROL(name) const bool name##_is_enrolled = enrol(#name "_bf16", name##_bf16);
#define BF16_ENROL ENROL
#else
namespace f32 {
#define ENROL(name) const bool name##_is_enrolled = enrol(#name "_f32", name##_f32);
#define BF16_ENROL(name)
#endif
#include "instructions.h"
#include "kernels.inc"
}
