// Layer norm, and RMS norm, which does not centre its rows and has no offset.

// `normalised` and `scales` are what the backward pass needs. The offset may be null.
KERNEL(norm)(
    real *y HOLDS(rows * width), real *normalised HOLDS(rows * width), float *scales HOLDS(rows),
    const real *x HOLDS(rows * width), const float *gain HOLDS(width),
    const float *offset MAY_HOLD(width), size rows, size width, float epsilon, u32 centres) {
    WARPS(row, rows) {
        size start = row * width;
        float mean = 0;
        if (centres) {
            ALONG(column, width) {
                Pack value = load(x + start, column, width);
                PACKED(j) mean += value[j];
            }
            mean = warp_sum(mean) / width;
        }
        float squares = 0;
        ALONG(column, width) {
            Pack value = load(x + start, column, width);
            PACKED(j) if (column + j < width) squares += (value[j] - mean) * (value[j] - mean);
        }
        float scale = 1 / sqrtf(warp_sum(squares) / width + epsilon);
        if (!lane()) scales[row] = scale;
        ALONG(column, width) {
            Pack value = load(x + start, column, width);
            Pack times = load(gain, column, width);
            Pack plus = offset ? load(offset, column, width) : Pack{};
            PACKED(j) value[j] = (value[j] - mean) * scale;
            store(normalised + start, column, width, value);
            PACKED(j) value[j] = value[j] * times[j] + plus[j];
            store(y + start, column, width, value);
        }
    }
}

// Adds to the gradients of the gain and, unless it is null, of the offset.
KERNEL(norm_parameter_gradients)(
    float *d_gain HOLDS(width), float *d_offset MAY_HOLD(width), const real *dy HOLDS(rows * width),
    const real *normalised HOLDS(rows * width), size rows, size width) {
    size column = stripe_column(width);
    Pack of_gain = {};
    Pack of_offset = {};
    STRIPE(row, rows, width) {
        Pack gradient = load(dy + row * width, column, width);
        Pack x = load(normalised + row * width, column, width);
        PACKED(j) of_gain[j] += gradient[j] * x[j];
        PACKED(j) of_offset[j] += gradient[j];
    }
    add_column_sums(d_gain, width, of_gain);
    if (d_offset) add_column_sums(d_offset, width, of_offset);
}

// Turns `dy` into the gradient of the input, in place.
KERNEL(norm_backward)(
    real *dy HOLDS(rows * width), const real *normalised HOLDS(rows * width),
    const float *scales HOLDS(rows), const float *gain HOLDS(width), size rows, size width,
    u32 centres) {
    WARPS(row, rows) {
        size start = row * width;
        float mean = 0;
        float along = 0;
        ALONG(column, width) {
            Pack gradient = load(dy + start, column, width);
            Pack times = load(gain, column, width);
            Pack x = load(normalised + start, column, width);
            PACKED(j) mean += gradient[j] * times[j];
            PACKED(j) along += gradient[j] * times[j] * x[j];
        }
        mean = centres ? warp_sum(mean) / width : 0;
        along = warp_sum(along) / width;
        float scale = scales[row];
        ALONG(column, width) {
            Pack gradient = load(dy + start, column, width);
            Pack times = load(gain, column, width);
            Pack x = load(normalised + start, column, width);
            PACKED(j) gradient[j] = scale * (gradient[j] * times[j] - mean - x[j] * along);
            store(dy + start, column, width, gradient);
        }
    }
}
