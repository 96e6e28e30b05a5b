// CUDA's execution model on one CPU thread: the threads of a block are fibres that meet at barriers.
#pragma once

#include <math.h>
#include <setjmp.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#define REQUIRE(condition) ((condition) ? (void)0 : fail(#condition, __FILE__, __LINE__))

[[noreturn]] inline void fail(const char *what, const char *file, int line) {
    fprintf(stderr, "CUDA emulator, %s:%d: it is required that %s\n", file, line, what);
    abort();
}

struct Index {
    unsigned x, y;
};
inline Index threadIdx, blockIdx, blockDim, gridDim;

// Waits until so many threads have come.
void meet_warp();
void meet_block();
void run_grid(unsigned blocks, unsigned repeats, unsigned threads, const std::function<void()> &thread);

// Copies a launch's arguments, and returns what each thread is to run.
using Kernel = std::function<std::function<void()>(void **)>;
std::map<std::string, Kernel> &kernels();

template <class... Parameters, size_t... I>
std::function<void()> with_arguments(void (*kernel)(Parameters...), void **arguments, std::index_sequence<I...>) {
    return [kernel, copies = std::tuple(*(Parameters *)arguments[I]...)] { std::apply(kernel, copies); };
}

template <class... Parameters> bool enrol(const char *name, void (*kernel)(Parameters...)) {
    kernels()[name] = [kernel](void **arguments) {
        return with_arguments(kernel, arguments, std::index_sequence_for<Parameters...>());
    };
    return true;
}
