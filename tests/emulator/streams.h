// Streams put off their work until the host waits for it, so that a missing wait gives wrong numbers.
#pragma once

#include <cuda.h>

#include <atomic>
#include <deque>
#include <mutex>

#include "counting.h"
#include "threads.h"

// Any thread may call the libraries, so each call that touches streams or memory holds this lock.
std::recursive_mutex &emulator_lock();
#define LOCKED std::lock_guard<std::recursive_mutex> guard(emulator_lock())

struct CUstream_st {
    std::deque<std::function<void()>> queue;
    // A watchdog reads this while the thread that holds the lock is stuck in a collective.
    std::atomic<size_t> done = 0;
    size_t started = 0;

    size_t queued() const { return started + queue.size(); }

    void push(std::function<void()> work) {
        if (!is_counting()) queue.push_back(std::move(work));
    }

    void run_until(size_t count) {
        while (started < count) {
            auto work = std::move(queue.front());
            queue.pop_front();
            started++;
            work();
            done++;
        }
    }
};

// The setting of this name in the environment, less `EMULATOR_`.
inline double setting(const std::string &name, double otherwise) {
    const char *text = getenv(("EMULATOR_" + name).c_str());
    return text ? atof(text) : otherwise;
}

// Aborts unless this thread has bound the context.
CUresult queue(CUstream stream, std::function<void()> work);

template <class T, class Value> CUresult answer(T *target, Value value) {
    *target = (T)value;
    return CUDA_SUCCESS;
}

// Aborts unless the bytes lie within one allocation that has not been freed.
void require_allocated(const void *start, size_t bytes);

// Inputs of products and convolutions, as the arithmetic sees them.
inline std::vector<float> widened(const void *values, size_t len, bool is_bf16, bool is_tf32) {
    std::vector<float> wide(len);
    for (size_t i = 0; i < len; i++) {
        unsigned bits = is_bf16 ? ((const unsigned short *)values)[i] << 16 : ((const unsigned *)values)[i];
        float value = __builtin_bit_cast(float, bits);
        wide[i] = is_tf32 && value == value ? __builtin_bit_cast(float, (bits + 0x1000) & ~0x1fff) : value;
    }
    return wide;
}

inline void put(void *values, size_t index, float value, bool is_bf16) {
    unsigned bits = __builtin_bit_cast(unsigned, value);
    if (!is_bf16) ((float *)values)[index] = value;
    else ((unsigned short *)values)[index] = value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
