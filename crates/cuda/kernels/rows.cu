// Conversions, sums, dropout, and the moving of rows.

KERNEL(narrow)(real *y HOLDS(len), const float *x HOLDS(len), size len) {
    EACH(i, packs(len)) store(y, 8 * i, len, load(x, 8 * i, len));
}

KERNEL(widen)(float *y HOLDS(len), const real *x HOLDS(len), size len) {
    EACH(i, packs(len)) store(y, 8 * i, len, load(x, 8 * i, len));
}

// Copies a matrix into one of other sides, with zeros where it has no element.
template <class T> HELPER void resize(T *y, const T *x, size rows, size width, size x_rows, size x_width) {
    size column = stripe_column(width);
    STRIPE(row, rows, width) {
        Pack values = row < x_rows ? load(x + row * x_width, column, x_width) : Pack{};
        store(y + row * width, column, width, values);
    }
}

KERNEL(resize_reals)(
    real *y HOLDS(rows * width), const real *x HOLDS(x_rows * x_width), size rows, size width,
    size x_rows, size x_width) {
    resize(y, x, rows, width, x_rows, x_width);
}

KERNEL(resize_floats)(
    float *y HOLDS(rows * width), const float *x HOLDS(x_rows * x_width), size rows, size width,
    size x_rows, size x_width) {
    resize(y, x, rows, width, x_rows, x_width);
}

KERNEL(add)(real *y HOLDS(len), const real *a HOLDS(len), const real *b HOLDS(len), size len) {
    EACH(i, packs(len)) {
        Pack sum = load(a, 8 * i, len), term = load(b, 8 * i, len);
        PACKED(j) sum[j] += term[j];
        store(y, 8 * i, len, sum);
    }
}

KERNEL(dropout)(real *y HOLDS(len), const real *x HOLDS(len), size len, Mask mask) {
    EACH(i, packs(len)) {
        Pack kept = load(x, 8 * i, len);
        PACKED(j) kept[j] *= mask(8 * i + j);
        store(y, 8 * i, len, kept);
    }
}

KERNEL(take_rows)(
    real *y HOLDS(count * width), const real *x INDEXED, const u32 *rows HOLDS(count), size count,
    size width) {
    size column = stripe_column(width);
    STRIPE(row, count, width) {
        Pack taken = rows[row] == NO_ROW ? Pack{} : load(x + rows[row] * width, column, width);
        store(y + row * width, column, width, taken);
    }
}

KERNEL(add_to_rows)(
    float *sums INDEXED, const real *dy HOLDS(count * width), const u32 *rows HOLDS(count),
    size count, size width) {
    EACH(i, count * width) {
        u32 row = rows[i / width];
        if (row != NO_ROW) atomicAdd(sums + row * width + i % width, (float)dy[i]);
    }
}

// The first of the largest.
KERNEL(argmax)(u32 *best HOLDS(rows), const real *x HOLDS(rows * width), size rows, size width) {
    WARPS(row, rows) {
        float largest = LOWEST;
        u32 place = 0;
        for (size column = lane(); column < width; column += 32) {
            float value = x[row * width + column];
            if (value > largest) largest = value, place = column;
        }
        if (warp_max(largest) != largest) place = NO_ROW;
        for (int distance = 16; distance; distance /= 2) {
            u32 other = __shfl_xor_sync(~0u, place, distance);
            if (other < place) place = other;
        }
        if (!lane()) best[row] = place;
    }
}
