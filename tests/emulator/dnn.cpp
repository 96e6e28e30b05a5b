// Stands in for cuDNN's 3D convolutions, on volumes and filters with their channels last.
#include <cudnn.h>

#include <array>

#include "streams.h"

struct cudnnContext {
    CUstream stream = nullptr;
};

struct cudnnTensorStruct {
    cudnnDataType_t type;
    // Samples or outputs, channels, depth, height, width.
    std::array<int, 5> sizes;
    size_t len() const { return (size_t)sizes[0] * sizes[1] * sizes[2] * sizes[3] * sizes[4]; }
};

struct cudnnFilterStruct : cudnnTensorStruct {};

struct cudnnConvolutionStruct {
    std::array<int, 3> padding, strides;
    cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

namespace {

constexpr auto OK = CUDNN_STATUS_SUCCESS;
constexpr size_t WORKSPACE = 1000;
enum { X, FILTER, Y };

// The algorithms, in the order in which a search ranks them.
enum { FAILS_IN_SEARCH, FAILS_LATER, ON_TENSOR_CORES, PLAIN, ALGORITHMS };

// With EMULATOR_CUDNN_REFUSES, no algorithm works for a convolution with that stride.
template <class Trial>
cudnnStatus_t find(cudnnConvolutionStruct *how, int room, int *found, Trial *trials, void *workspace, size_t bytes) {
    LOCKED;
    count(SEARCHES);
    if (setting("REPORT", 0)) fprintf(stderr, "emulator: a search for a convolution's algorithm\n");
    REQUIRE(room >= ALGORITHMS && bytes >= WORKSPACE);
    require_allocated(workspace, bytes);
    if (how->strides[0] == setting("CUDNN_REFUSES", 0)) return CUDNN_STATUS_NOT_SUPPORTED;
    for (int i = 0; i < ALGORITHMS; i++) {
        trials[i] = {};
        trials[i].algo = (decltype(trials->algo))i;
        trials[i].status = i == FAILS_IN_SEARCH ? CUDNN_STATUS_NOT_SUPPORTED : OK;
        trials[i].memory = WORKSPACE;
        trials[i].mathType = i == ON_TENSOR_CORES ? CUDNN_TENSOR_OP_MATH : CUDNN_DEFAULT_MATH;
    }
    return *found = ALGORITHMS, OK;
}

cudnnStatus_t convolve(cudnnHandle_t handle, cudnnConvolutionStruct how, int sought, std::array<cudnnTensorStruct, 3> shapes,
                       std::array<const void *, 3> arrays, int algorithm, void *workspace, size_t bytes,
                       const void *alpha, const void *beta) {
    LOCKED;
    if (algorithm == FAILS_LATER) return CUDNN_STATUS_EXECUTION_FAILED;
    count(CONVOLUTIONS);
    REQUIRE(algorithm != FAILS_IN_SEARCH && (algorithm == ON_TENSOR_CORES) == (how.math == CUDNN_TENSOR_OP_MATH));
    auto [x, filter, y] = std::array{shapes[X].sizes, shapes[FILTER].sizes, shapes[Y].sizes};
    bool is_bf16 = shapes[X].type == CUDNN_DATA_BFLOAT16, is_tf32 = !is_bf16 && how.math != CUDNN_FMA_MATH;
    REQUIRE(*(const float *)alpha == 1 && *(const float *)beta == 0 && bytes >= WORKSPACE);
    REQUIRE(x[0] == y[0] && x[1] == filter[1] && y[1] == filter[0]);
    REQUIRE(how.math == CUDNN_FMA_MATH || (x[1] % 8 == 0 && y[1] % 8 == 0));
    for (int i = 0; i < 3; i++) {
        REQUIRE(shapes[i].type == shapes[X].type);
        REQUIRE(y[2 + i] == 1 + (x[2 + i] + 2 * how.padding[i] - filter[2 + i]) / how.strides[i]);
        require_allocated(arrays[i], shapes[i].len() * (is_bf16 ? 2 : 4));
    }
    require_allocated(workspace, bytes);
    queue(handle->stream, [=, x = x, filter = filter, y = y] {
        std::vector<float> values[3];
        for (int i = 0; i < 3; i++)
            values[i] = i == sought ? std::vector<float>(shapes[i].len()) : widened(arrays[i], shapes[i].len(), is_bf16, is_tf32);
        int taps = filter[2] * filter[3] * filter[4], inputs = x[1], outputs = y[1];
        // Wide sums, since a filter's gradient has a term for every voxel.
        std::vector<double> sums(shapes[sought].len());
        for (size_t voxel = 0; voxel < shapes[Y].len() / outputs; voxel++) {
            for (int tap = 0; tap < taps; tap++) {
                size_t source = 0, step = 1, rest = voxel;
                bool is_inside = true;
                for (int axis = 2, offsets = tap; axis >= 0; axis--) {
                    int at = rest % y[2 + axis] * how.strides[axis] + offsets % filter[2 + axis] - how.padding[axis];
                    is_inside &= at >= 0 && at < x[2 + axis];
                    source += at * step, step *= x[2 + axis], rest /= y[2 + axis], offsets /= filter[2 + axis];
                }
                for (int output = 0; is_inside && output < outputs; output++) {
                    size_t at[3] = {(source + rest * step) * inputs, ((size_t)output * taps + tap) * inputs, voxel * outputs + output};
                    const float *in = &values[X][at[X]], *weights = &values[FILTER][at[FILTER]];
                    float sum = 0, gradient = values[Y][at[Y]];
                    if (sought == Y) {
#pragma omp simd reduction(+ : sum)
                        for (int c = 0; c < inputs; c++) sum += in[c] * weights[c];
                        sums[at[Y]] += sum;
                    } else {
                        for (int c = 0; c < inputs; c++) sums[at[sought] + c] += gradient * (sought == X ? weights : in)[c];
                    }
                }
            }
        }
        for (size_t i = 0; i < sums.size(); i++) put((void *)arrays[sought], i, sums[i], is_bf16);
    });
    return OK;
}

} // namespace

using Tensor = cudnnTensorDescriptor_t;
using Filter = cudnnFilterDescriptor_t;
using How = cudnnConvolutionDescriptor_t;

size_t cudnnGetVersion() { return setting("CUDNN", 91000); }
size_t cudnnGetCudartVersion() { return setting("CUDNN_CUDA", 12090); }
const char *cudnnGetErrorString(cudnnStatus_t) { return "CUDNN_STATUS_NOT_SUPPORTED"; }
void cudnnGetLastErrorString(char *message, size_t room) { snprintf(message, room, "emulated reason"); }
cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) { return *handle = new cudnnContext, OK; }
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) { return handle->stream = stream, OK; }
cudnnStatus_t cudnnCreateTensorDescriptor(Tensor *tensor) { return *tensor = new cudnnTensorStruct, OK; }
cudnnStatus_t cudnnCreateFilterDescriptor(Filter *filter) { return *filter = new cudnnFilterStruct, OK; }
cudnnStatus_t cudnnCreateConvolutionDescriptor(How *how) { return *how = new cudnnConvolutionStruct, OK; }
cudnnStatus_t cudnnSetConvolutionMathType(How how, cudnnMathType_t math) { return how->math = math, OK; }

