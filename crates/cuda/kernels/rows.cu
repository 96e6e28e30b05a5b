// Conversions, sums, dropout, and the moving of rows.

KERNEL(narrow)(real *y, const float *x, size len) {
    EACH(i, packs(len)) store(y, 8 * i, len, load(x, 8 * i, len));
}

KERNEL(widen)(float *y, const real *x, size len) {
    EACH(i, packs(len)) store(y, 8 * i, len, load(x, 8 * i, len));
}

KERNEL(add)(real *y, const real *a, const real *b, size len) {
    EACH(i, packs(len)) {
        Pack sum = load(a, 8 * i, len), term = load(b, 8 * i, len);
        PACKED(j) sum[j] += term[j];
        store(y, 8 * i, len, sum);
    }
}

KERNEL(dropout)(real *y, const real *x, size len, Mask mask) {
    EACH(i, packs(len)) {
        Pack kept = load(x, 8 * i, len);
        PACKED(j) kept[j] *= mask(8 * i + j);
        store(y, 8 * i, len, kept);
    }
}

KERNEL(take_rows)(real *y, const real *x, const u32 *rows, size count, size width) {
    size column = stripe_column(width);
    STRIPE(row, count, width) {
        Pack taken = rows[row] == NO_ROW ? Pack{} : load(x + rows[row] * width, column, width);
        store(y + row * width, column, width, taken);
    }
}

KERNEL(add_to_rows)(float *sums, const real *dy, const u32 *rows, size count, size width) {
    EACH(i, count * width) {
        u32 row = rows[i / width];
        if (row != NO_ROW) atomicAdd(sums + row * width + i % width, (float)dy[i]);
    }
}

// The first of the largest.
KERNEL(argmax)(u32 *best, const real *x, size rows, size width) {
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
