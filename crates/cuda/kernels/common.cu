// What all kernels share. They include no header, and use nothing that is particular to a GPU generation.
// Activations are stored as `real`; all arithmetic is in float.

typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long long size;

#if BF16
#define KERNEL(name) extern "C" __global__ void __launch_bounds__(256) name##_bf16
struct real {
    unsigned short bits;
    __device__ operator float() const { return __uint_as_float((u32)bits << 16); }
    // To nearest, and to even on a tie.
    __device__ void operator=(float value) {
        u32 wide = __float_as_uint(value);
        bits = value != value ? 0x7fc0 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
    }
};
#else
#define KERNEL(name) extern "C" __global__ void __launch_bounds__(256) name##_f32
typedef float real;
#endif

#define HELPER __device__ __forceinline__

const u32 NO_ROW = 0xffffffff;
const float LOWEST = -3e38f;

HELPER size thread() { return (size)blockIdx.x * blockDim.x + threadIdx.x; }
HELPER size threads() { return (size)gridDim.x * blockDim.x; }
HELPER u32 lane() { return threadIdx.x % 32; }

// For `Threads::Each` and `Threads::Warps`.
#define EACH(item, count) for (size item = thread(); item < (count); item += threads())
#define WARPS(item, count) for (size item = thread() / 32; item < (count); item += threads() / 32)

HELPER float warp_sum(float value) {
    for (int distance = 16; distance; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
    return value;
}

HELPER float warp_max(float value) {
    for (int distance = 16; distance; distance /= 2) {
        value = fmaxf(value, __shfl_xor_sync(~0u, value, distance));
    }
    return value;
}

// Eight neighbours in a row. Moving fewer at once leaves most of the memory's bandwidth unused.
template <class T> struct alignas(16) Eight {
    T at[8];
    __device__ T &operator[](int index) { return at[index]; }
};
typedef Eight<float> Pack;

#define PACKED(index) _Pragma("unroll") for (int index = 0; index < 8; index++)
// A warp's way through a row.
#define ALONG(column, width) for (size column = 8 * lane(); column < (width); column += 256)

HELPER size packs(size width) { return (width + 7) / 8; }

// Zeros stand for what lies beyond the width.
template <class T> HELPER Pack load(const T *row, size column, size width) {
    Pack pack;
    if (column + 8 <= width && (size)(row + column) % 16 == 0) {
        Eight<T> stored = *(const Eight<T> *)(row + column);
        PACKED(j) pack[j] = stored[j];
    } else {
        PACKED(j) pack[j] = column + j < width ? (float)row[column + j] : 0.f;
    }
    return pack;
}

template <class T> HELPER void store(T *row, size column, size width, Pack pack) {
    if (column + 8 <= width && (size)(row + column) % 16 == 0) {
        Eight<T> stored;
        PACKED(j) stored[j] = pack[j];
        *(Eight<T> *)(row + column) = stored;
    } else {
        PACKED(j) if (column + j < width) row[column + j] = pack[j];
    }
}

template <class T> HELPER void add_atomically(T *row, size column, size width, Pack pack) {
    PACKED(j) if (column + j < width && pack[j] != 0) atomicAdd(row + column + j, (T)pack[j]);
}

// For `Threads::Stripes`: a thread keeps to eight columns, and so can sum them over its rows.
HELPER size stripe_column(size width) { return thread() % packs(width) * 8; }
#define STRIPE(row, rows, width)                                                                   \
    for (size step = threads() / packs(width), first = thread() / packs(width),                    \
              row = first < step ? first : (rows);                                                 \
         row < (rows); row += step)

// ln Σ exp(scale · x), by a warp.
HELPER float log_sum_exp(const real *row, size width, float scale) {
    float largest = LOWEST, total = 0;
    ALONG(column, width) {
        Pack x = load(row, column, width);
        PACKED(j) if (column + j < width) largest = fmaxf(largest, scale * x[j]);
    }
    largest = warp_max(largest);
    ALONG(column, width) {
        Pack x = load(row, column, width);
        PACKED(j) if (column + j < width) total += expf(scale * x[j] - largest);
    }
    return largest + logf(warp_sum(total));
}

// Unlike fmaxf, this lets a NaN through to the loss.
HELPER float rectify(float x) { return x < 0 ? 0 : x; }
HELPER float sigmoid(float x) { return 1 / (1 + expf(-x)); }

// Draws the same dropout as the CPU's `Mask`.
struct Mask {
    size key;
    u32 threshold;
    float scale;
    __device__ float operator()(size index) const {
        if (!threshold) return 1;
        u32 x = (u32)index + (u32)key;
        x = (x ^ x >> 16) * 0x85ebca6b ^ (u32)(key >> 32);
        x = (x ^ x >> 13) * 0xc2b2ae35;
        return (x ^ x >> 16) < threshold ? 0 : scale;
    }
    // As `Seed::at`.
    __device__ Mask at(size index) const {
        size z = key + (index + 1) * 0x9e3779b97f4a7c15;
        z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
        z = (z ^ z >> 27) * 0x94d049bb133111eb;
        return {z ^ z >> 31, threshold, scale};
    }
};
