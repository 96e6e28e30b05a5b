#include "threads.h"

namespace {

constexpr unsigned MAX_THREADS = 1024, STACK_BYTES = 32 << 10;

struct Barrier {
    unsigned arrived = 0, round = 0;
};

struct Fibre {
    jmp_buf place;
    bool is_made = false, is_done = false;
};

Fibre fibres[MAX_THREADS];
Barrier warps[MAX_THREADS / 32], block;
jmp_buf scheduler;
const std::function<void()> *body;
bool has_advanced;

void yield() {
    if (!_setjmp(fibres[threadIdx.x].place)) _longjmp(scheduler, 1);
}

void serve() {
    for (;; yield()) {
        (*body)();
        has_advanced = fibres[threadIdx.x].is_done = true;
    }
}

// `swapcontext` would make a system call at every switch.
[[gnu::noinline]] void resume(Fibre &fibre) {
    if (_setjmp(scheduler)) return;
    if (fibre.is_made) _longjmp(fibre.place, 1);
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {malloc(STACK_BYTES), 0, STACK_BYTES};
    makecontext(&context, serve, 0);
    fibre.is_made = true;
    setcontext(&context);
}

void meet(Barrier &barrier, unsigned threads) {
    has_advanced = true;
    unsigned round = barrier.round;
    if (++barrier.arrived == threads) barrier = {0, round + 1};
    while (barrier.round == round) yield();
}

} // namespace

void meet_warp() { meet(warps[threadIdx.x / 32], 32); }
void meet_block() { meet(block, blockDim.x); }

std::map<std::string, Kernel> &kernels() {
    static std::map<std::string, Kernel> all;
    return all;
}

// Every other launch runs backwards, so that a kernel that relies on an order goes wrong.
void run_grid(unsigned blocks, unsigned repeats, unsigned threads, const std::function<void()> &thread) {
    static bool is_reversed;
    is_reversed = !is_reversed;
    REQUIRE(blocks > 0 && threads <= MAX_THREADS && threads % 32 == 0);
    body = &thread, gridDim.x = blocks, blockDim.x = threads;
    for (unsigned turn = 0; turn < blocks * repeats; turn++) {
        unsigned place = is_reversed ? blocks * repeats - 1 - turn : turn;
        blockIdx = {place % blocks, place / blocks};
        for (unsigned i = 0; i < threads; i++) fibres[i].is_done = false;
        for (unsigned left = threads; left;) {
            has_advanced = false;
            for (unsigned i = 0; i < threads; i++) {
                Fibre &fibre = fibres[threadIdx.x = is_reversed ? threads - 1 - i : i];
                if (fibre.is_done) continue;
                resume(fibre);
                left -= fibre.is_done;
            }
            REQUIRE(has_advanced || !"all threads come to a barrier");
        }
    }
}
