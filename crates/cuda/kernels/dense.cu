// What follows a matrix product: the bias, and an activation or a residual connection.

enum { IDENTITY, RELU, GELU, TANH };

// GELU in its tanh form is x · sigmoid(this).
HELPER float gelu_logit(float x) { return 1.5957691216057308f * (x + 0.044715f * x * x * x); }

// y = function(y + bias), or skip + dropout(y + bias) if there is a skip. The bias may be null.
// `before` keeps GELU's input. The slope of the other functions follows from their output.
KERNEL(linear_epilogue)(
    real *y HOLDS(rows * width), real *before MAY_HOLD(rows * width),
    const float *bias MAY_HOLD(width), const real *skip MAY_HOLD(rows * width), size rows,
    size width, u32 function, Mask mask) {
    size column = stripe_column(width);
    Pack offset = bias ? load(bias, column, width) : Pack{};
    STRIPE(row, rows, width) {
        size start = row * width;
        Pack x = load(y + start, column, width);
        PACKED(j) x[j] += offset[j];
        if (before) store(before + start, column, width, x);
        if (function == RELU) PACKED(j) x[j] = rectify(x[j]);
        if (function == GELU) PACKED(j) x[j] *= sigmoid(gelu_logit(x[j]));
        if (function == TANH) PACKED(j) x[j] = tanhf(x[j]);
        if (skip) {
            Pack skipped = load(skip + start, column, width);
            PACKED(j) x[j] = skipped[j] + x[j] * mask(start + column + j);
        }
        store(y + start, column, width, x);
    }
}

HELPER float slope(u32 function, float x) {
    if (function == RELU) return x > 0;
    if (function == TANH) return 1 - x * x;
    float gate = sigmoid(gelu_logit(x));
    return gate + x * gate * (1 - gate) * 1.5957691216057308f * (1 + 3 * 0.044715f * x * x);
}

// Takes `dy` back through the function, and adds its column sums to `d_bias` unless that is null.
KERNEL(activate_backward)(
    real *dy HOLDS(rows * width), float *d_bias MAY_HOLD(width),
    const real *saved MAY_HOLD(rows * width), size rows, size width, u32 function) {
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
    if (d_bias) add_column_sums(d_bias, width, sum);
}
