// The machine instructions that the compiler cannot be brought to use from plain C++, in PTX.
// The emulator replaces this file by tests/emulator/instructions.h.

typedef unsigned int u32;

#define HELPER __device__ __forceinline__

// One 128-bit store. An assignment of a struct, or of a uint4, compiles to several narrow ones.
HELPER void store_words(void *target, u32 a, u32 b, u32 c, u32 d) {
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};"
                 :
                 : "l"(__cvta_generic_to_global(target)), "r"(a), "r"(b), "r"(c), "r"(d)
                 : "memory");
}

// The rest need compute capability 8.0, as bf16 itself does.
#if BF16

// Two values in one word, each rounded to the nearest bf16.
HELPER u32 bf16_pair(float low, float high) {
    u32 word;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
}

// A warp adds the product of a 16 x 16 and a 16 x 8 matrix to a 16 x 8 one, on a tensor core.
// fragments.cu says which elements a lane holds.
HELPER void mma(float (&sums)[4], const u32 (&a)[4], u32 b_top, u32 b_bottom) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_top), "r"(b_bottom));
}

// A warp loads four 8 x 8 matrices from shared memory. Lane 8m + r names row r of matrix m.
// Of each matrix, lane 4g + t gets elements 2t and 2t + 1 of row g.
HELPER void load_matrices(u32 (&words)[4], const void *row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"((u32)__cvta_generic_to_shared(row))
                 : "memory");
}

// As `load_matrices`, but lane 4g + t gets elements 2t and 2t + 1 of column g.
HELPER void load_matrices_transposed(u32 (&words)[4], const void *row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"((u32)__cvta_generic_to_shared(row))
                 : "memory");
}

// Starts to copy 16 bytes to shared memory, or to clear them there if the source is not to be read.
HELPER void start_copy(void *target, const void *source, bool is_read) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"((u32)__cvta_generic_to_shared(target)), "l"(__cvta_generic_to_global(source)),
                   "r"(is_read ? 16 : 0)
                 : "memory");
}

// Waits for this thread's copies. Other threads see them after the next barrier.
HELPER void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

#endif
