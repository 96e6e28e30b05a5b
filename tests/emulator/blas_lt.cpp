// Stands in for cuBLASLt, which is asked only for its version.
#include <cublasLt.h>

#include "streams.h"

cublasStatus_t cublasLtGetProperty(libraryPropertyType property, int *value) {
    *value = property == MAJOR_VERSION ? MAJOR : property == MINOR_VERSION ? setting("CUBLASLT_MINOR", 1) : 0;
    return CUBLAS_STATUS_SUCCESS;
}
