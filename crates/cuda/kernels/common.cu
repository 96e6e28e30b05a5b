// What all kernels share. They include no header.
// Activations are stored as `real`; all arithmetic is in float.

typedef unsigned char u8;
typedef unsigned long long size;

// Each array of a kernel states its length in the kernel's other parameters, and a launch is
// refused if it is shorter. A length has products, quotients and sums, and no brackets.
#define HOLDS(len)
// The same, for an array that may be null.
#define MAY_HOLD(len)
// For an array that is read at places which another array gives. The op has checked those.
#define INDEXED

const int BLOCK_THREADS = 256;

#if BF16
#define KERNEL(name) extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) name##_bf16
// For one that exists only in bf16.
#define BF16_KERNEL KERNEL
struct real {
    unsigned short bits;
    __device__ operator float() const { return __uint_as_float((u32)bits << 16); }
    __device__ void operator=(float value) { bits = bf16_pair(value, 0); }
};
// Its error is far below bf16's rounding.
HELPER float exponential(float x) { return __expf(x); }
#else
#define KERNEL(name) extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) name##_f32
typedef float real;
HELPER float exponential(float x) { return expf(x); }
#endif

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

#define UNROLLED(index, count) _Pragma("unroll") for (int index = 0; index < (count); index++)
#define PACKED(index) UNROLLED(index, 8)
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

HELPER void store_aligned(float *target, Pack pack) {
    UNROLLED(half, 2) {
        float *four = &pack[4 * half];
        store_words(target + 4 * half, __float_as_uint(four[0]), __float_as_uint(four[1]),
                    __float_as_uint(four[2]), __float_as_uint(four[3]));
    }
}

#if BF16
HELPER void store_aligned(real *target, Pack pack) {
    store_words(target, bf16_pair(pack[0], pack[1]), bf16_pair(pack[2], pack[3]),
                bf16_pair(pack[4], pack[5]), bf16_pair(pack[6], pack[7]));
}
#endif

template <class T> HELPER void store(T *row, size column, size width, Pack pack) {
    if (column + 8 <= width && (size)(row + column) % 16 == 0) {
        store_aligned(row + column, pack);
    } else {
        PACKED(j) if (column + j < width) row[column + j] = pack[j];
    }
}

// For `Threads::Stripes`: a thread keeps to eight columns, and so can sum them over its rows.
// The columns are cut into bands of at most 32 packs. A block takes several rows of one band at a time.
struct Stripes {
    u32 bands;
    // The threads of a block that lie side by side in a row, and the rows that they take at a time.
    u32 across, down;

    __device__ Stripes(size width) {
        bands = (packs(width) + 31) / 32;
        across = ((u32)packs(width) + bands - 1) / bands;
        down = BLOCK_THREADS / across;
    }
    __device__ size band_start() const { return (size)8 * (blockIdx.x % bands) * across; }
    __device__ size column() const { return band_start() + 8 * (threadIdx.x % across); }
    __device__ size row_step() const { return gridDim.x / bands * down; }
    // A thread that is left over starts past the last row.
    __device__ size first_row(size rows, size width) const {
        bool has_place = threadIdx.x / across < down && column() < width;
        return has_place ? blockIdx.x / bands * down + threadIdx.x / across : rows;
    }
};

HELPER size stripe_column(size width) { return Stripes(width).column(); }
#define STRIPE(row, rows, width)                                                                   \
    for (size step = Stripes(width).row_step(), row = Stripes(width).first_row(rows, width);       \
         row < (rows); row += step)

// Adds the sums of a block's stripes to a row. Every thread of the block must call it.
// They are summed in shared memory first, as atomics on one address are served one at a time.
template <class T> HELPER void add_column_sums(T *row, size width, Pack sums) {
    __shared__ float partial[8][BLOCK_THREADS + 4];
    Stripes stripes(width);
    PACKED(j) partial[j][threadIdx.x] = sums[j];
    __syncthreads();
    size column = stripes.band_start() + threadIdx.x;
    if (threadIdx.x < 8 * stripes.across && column < width) {
        float sum = 0;
        for (u32 line = 0; line < stripes.down; line++) {
            sum += partial[threadIdx.x % 8][line * stripes.across + threadIdx.x / 8];
        }
        atomicAdd(row + column, (T)sum);
    }
    __syncthreads();
}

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
        PACKED(j) if (column + j < width) total += exponential(scale * x[j] - largest);
    }
    return largest + logf(warp_sum(total));
}

// Unlike fmaxf, this lets a NaN through to the loss.
HELPER float rectify(float x) { return x < 0 ? 0 : x; }
HELPER float sigmoid(float x) { return 1 / (1 + exponential(-x)); }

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
