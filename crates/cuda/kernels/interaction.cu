// DLRM's tables and the pairs of their rows. A sample's `slots` vectors are the dense one, a row of
// each table, and zeros. Table t begins `starts[t]` floats into `values`.

KERNEL(gather_vectors)(
    real *vectors HOLDS(batch * slots * width), const real *dense HOLDS(batch * width),
    const float *values INDEXED, const size *starts HOLDS(tables),
    const u32 *rows HOLDS(batch * tables), size batch, size tables, size slots, size width) {
    size column = stripe_column(width);
    STRIPE(index, batch * slots, width) {
        size sample = index / slots, slot = index % slots;
        Pack vector = {};
        if (!slot) {
            vector = load(dense + sample * width, column, width);
        } else if (slot <= tables) {
            vector = load(values + starts[slot - 1] + rows[sample * tables + slot - 1] * width, column, width);
        }
        store(vectors + index * width, column, width, vector);
    }
}

KERNEL(scatter_vectors)(
    float *values INDEXED, const real *vectors HOLDS(batch * slots * width),
    const size *starts HOLDS(tables), const u32 *rows HOLDS(batch * tables), size batch,
    size tables, size slots, size width, float factor) {
    WARPS(lookup, batch * tables) {
        size table = lookup % tables;
        float *row = values + starts[table] + rows[lookup] * width;
        const real *vector = vectors + (lookup / tables * slots + 1 + table) * width;
        for (size column = lane(); column < width; column += 32) {
            atomicAdd(row + column, factor * vector[column]);
        }
    }
}

// Where the product of two vectors lies in the output, if i > j.
HELPER size pair_place(size sample, size i, size j, size tables, size width) {
    return sample * (width + tables * (tables + 1) / 2) + width + i * (i - 1) / 2 + j;
}

KERNEL(take_pairs)(
    real *y HOLDS(batch * outputs), const real *dense HOLDS(batch * width),
    const real *products HOLDS(batch * slots * slots), size batch, size tables, size slots,
    size width, size outputs) {
    EACH(index, batch * width) {
        y[pair_place(index / width, 1, 0, tables, width) - width + index % width] = dense[index];
    }
    EACH(index, batch * slots * slots) {
        size i = index / slots % slots, j = index % slots;
        if (j < i && i <= tables) y[pair_place(index / slots / slots, i, j, tables, width)] = products[index];
    }
}

// A symmetric matrix, whose product with the vectors is their gradient.
KERNEL(spread_pairs)(
    real *d_products HOLDS(batch * slots * slots), const real *dy HOLDS(batch * outputs),
    size batch, size tables, size slots, size width, size outputs) {
    EACH(index, batch * slots * slots) {
        size a = index / slots % slots, b = index % slots, i = a > b ? a : b, j = a + b - i;
        bool is_pair = j < i && i <= tables;
        d_products[index] = is_pair ? (float)dy[pair_place(index / slots / slots, i, j, tables, width)] : 0;
    }
}

KERNEL(dense_gradient)(
    real *d_dense HOLDS(batch * width), const real *dy HOLDS(batch * outputs),
    const real *d_vectors HOLDS(batch * slots * width), size batch, size tables, size slots,
    size width, size outputs) {
    EACH(index, batch * width) {
        size sample = index / width, column = index % width;
        float direct = dy[pair_place(sample, 1, 0, tables, width) - width + column];
        d_dense[index] = direct + d_vectors[sample * slots * width + column];
    }
}

// Tables that are split over the ranks. This rank holds `columns` of each row, and `rows` has what
// all ranks ask for, as [sample, table].
KERNEL(gather_columns)(
    float *answers HOLDS(count * columns), const float *values INDEXED,
    const size *starts HOLDS(tables), const u32 *rows HOLDS(count), size count, size tables,
    size columns) {
    EACH(i, count * columns) {
        size lookup = i / columns;
        answers[i] = values[starts[lookup % tables] + rows[lookup] * columns + i % columns];
    }
}

KERNEL(scatter_columns)(
    float *values INDEXED, const float *gradients HOLDS(count * columns),
    const size *starts HOLDS(tables), const u32 *rows HOLDS(count), size count, size tables,
    size columns, float factor) {
    EACH(i, count * columns) {
        size lookup = i / columns;
        float *row = values + starts[lookup % tables] + rows[lookup] * columns;
        atomicAdd(row + i % columns, factor * gradients[i]);
    }
}

// Where an element of `count` whole rows lies, if each rank's columns of them follow the last rank's.
HELPER size place_by_owner(size element, size count, size width, size ranks) {
    size row = element / width, column = element % width, owner = column * ranks / width;
    size first = (width * owner + ranks - 1) / ranks, end = (width * (owner + 1) + ranks - 1) / ranks;
    return count * first + row * (end - first) + column - first;
}

KERNEL(join_columns)(
    float *rows HOLDS(count * width), const float *parts HOLDS(count * width), size count,
    size width, size ranks) {
    EACH(i, count * width) rows[i] = parts[place_by_owner(i, count, width, ranks)];
}

KERNEL(split_columns)(
    float *parts HOLDS(count * width), const float *rows HOLDS(count * width), size count,
    size width, size ranks) {
    EACH(i, count * width) parts[place_by_owner(i, count, width, ranks)] = rows[i];
}

