#include <time.h>

#include <algorithm>
#include <array>

#include "streams.h"

namespace {

// After the counters come three times, in milliseconds.
constexpr int FIGURES = COUNTERS + 3;
const char *NAMES[FIGURES] = {"launches", "products", "convolutions", "searches", "collectives", "allocations", "uploaded_bytes",
                              "downloaded_bytes", "waits", "training_thread_ms", "process_ms", "wall_ms"};
using Figures = std::array<double, FIGURES>;

Figures totals;
// The totals at the end of each interval. It is left for the process to take with it.
auto &marks = *new std::vector<Figures>;

double milliseconds(clockid_t clock) {
    timespec now;
    clock_gettime(clock, &now);
    return 1e3 * now.tv_sec + 1e-6 * now.tv_nsec;
}

std::string as_json(const Figures &figures) {
    std::string text;
    for (int i = 0; i < FIGURES; i++) text += std::string(i ? ", \"" : "{\"") + NAMES[i] + "\": " + std::to_string(figures[i]);
    return text + "}";
}

// The first intervals, EMULATOR_SKIPPED of them, hold the warm-up and the batches that were loaded ahead.
[[gnu::destructor]] void report() {
    size_t first = setting("SKIPPED", 0);
    if (marks.size() < first + 2) return;
    size_t intervals = marks.size() - 1 - first;
    Figures medians, means;
    for (int i = 0; i < FIGURES; i++) {
        std::vector<double> values;
        for (size_t mark = first + 1; mark < marks.size(); mark++) values.push_back(marks[mark][i] - marks[mark - 1][i]);
        std::sort(values.begin(), values.end());
        medians[i] = values[intervals / 2];
        means[i] = (marks.back()[i] - marks[first][i]) / intervals;
    }
    // In one call, since several ranks share the stream.
    fprintf(stderr, "counted: {\"median\": %s, \"mean\": %s}\n", as_json(medians).c_str(), as_json(means).c_str());
}

} // namespace

bool is_counting() {
    static const bool is_set = getenv("EMULATOR_COUNT");
    return is_set;
}

void count(Counter counter, size_t amount) { totals[counter] += amount; }

void count_launch(const char *kernel) {
    count(LAUNCHES);
    static const char *marker = getenv("EMULATOR_COUNT");
    if (!marker || strcmp(kernel, marker)) return;
    totals[COUNTERS] = milliseconds(CLOCK_THREAD_CPUTIME_ID);
    totals[COUNTERS + 1] = milliseconds(CLOCK_PROCESS_CPUTIME_ID);
    totals[COUNTERS + 2] = milliseconds(CLOCK_MONOTONIC);
    marks.push_back(totals);
}
