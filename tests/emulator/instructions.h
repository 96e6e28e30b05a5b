// Stands in for kernels/instructions.cu. The layouts are those of NVIDIA's PTX ISA, by its formulas.

typedef unsigned int u32;

#define HELPER inline

HELPER void store_words(void *target, u32 a, u32 b, u32 c, u32 d) {
    REQUIRE((size_t)target % 16 == 0);
    u32 words[4] = {a, b, c, d};
    memcpy(target, words, 16);
}

#if BF16

HELPER u32 nearest_bf16(float value) {
    u32 bits = __float_as_uint(value);
    return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

HELPER u32 bf16_pair(float low, float high) { return nearest_bf16(low) | nearest_bf16(high) << 16; }

HELPER float element_of(const u32 *words, int index) { return __uint_as_float(words[index / 2] >> 16 * (index % 2) << 16); }

// mma.m16n8k16. A lane's `group` is its number over 4, and its `place` the remainder.
HELPER void mma(float (&sums)[4], const u32 (&a)[4], u32 b_top, u32 b_bottom) {
    struct Factors {
        float a[16][16], b[16][8];
    };
    static Factors of_warp[2][32];
    static bool turns[1024];
    Factors &factors = of_warp[turns[threadIdx.x] ^= 1][threadIdx.x / 32];
    int group = threadIdx.x % 32 / 4, place = threadIdx.x % 4;
    u32 b[2] = {b_top, b_bottom};
    for (int i = 0; i < 8; i++) {
        int row = i < 2 || (i >= 4 && i < 6) ? group : group + 8;
        factors.a[row][2 * place + (i & 1) + (i >= 4 ? 8 : 0)] = element_of(a, i);
    }
    for (int i = 0; i < 4; i++) factors.b[2 * place + (i & 1) + (i >= 2 ? 8 : 0)][group] = element_of(b, i);
    meet_warp();
    for (int i = 0; i < 4; i++) {
        int row = i < 2 ? group : group + 8, column = 2 * place + (i & 1);
        for (int k = 0; k < 16; k++) sums[i] += factors.a[row][k] * factors.b[k][column];
    }
}

// ldmatrix.m8n8.x4. Lanes 0 to 7 name the rows of the first matrix, and so on.
HELPER void load_four_matrices(u32 (&words)[4], const void *row, bool is_transposed) {
    static unsigned short of_warp[2][32][4][8][8];
    static bool turns[1024];
    auto &matrices = of_warp[turns[threadIdx.x] ^= 1][threadIdx.x / 32];
    int lane = threadIdx.x % 32, group = lane / 4, place = lane % 4;
    REQUIRE((size_t)row % 16 == 0);
    memcpy(matrices[lane / 8][lane % 8], row, 16);
    meet_warp();
    // The fault lets a test see that preflight notices a wrong layout.
    static const bool is_wrong = getenv("EMULATOR_WRONG_LAYOUT");
    for (int m = 0; m < 4; m++) {
        auto at = [&](int along) -> u32 { return is_transposed != is_wrong ? matrices[m][along][group] : matrices[m][group][along]; };
        words[m] = at(2 * place) | at(2 * place + 1) << 16;
    }
}

HELPER void load_matrices(u32 (&words)[4], const void *row) { load_four_matrices(words, row, false); }
HELPER void load_matrices_transposed(u32 (&words)[4], const void *row) { load_four_matrices(words, row, true); }

// cp.async. Until the thread waits for it, the target holds NaNs, so reading it too early shows.
struct Copy {
    void *target;
    const void *source;
};
inline std::vector<Copy> copies_of_thread[1024];

HELPER void start_copy(void *target, const void *source, bool is_read) {
    REQUIRE((size_t)target % 16 == 0 && (size_t)source % 16 == 0);
    memset(target, 0xff, 16);
    copies_of_thread[threadIdx.x].push_back({target, is_read ? source : nullptr});
}

HELPER void finish_copies() {
    for (Copy copy : copies_of_thread[threadIdx.x]) {
        if (copy.source) memcpy(copy.target, copy.source, 16);
        else memset(copy.target, 0, 16);
    }
    copies_of_thread[threadIdx.x].clear();
}

#endif
