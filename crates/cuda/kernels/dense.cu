// What follows a matrix product: bias and activation, or layer norm.

enum { IDENTITY, RELU, GELU, TANH };

// GELU in its tanh form is x · sigmoid(this).
HELPER float gelu_logit(float x) { return 1.5957691216057308f * (x + 0.044715f * x * x * x); }

// `before` keeps GELU's input. The slope of the others follows from their output.
KERNEL(activate)(real *y, real *before, const float *bias, size rows, size width, u32 function) {
    size column = stripe_column(width);
    Pack offset = load(bias, column, width);
    STRIPE(row, rows, width) {
        Pack x = load(y + row * width, column, width);
        PACKED(j) x[j] += offset[j];
        if (before) store(before + row * width, column, width, x);
        if (function == RELU) PACKED(j) x[j] = rectify(x[j]);
        if (function == GELU) PACKED(j) x[j] *= sigmoid(gelu_logit(x[j]));
        if (function == TANH) PACKED(j) x[j] = tanhf(x[j]);
        store(y + row * width, column, width, x);
    }
}

HELPER float slope(u32 function, float x) {
    if (function == RELU) return x > 0;
    if (function == TANH) return 1 - x * x;
    float gate = sigmoid(gelu_logit(x));
    return gate + x * gate * (1 - gate) * 1.5957691216057308f * (1 + 3 * 0.044715f * x * x);
}

KERNEL(activate_backward)(real *dy, float *d_bias, const real *saved, size rows, size width,
                          u32 function) {
    size column = stripe_column(width);
    Pack sum = {};
    STRIPE(row, rows, width) {
        Pack gradient = load(dy + row * width, column, width);
        if (function != IDENTITY) {
            Pack x = load(saved + row * width, column, width);
            PACKED(j) gradient[j] *= slope(function, x[j]);
            store(dy + row * width, column, width, gradient);
        }
        PACKED(j) sum[j] += gradient[j];
    }
    add_atomically(d_bias, column, width, sum);
}

// y = norm(skip + dropout(x)), where there need be no skip.
KERNEL(layer_norm)(real *y, real *normalised, float *scales, const real *x, const real *skip,
                   const float *gain, const float *offset, size rows, size width, float epsilon,
                   Mask mask) {
    WARPS(row, rows) {
        size start = row * width;
        float total = 0, squares = 0;
        ALONG(column, width) {
            Pack branch = load(x + start, column, width);
            Pack sum = skip ? load(skip + start, column, width) : Pack{};
            PACKED(j) total += sum[j] += branch[j] * mask(start + column + j);
            store(normalised + start, column, width, sum);
        }
        float mean = warp_sum(total) / width;
        ALONG(column, width) {
            Pack sum = load(normalised + start, column, width);
            PACKED(j) if (column + j < width) squares += (sum[j] - mean) * (sum[j] - mean);
        }
        float scale = 1 / sqrtf(warp_sum(squares) / width + epsilon);
        if (!lane()) scales[row] = scale;
        ALONG(column, width) {
            Pack value = load(normalised + start, column, width);
            Pack times = load(gain, column, width), plus = load(offset, column, width);
            PACKED(j) value[j] = (value[j] - mean) * scale;
            store(normalised + start, column, width, value);
            PACKED(j) value[j] = value[j] * times[j] + plus[j];
            store(y + start, column, width, value);
        }
    }
}

KERNEL(layer_norm_sums)(float *d_gain, float *d_offset, const real *dy, const real *normalised,
                        size rows, size width) {
    size column = stripe_column(width);
    Pack of_gain = {}, of_offset = {};
    STRIPE(row, rows, width) {
        Pack gradient = load(dy + row * width, column, width);
        Pack x = load(normalised + row * width, column, width);
        PACKED(j) of_gain[j] += gradient[j] * x[j], of_offset[j] += gradient[j];
    }
    add_atomically(d_gain, column, width, of_gain);
    add_atomically(d_offset, column, width, of_offset);
}

// `dy` becomes the gradient of the skip, and `normalised` that of x.
KERNEL(layer_norm_backward)(real *dy, real *normalised, const float *scales, const float *gain,
                            size rows, size width, Mask mask) {
    WARPS(row, rows) {
        size start = row * width;
        float mean = 0, along = 0;
        ALONG(column, width) {
            Pack gradient = load(dy + start, column, width), times = load(gain, column, width);
            Pack x = load(normalised + start, column, width);
            PACKED(j) mean += gradient[j] * times[j], along += gradient[j] * times[j] * x[j];
        }
        mean = warp_sum(mean) / width, along = warp_sum(along) / width;
        float scale = scales[row];
        ALONG(column, width) {
            Pack gradient = load(dy + start, column, width), times = load(gain, column, width);
            Pack x = load(normalised + start, column, width);
            PACKED(j) gradient[j] = scale * (gradient[j] * times[j] - mean - x[j] * along);
            store(dy + start, column, width, gradient);
            PACKED(j) gradient[j] *= mask(start + column + j);
            store(normalised + start, column, width, gradient);
        }
    }
}
