// DLRM's tables and the pairs of their rows. A sample's `slots` vectors are the dense one, a row of
// each table, and zeros. Table t begins `starts[t]` floats into `values`.

KERNEL(gather_vectors)(real *vectors, const real *dense, const float *values, const size *starts,
                       const u32 *rows, size batch, size tables, size slots, size width) {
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

KERNEL(scatter_vectors)(float *values, const real *vectors, const size *starts, const u32 *rows,
                        size batch, size tables, size slots, size width, float factor) {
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

KERNEL(take_pairs)(real *y, const real *dense, const real *products, size batch, size tables,
                   size slots, size width) {
    EACH(index, batch * width) {
        y[pair_place(index / width, 1, 0, tables, width) - width + index % width] = dense[index];
    }
    EACH(index, batch * slots * slots) {
        size i = index / slots % slots, j = index % slots;
        if (j < i && i <= tables) y[pair_place(index / slots / slots, i, j, tables, width)] = products[index];
    }
}

// A symmetric matrix, whose product with the vectors is their gradient.
KERNEL(spread_pairs)(real *d_products, const real *dy, size batch, size tables, size slots, size width) {
    EACH(index, batch * slots * slots) {
        size a = index / slots % slots, b = index % slots, i = a > b ? a : b, j = a + b - i;
        bool is_pair = j < i && i <= tables;
        d_products[index] = is_pair ? (float)dy[pair_place(index / slots / slots, i, j, tables, width)] : 0;
    }
}

KERNEL(dense_gradient)(real *d_dense, const real *dy, const real *d_vectors, size batch, size tables,
                       size slots, size width) {
    EACH(index, batch * width) {
        size sample = index / width, column = index % width;
        float direct = dy[pair_place(sample, 1, 0, tables, width) - width + column];
        d_dense[index] = direct + d_vectors[sample * slots * width + column];
    }
}

// For the rows that other ranks ask for.
KERNEL(gather_at)(float *rows, const float *values, const size *offsets, size count, size width) {
    EACH(i, count * width) rows[i] = values[offsets[i / width] + i % width];
}

KERNEL(scatter_at)(float *values, const float *rows, const size *offsets, size count, size width,
                   float factor) {
    EACH(i, count * width) atomicAdd(values + offsets[i / width] + i % width, factor * rows[i]);
}
