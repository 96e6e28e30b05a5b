// Products on tensor cores, in tiles of 16 rows that a warp holds in its registers.
//
// The layouts are those of "Matrix Fragments for mma.m16n8k16 with floating point type" in NVIDIA's
// PTX ISA. Lane 4g + t holds, two elements to a word:
//   of the 16 x 16 left factor    rows g, g + 8, g, g + 8 at columns 2t, 2t, 2t + 8, 2t + 8;
//   of the 16 x 8 right factor    column g at rows 2t and 2t + 8;
//   of the 16 x 8 sums            rows g and g + 8 at column 2t, as four floats.

#if BF16

HELPER u32 lane_group() { return lane() / 4; }
HELPER u32 lane_in_group() { return lane() % 4; }

// Where a lane's float number `element` lies in 16 x 8 sums.
HELPER u32 sum_row(int element) { return lane_group() + 8 * (element / 2); }
HELPER u32 sum_column(int element) { return 2 * lane_in_group() + element % 2; }

// Over the four lanes that hold one row.
HELPER float row_sum(float value) {
    value += __shfl_xor_sync(~0u, value, 1);
    return value + __shfl_xor_sync(~0u, value, 2);
}

HELPER float row_max(float value) {
    value = fmaxf(value, __shfl_xor_sync(~0u, value, 1));
    return fmaxf(value, __shfl_xor_sync(~0u, value, 2));
}

// Some rows of a matrix in global memory. Rows from `count` on read as zeros.
struct Rows {
    const real *first;
    size stride;
    int count;
    __device__ Rows from(int row) const { return {first + row * stride, stride, count - row}; }
};

// 16 rows of this width, as a left factor.
template <int WIDTH> struct LeftFactor {
    u32 words[WIDTH / 16][4];

    __device__ LeftFactor(Rows rows) {
        UNROLLED(step, WIDTH / 16) UNROLLED(word, 4) {
            int row = lane_group() + 8 * (word % 2);
            int column = 16 * step + 8 * (word / 2) + 2 * lane_in_group();
            words[step][word] = row < rows.count ? *(const u32 *)(rows.first + row * rows.stride + column) : 0;
        }
    }
};

// 16 rows of sums of this width.
template <int WIDTH> struct Sums {
    float at[WIDTH / 8][4] = {};

    // Writes the rows that exist, in bf16.
    __device__ void store(real *first, size stride, int count) {
        UNROLLED(tile, WIDTH / 8) UNROLLED(half, 2) {
            int row = sum_row(2 * half);
            u32 word = bf16_pair(at[tile][2 * half], at[tile][2 * half + 1]);
            if (row < count) *(u32 *)(first + row * stride + 8 * tile + sum_column(0)) = word;
        }
    }
};

// Rows in shared memory. The eight spare columns put neighbouring rows on different banks.
template <int ROWS, int WIDTH> struct alignas(16) Tile {
    real at[ROWS][WIDTH + 8];

    // The whole block starts to fill it. There must be at least one row.
    __device__ void start_filling(Rows rows) {
        UNROLLED(turn, ROWS * WIDTH / 8 / BLOCK_THREADS) {
            int pack = turn * BLOCK_THREADS + threadIdx.x;
            int row = pack / (WIDTH / 8), column = 8 * (pack % (WIDTH / 8));
            bool exists = row < rows.count;
            start_copy(&at[row][column], rows.first + (exists ? row : 0) * rows.stride + column, exists);
        }
    }

    // The dot product of each row of `left` with each of 16 rows of this tile.
    __device__ Sums<16> dots_with(const LeftFactor<WIDTH> &left, int first_row) const {
        Sums<16> dots;
        int row = first_row + lane() % 8 + 8 * (lane() / 16);
        UNROLLED(step, WIDTH / 16) {
            u32 right[4];
            load_matrices(right, &at[row][16 * step + 8 * (lane() / 8 % 2)]);
            mma(dots.at[0], left.words[step], right[0], right[1]);
            mma(dots.at[1], left.words[step], right[2], right[3]);
        }
        return dots;
    }

    // Adds the product of a 16 x 16 matrix with 16 rows of this tile.
    __device__ void add_weighted(Sums<WIDTH> &sums, const Sums<16> &weights, int first_row) const {
        // A lane holds the same elements of two tiles of sums as it does of one left factor.
        u32 left[4];
        UNROLLED(word, 4) {
            const float *two = &weights.at[word / 2][2 * (word % 2)];
            left[word] = bf16_pair(two[0], two[1]);
        }
        UNROLLED(step, WIDTH / 16) {
            u32 right[4];
            load_matrices_transposed(right, &at[first_row + lane() % 16][16 * step + 8 * (lane() / 16)]);
            mma(sums.at[2 * step], left, right[0], right[1]);
            mma(sums.at[2 * step + 1], left, right[2], right[3]);
        }
    }
};

#endif
