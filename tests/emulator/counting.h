// The counting driver. With EMULATOR_COUNT set to a kernel's name, no work is done and no device
// memory is held, so a model of any size runs at the speed of the host alone. Each launch of that
// kernel ends an interval, and at exit a line of JSON on stderr gives the median of each count.
#pragma once

#include <cstddef>

enum Counter { LAUNCHES, PRODUCTS, CONVOLUTIONS, SEARCHES, COLLECTIVES, ALLOCATIONS, UPLOADED_BYTES, DOWNLOADED_BYTES, WAITS, COUNTERS };

bool is_counting();
// Each of these needs the emulator's lock.
void count(Counter counter, size_t amount = 1);
void count_launch(const char *kernel);
