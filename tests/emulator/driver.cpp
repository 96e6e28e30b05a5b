// Stands in for libcuda: the device, its streams and its kernels. memory.cpp has the rest.
#include "streams.h"

struct CUevent_st {
    std::atomic<CUstream> stream = nullptr;
    std::atomic<size_t> place = 0;
};

struct CUfunc_st {
    // Without the precision.
    std::string name;
    Kernel kernel;
};

namespace {

// Left for the process to take with it, as threads may outlive `exit`.
auto &image = *new std::string;
size_t launches, drains;
thread_local CUcontext current;

// `drains` are the times that the host left the GPU with nothing to do.
[[gnu::destructor]] void report() {
    if (setting("REPORT", 0)) fprintf(stderr, "emulator: %zu launches, %zu drains\n", launches, drains);
}

} // namespace

std::recursive_mutex &emulator_lock() {
    static auto &lock = *new std::recursive_mutex;
    return lock;
}

CUresult queue(CUstream stream, std::function<void()> work) {
    REQUIRE(current && stream);
    stream->push(std::move(work));
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) { return setting("GPUS", 4) ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE; }
// NVRTC asks this for the driver's cache.
CUresult cuGetExportTable(const void **table, const CUuuid *) { return *table = nullptr, CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuDriverGetVersion(int *version) { return answer(version, setting("DRIVER", 13000)); }
CUresult cuGetErrorString(CUresult, const char **text) { return answer(text, "emulated error"); }
CUresult cuDeviceGetCount(int *count) { return answer(count, setting("GPUS", 4)); }
CUresult cuDeviceGet(CUdevice *device, int index) { return answer(device, index); }
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice) { return answer(context, &image); }
CUresult cuCtxSetCurrent(CUcontext context) { return answer(&current, context); }
CUresult cuEventCreate(CUevent *event, unsigned) { return answer(event, new CUevent_st); }

CUresult cuGetErrorName(CUresult error, const char **name) {
    return answer(name, error == CUDA_ERROR_NO_DEVICE ? "CUDA_ERROR_NO_DEVICE" : "CUDA_ERROR_LAUNCH_FAILED");
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority) {
    REQUIRE(flags == CU_STREAM_NON_BLOCKING && priority <= 0);
    return answer(stream, new CUstream_st);
}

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

CUresult cuEventRecord(CUevent event, CUstream stream) {
    LOCKED;
    event->place = stream->queued();
    event->stream = stream;
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
    REQUIRE(current);
    CUstream stream = event->stream;
    return !stream || stream->done >= event->place ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
    LOCKED;
    CUstream stream = event->stream;
    if (!stream) return CUDA_SUCCESS;
    stream->run_until(event->place);
    count(WAITS);
    drains += stream->queue.empty();
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
    LOCKED;
    return queue(stream, [other = event->stream.load(), place = event->place.load()] { other->run_until(place); });
}

CUresult cuStreamSynchronize(CUstream stream) {
    LOCKED;
    stream->run_until(stream->queued());
    count(WAITS);
    drains++;
    return CUDA_SUCCESS;
}

// The cubin is real NVRTC's. It is not run, but each kernel must be in it.
CUresult cuModuleLoadData(CUmodule *module, const void *cubin) {
    REQUIRE(!memcmp(cubin, "\177ELF", 4));
    size_t section_table = *(const size_t *)((const char *)cubin + 0x28);
    image.assign((const char *)cubin, section_table);
    return answer(module, &image);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule, const char *symbol) {
    std::string name = symbol;
    if (!kernels().count(name) || image.find(".text." + name) == image.npos) return CUDA_ERROR_NOT_FOUND;
    return answer(function, new CUfunc_st{name.substr(0, name.rfind('_')), kernels()[name]});
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned repeats, unsigned grid_z, unsigned threads,
                        unsigned block_y, unsigned block_z, unsigned shared, CUstream stream, void **arguments,
                        void **extra) {
    LOCKED;
    static const size_t failing = setting("FAILING_LAUNCH", 0);
    if (++launches == failing) return CUDA_ERROR_LAUNCH_FAILED;
    REQUIRE(grid_z * block_y * block_z == 1 && repeats <= 65535 && !shared && !extra && threads <= 256);
    count_launch(function->name.c_str());
    if (is_counting()) return CUDA_SUCCESS;
    return queue(stream, [=, thread = function->kernel(arguments)] { run_grid(blocks, repeats, threads, thread); });
}
