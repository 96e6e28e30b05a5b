// The driver's memory. Fresh memory and the margins around it hold NaNs, and a write to a margin aborts.
#include <algorithm>

#include "streams.h"

struct CUmemPoolHandle_st {
    size_t in_use = 0, peak = 0;
};

namespace {

constexpr size_t MARGIN = 256;

struct Block {
    size_t bytes;
    CUmemoryPool pool;
};

// Left for the process to take with it, as threads may outlive `exit`.
auto &allocations = *new std::map<const char *, Block>;
auto &pinned = *new std::map<const char *, Block>;
size_t in_use;

bool lies_in(const std::map<const char *, Block> &blocks, const void *start, size_t bytes) {
    auto after = blocks.upper_bound((const char *)start);
    return after != blocks.begin() && (--after, (const char *)start + bytes <= after->first + after->second.bytes);
}

char *reserve(size_t bytes) {
    size_t whole = 2 * MARGIN + (bytes + MARGIN - 1) / MARGIN * MARGIN;
    // The counting driver gives out addresses with nothing behind them.
    static size_t next_unbacked = MARGIN;
    if (is_counting()) return (char *)(next_unbacked += whole) - whole;
    return (char *)memset(aligned_alloc(MARGIN, whole), 0xff, whole) + MARGIN;
}

} // namespace

void require_allocated(const void *start, size_t bytes) { REQUIRE(is_counting() || lies_in(allocations, start, bytes)); }

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties) {
    REQUIRE(properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED && properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE);
    return answer(pool, new CUmemPoolHandle_st);
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
    LOCKED;
    if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH) {
        REQUIRE(*(cuuint64_t *)value == 0);
        pool->peak = 0;
    }
    return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute, void *value) { return answer((cuuint64_t *)value, pool->peak); }
CUresult cuMemPoolTrimTo(CUmemoryPool, size_t) { return CUDA_SUCCESS; }
CUresult cuMemGetInfo(size_t *free, size_t *total) { return *total = setting("BYTES", 16e9), answer(free, *total - in_use); }

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t bytes, CUmemoryPool pool, CUstream stream) {
    LOCKED;
    REQUIRE(bytes > 0);
    count(ALLOCATIONS);
    char *start = reserve(bytes);
    allocations[start] = {bytes, pool};
    in_use += bytes;
    pool->peak = std::max(pool->peak, pool->in_use += bytes);
    *address = (CUdeviceptr)start;
    return queue(stream, [] {});
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    LOCKED;
    char *start = (char *)address;
    Block block = allocations.at(start);
    allocations.erase(start);
    in_use -= block.bytes;
    block.pool->in_use -= block.bytes;
    return queue(stream, [=] {
        for (size_t i = 0; i < MARGIN; i++) REQUIRE(*(start - 1 - i) == '\xff' && start[block.bytes + i] == '\xff');
        free(start - MARGIN);
    });
}

CUresult cuMemHostAlloc(void **memory, size_t bytes, unsigned) {
    LOCKED;
    pinned[(char *)(*memory = malloc(bytes))] = {bytes, nullptr};
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t bytes, CUstream stream) {
    LOCKED;
    require_allocated((void *)target, bytes);
    return queue(stream, [=] { memset((void *)target, value, bytes); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream) {
    LOCKED;
    require_allocated((void *)target, bytes), require_allocated((void *)source, bytes);
    return queue(stream, [=] { memcpy((void *)target, (void *)source, bytes); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void *source, size_t bytes, CUstream stream) {
    LOCKED;
    require_allocated((void *)target, bytes), REQUIRE(lies_in(pinned, source, bytes));
    count(UPLOADED_BYTES, bytes);
    return queue(stream, [=] { memcpy((void *)target, source, bytes); });
}

CUresult cuMemcpyDtoHAsync(void *target, CUdeviceptr source, size_t bytes, CUstream stream) {
    LOCKED;
    require_allocated((void *)source, bytes), REQUIRE(lies_in(pinned, target, bytes));
    count(DOWNLOADED_BYTES, bytes);
    if (is_counting()) memset(target, 0, bytes);
    return queue(stream, [=] { memcpy(target, (void *)source, bytes); });
}