// For the summed gradients of the tables that every rank has whole.
KERNEL(add_scaled)(float *sum HOLDS(len), const float *terms HOLDS(len), size len, float factor) {
    EACH(i, packs(len)) {
        Pack total = load(sum, 8 * i, len), term = load(terms, 8 * i, len);
        PACKED(j) total[j] += factor * term[j];
        store(sum, 8 * i, len, total);
    }
}

// The same interaction in one kernel each way, for at most 32 vectors. A warp takes a sample, and
// reads its vectors straight from the tables into the layout of fragments.cu. The order of the terms
// of a dot product is free, so each lane can read eight neighbours at a time.
#if BF16

struct Vectors {
    const real *dense;
    const float *values;
    const size *starts;
    // This sample's row of each table.
    const u32 *rows;
    size tables, width;

    __device__ Pack load_from(size slot, size column) const {
        if (slot > tables) return {};
        if (!slot) return load(dense, column, width);
        return load(values + starts[slot - 1] + rows[slot - 1] * width, column, width);
    }
};

BF16_KERNEL(interact)(
    real *y HOLDS(batch * outputs), const real *dense HOLDS(batch * width),
    const float *values INDEXED, const size *starts HOLDS(tables),
    const u32 *rows HOLDS(batch * tables), size batch, size tables, size width, size outputs) {
    WARPS(sample, batch) {
        Vectors vectors = {dense + sample * width, values, starts, rows + sample * tables, tables, width};
        Sums<32> products[2];
        for (size first = 0; first < width; first += 32) {
            // Of the vectors g, g + 8, g + 16 and g + 24.
            u32 words[4][4];
            UNROLLED(eighth, 4) {
                Pack pack = vectors.load_from(8 * eighth + lane_group(), first + 8 * lane_in_group());
                UNROLLED(word, 4) words[eighth][word] = bf16_pair(pack[2 * word], pack[2 * word + 1]);
            }
            UNROLLED(step, 2) UNROLLED(half, 2) {
                const u32 *top = &words[2 * half][2 * step], *bottom = &words[2 * half + 1][2 * step];
                u32 left[4] = {top[0], bottom[0], top[1], bottom[1]};
                UNROLLED(tile, 2 * half + 2) {
                    mma(products[half].at[tile], left, words[tile][2 * step], words[tile][2 * step + 1]);
                }
            }
        }
        UNROLLED(half, 2) UNROLLED(tile, 4) UNROLLED(element, 4) {
            size i = 16 * half + sum_row(element), j = 8 * tile + sum_column(element);
            if (j < i && i <= tables) y[pair_place(sample, i, j, tables, width)] = products[half].at[tile][element];
        }
        for (size column = lane(); column < width; column += 32) y[sample * outputs + column] = vectors.dense[column];
    }
}

// An element of the symmetric matrix whose product with the vectors is their gradient.
HELPER float pair_gradient(const real *dy, size sample, size a, size b, size tables, size width) {
    size i = a > b ? a : b, j = a + b - i;
    return j < i && i <= tables ? (float)dy[pair_place(sample, i, j, tables, width)] : 0;
}

BF16_KERNEL(interact_backward)(
    real *d_vectors HOLDS(batch * slots * width), real *d_dense HOLDS(batch * width),
    const real *dy HOLDS(batch * outputs), const real *dense HOLDS(batch * width),
    const float *values INDEXED, const size *starts HOLDS(tables),
    const u32 *rows HOLDS(batch * tables), size batch, size tables, size slots, size width,
    size outputs) {
    WARPS(sample, batch) {
        Vectors vectors = {dense + sample * width, values, starts, rows + sample * tables, tables, width};
        u32 left[2][2][4];
        UNROLLED(half, 2) UNROLLED(step, 2) UNROLLED(word, 4) {
            size i = 16 * half + lane_group() + 8 * (word % 2);
            size j = 16 * step + 8 * (word / 2) + 2 * lane_in_group();
            left[half][step][word] = bf16_pair(pair_gradient(dy, sample, i, j, tables, width),
                                               pair_gradient(dy, sample, i, j + 1, tables, width));
        }
        for (size first = 0; first < width; first += 64) {
            // Column g of tile c is column 8g + c of the vectors, so a lane's eight tiles make whole packs.
            Sums<64> gradients[2];
            UNROLLED(step, 2) {
                Pack packs[4];
                UNROLLED(index, 4) {
                    size slot = 16 * step + 8 * (index / 2) + 2 * lane_in_group() + index % 2;
                    packs[index] = vectors.load_from(slot, first + 8 * lane_group());
                }
                PACKED(c) UNROLLED(half, 2) {
                    mma(gradients[half].at[c], left[half][step], bf16_pair(packs[0][c], packs[1][c]),
                        bf16_pair(packs[2][c], packs[3][c]));
                }
            }
            UNROLLED(half, 2) UNROLLED(element, 4) {
                size slot = 16 * half + sum_row(element), column = first + 8 * sum_column(element);
                Pack gradient;
                PACKED(c) gradient[c] = gradients[half].at[c][element];
                if (!slot) {
                    Pack direct = load(dy + sample * outputs, column, width);
                    PACKED(c) gradient[c] += direct[c];
                    store(d_dense + sample * width, column, width, gradient);
                } else if (slot <= tables) {
                    store(d_vectors + (sample * slots + slot) * width, column, width, gradient);
                }
            }
        }
    }
}

#endif
