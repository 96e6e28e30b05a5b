// Stands in for libcuda. Fresh memory and the margins around it hold NaNs, and a write to a margin aborts.
#include <algorithm>
#include <set>

#include "streams.h"

struct CUevent_st {
    CUstream stream = nullptr;
    size_t place = 0;
};

namespace {

constexpr size_t MARGIN = 256;

// Left for the process to take with it, as threads may outlive `exit`.
auto &allocations = *new std::map<const char *, size_t>;
auto &pinned = *new std::map<const char *, size_t>;
auto &image = *new std::string;
size_t in_use, peak, launches, drains;
thread_local CUcontext current;

bool lies_in(const std::map<const char *, size_t> &ranges, const void *start, size_t bytes) {
    auto after = ranges.upper_bound((const char *)start);
    return after != ranges.begin() && (--after, (const char *)start + bytes <= after->first + after->second);
}

CUresult queue(CUstream stream, std::function<void()> work) {
    REQUIRE(current && stream);
    stream->queue.push_back(std::move(work));
    return CUDA_SUCCESS;
}

template <class T, class Value> CUresult answer(T *target, Value value) {
    *target = (T)value;
    return CUDA_SUCCESS;
}

// `drains` are the times that the host left the GPU with nothing to do.
[[gnu::destructor]] void report() {
    if (setting("REPORT", 0)) fprintf(stderr, "emulator: %zu launches, %zu drains\n", launches, drains);
}

} // namespace

void require_allocated(const void *start, size_t bytes) { REQUIRE(lies_in(allocations, start, bytes)); }

CUresult cuInit(unsigned) { return setting("GPUS", 4) ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE; }
// NVRTC asks this for the driver's cache.
CUresult cuGetExportTable(const void **table, const CUuuid *) { return *table = nullptr, CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuDriverGetVersion(int *version) { return answer(version, setting("DRIVER", 13000)); }
CUresult cuGetErrorString(CUresult, const char **text) { return answer(text, "emulated error"); }
CUresult cuDeviceGetCount(int *count) { return answer(count, setting("GPUS", 4)); }
CUresult cuDeviceGet(CUdevice *device, int index) { return answer(device, index); }
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice) { return answer(context, &peak); }
CUresult cuCtxSetCurrent(CUcontext context) { return answer(&current, context); }
CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice) { return answer(pool, &peak); }
CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute attribute, void *value) {
    if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH) {
        REQUIRE(*(cuuint64_t *)value == 0);
        peak = 0;
    }
    return CUDA_SUCCESS;
}
CUresult cuMemPoolTrimTo(CUmemoryPool, size_t) { return CUDA_SUCCESS; }
CUresult cuMemPoolGetAttribute(CUmemoryPool, CUmemPool_attribute, void *value) { return answer((cuuint64_t *)value, peak); }
CUresult cuStreamCreate(CUstream *stream, unsigned) { return answer(stream, new CUstream_st); }
CUresult cuEventCreate(CUevent *event, unsigned) { return answer(event, new CUevent_st); }

CUresult cuDeviceGetName(char *name, int room, CUdevice device) {
    snprintf(name, room, "emulated GPU %d", device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
    int capability = setting("CAPABILITY", 90);
    if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return answer(value, capability / 10);
    if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) return answer(value, capability % 10);
    REQUIRE(attribute == CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);
    return answer(value, 1);
}

CUresult cuMemGetInfo(size_t *free, size_t *total) { return *total = setting("BYTES", 16e9), answer(free, *total - in_use); }

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream) {
    REQUIRE(current && bytes > 0);
    size_t whole = 2 * MARGIN + (bytes + MARGIN - 1) / MARGIN * MARGIN;
    char *start = (char *)memset(aligned_alloc(MARGIN, whole), 0xff, whole) + MARGIN;
    allocations[start] = bytes, peak = std::max(peak, in_use += bytes);
    return answer(address, start);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    char *start = (char *)address;
    size_t bytes = allocations.at(start);
    allocations.erase(start), in_use -= bytes;
    return queue(stream, [=] {
        for (size_t i = 0; i < MARGIN; i++) REQUIRE(*(start - 1 - i) == '\xff' && start[bytes + i] == '\xff');
        free(start - MARGIN);
    });
}

CUresult cuMemHostAlloc(void **memory, size_t bytes, unsigned) {
    pinned[(char *)(*memory = malloc(bytes))] = bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t bytes, CUstream stream) {
    require_allocated((void *)target, bytes);
    return queue(stream, [=] { memset((void *)target, value, bytes); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream) {
    require_allocated((void *)target, bytes), require_allocated((void *)source, bytes);
    return queue(stream, [=] { memcpy((void *)target, (void *)source, bytes); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void *source, size_t bytes, CUstream stream) {
    require_allocated((void *)target, bytes), REQUIRE(lies_in(pinned, source, bytes));
    return queue(stream, [=] { memcpy((void *)target, source, bytes); });
}

CUresult cuMemcpyDtoHAsync(void *target, CUdeviceptr source, size_t bytes, CUstream stream) {
    require_allocated((void *)source, bytes), REQUIRE(lies_in(pinned, target, bytes));
    return queue(stream, [=] { memcpy(target, (void *)source, bytes); });
}

CUresult cuEventRecord(CUevent event, CUstream stream) { return *event = {stream, stream->queued()}, CUDA_SUCCESS; }

CUresult cuEventQuery(CUevent event) {
    return !event->stream || event->stream->done >= event->place ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
    event->stream->run_until(event->place);
    drains += event->stream->queue.empty();
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
    return queue(stream, [recorded = *event] { recorded.stream->run_until(recorded.place); });
}

CUresult cuStreamSynchronize(CUstream stream) {
    stream->run_until(stream->queued()), drains++;
    return CUDA_SUCCESS;
}

// The cubin is real NVRTC's. It is not run, but each kernel must be in it.
CUresult cuModuleLoadData(CUmodule *module, const void *cubin) {
    REQUIRE(!memcmp(cubin, "\177ELF", 4));
    size_t section_table = *(const size_t *)((const char *)cubin + 0x28);
    image.assign((const char *)cubin, section_table);
    return answer(module, &image);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule, const char *name) {
    if (!kernels().count(name) || image.find(std::string(".text.") + name) == image.npos) return CUDA_ERROR_NOT_FOUND;
    return answer(function, &kernels()[name]);
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
                        unsigned block_y, unsigned block_z, unsigned shared, CUstream stream, void **arguments,
                        void **extra) {
    static const size_t failing = setting("FAILING_LAUNCH", 0);
    if (++launches == failing) return CUDA_ERROR_LAUNCH_FAILED;
    REQUIRE(grid_y * grid_z * block_y * block_z == 1 && !shared && !extra && threads <= 256);
    return queue(stream, [=, thread = (*(Kernel *)function)(arguments)] { run_grid(blocks, threads, thread); });
}