cudnnStatus_t cudnnSetTensorNdDescriptor(Tensor tensor, cudnnDataType_t type, int axes, const int sizes[], const int strides[]) {
    REQUIRE(axes == 5);
    for (int packed = 1; int axis : {1, 4, 3, 2, 0}) REQUIRE(strides[axis] == packed), packed *= sizes[axis];
    return *tensor = {type, {sizes[0], sizes[1], sizes[2], sizes[3], sizes[4]}}, OK;
}

cudnnStatus_t cudnnSetFilterNdDescriptor(Filter filter, cudnnDataType_t type, cudnnTensorFormat_t format, int axes, const int sizes[]) {
    REQUIRE(axes == 5 && format == CUDNN_TENSOR_NHWC);
    return *filter = {{type, {sizes[0], sizes[1], sizes[2], sizes[3], sizes[4]}}}, OK;
}

cudnnStatus_t cudnnSetConvolutionNdDescriptor(How how, int axes, const int padding[], const int strides[], const int dilations[],
                                              cudnnConvolutionMode_t mode, cudnnDataType_t arithmetic) {
    REQUIRE(axes == 3 && mode == CUDNN_CROSS_CORRELATION && arithmetic == CUDNN_DATA_FLOAT);
    for (int i = 0; i < 3; i++) REQUIRE(dilations[i] == 1), how->padding[i] = padding[i], how->strides[i] = strides[i];
    return OK;
}

cudnnStatus_t cudnnFindConvolutionForwardAlgorithmEx(cudnnHandle_t, Tensor, const void *, Filter, const void *, How how, Tensor,
                                                     void *, int room, int *found, cudnnConvolutionFwdAlgoPerf_t *trials,
                                                     void *workspace, size_t bytes) {
    return find(how, room, found, trials, workspace, bytes);
}

cudnnStatus_t cudnnFindConvolutionBackwardDataAlgorithmEx(cudnnHandle_t, Filter, const void *, Tensor, const void *, How how,
                                                          Tensor, void *, int room, int *found,
                                                          cudnnConvolutionBwdDataAlgoPerf_t *trials, void *workspace, size_t bytes) {
    return find(how, room, found, trials, workspace, bytes);
}

cudnnStatus_t cudnnFindConvolutionBackwardFilterAlgorithmEx(cudnnHandle_t, Tensor, const void *, Tensor, const void *, How how,
                                                            Filter, void *, int room, int *found,
                                                            cudnnConvolutionBwdFilterAlgoPerf_t *trials, void *workspace, size_t bytes) {
    return find(how, room, found, trials, workspace, bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void *alpha, Tensor of_x, const void *x, Filter of_filter,
                                      const void *filter, How how, cudnnConvolutionFwdAlgo_t algorithm, void *workspace,
                                      size_t bytes, const void *beta, Tensor of_y, void *y) {
    return convolve(handle, *how, Y, {*of_x, *of_filter, *of_y}, {x, filter, y}, algorithm, workspace, bytes, alpha, beta);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void *alpha, Filter of_filter, const void *filter,
                                           Tensor of_y, const void *y, How how, cudnnConvolutionBwdDataAlgo_t algorithm,
                                           void *workspace, size_t bytes, const void *beta, Tensor of_x, void *x) {
    return convolve(handle, *how, X, {*of_x, *of_filter, *of_y}, {x, filter, y}, algorithm, workspace, bytes, alpha, beta);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void *alpha, Tensor of_x, const void *x, Tensor of_y,
                                             const void *y, How how, cudnnConvolutionBwdFilterAlgo_t algorithm, void *workspace,
                                             size_t bytes, const void *beta, Filter of_filter, void *filter) {
    return convolve(handle, *how, FILTER, {*of_x, *of_filter, *of_y}, {x, filter, y}, algorithm, workspace, bytes, alpha, beta);
}
