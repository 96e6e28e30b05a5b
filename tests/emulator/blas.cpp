// Stands in for cuBLAS, whose matrices lie column by column.
#include <cublas_v2.h>

#include "streams.h"

struct cublasContext {
    CUstream stream = nullptr;
    cublasMath_t math = CUBLAS_DEFAULT_MATH;
};

cublasStatus_t cublasGetProperty(libraryPropertyType property, int *value) {
    *value = property == MAJOR_VERSION ? MAJOR : property == MINOR_VERSION;
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusName(cublasStatus_t) { return "CUBLAS_STATUS_NOT_SUPPORTED"; }
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t math) { return handle->math = math, CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasCreate(cublasHandle_t *handle) { return *handle = new cublasContext, CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) { return handle->stream = stream, CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m,
                                          int n, int k, const void *alpha, const void *a, cudaDataType type_a, int lda,
                                          long long stride_a, const void *b, cudaDataType type_b, int ldb,
                                          long long stride_b, const void *beta, void *c, cudaDataType type_c, int ldc,
                                          long long stride_c, int batches, cublasComputeType_t arithmetic,
                                          cublasGemmAlgo_t) {
    LOCKED;
    count(PRODUCTS);
    if (batches > 65535) return CUBLAS_STATUS_NOT_SUPPORTED;
    REQUIRE(handle->math == CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    bool turns_a = op_a == CUBLAS_OP_T, turns_b = op_b == CUBLAS_OP_T;
    bool takes_bf16 = type_a == CUDA_R_16BF, gives_bf16 = type_c == CUDA_R_16BF;
    bool is_tf32 = arithmetic == CUBLAS_COMPUTE_32F_FAST_TF32;
    REQUIRE(lda >= (turns_a ? k : m) && ldb >= (turns_b ? n : k) && ldc >= m);
    REQUIRE(type_a == type_b && (takes_bf16 ? arithmetic == CUBLAS_COMPUTE_32F : !gives_bf16));
    size_t len_a = (batches - 1) * stride_a + (size_t)lda * (turns_a ? m : k);
    size_t len_b = (batches - 1) * stride_b + (size_t)ldb * (turns_b ? k : n);
    size_t len_c = (batches - 1) * stride_c + (size_t)ldc * n;
    require_allocated(a, len_a * (takes_bf16 ? 2 : 4)), require_allocated(b, len_b * (takes_bf16 ? 2 : 4));
    require_allocated(c, len_c * (gives_bf16 ? 2 : 4));
    queue(handle->stream, [=, times = *(const float *)alpha, kept = *(const float *)beta] {
        auto left = widened(a, len_a, takes_bf16, is_tf32), right = widened(b, len_b, takes_bf16, is_tf32);
        auto old = widened(c, kept ? len_c : 0, gives_bf16, false);
        std::vector<float> columns((size_t)m * k), sums(m);
        for (size_t batch = 0; batch < (size_t)batches; batch++) {
            for (size_t l = 0; l < (size_t)k; l++)
                for (size_t i = 0; i < (size_t)m; i++)
                    columns[l * m + i] = left[batch * stride_a + (turns_a ? i * lda + l : l * lda + i)];
            for (size_t j = 0; j < (size_t)n; j++) {
                sums.assign(m, 0);
                for (size_t l = 0; l < (size_t)k; l++) {
                    float factor = right[batch * stride_b + (turns_b ? l * ldb + j : j * ldb + l)];
                    for (int i = 0; i < m; i++) sums[i] += factor * columns[l * m + i];
                }
                for (size_t i = 0, at = batch * stride_c + j * ldc; i < (size_t)m; i++, at++)
                    put(c, at, times * sums[i] + (kept ? kept * old[at] : 0), gives_bf16);
            }
        }
    });
    return CUBLAS_STATUS_SUCCESS;
}
