// The gate of SwiGLU, rotary positions, and the sum of a tensor.

// y = silu(gate) · x
KERNEL(silu_gate)(
    real *y HOLDS(len), const real *gate HOLDS(len), const real *x HOLDS(len), size len) {
    EACH(i, packs(len)) {
        Pack logit = load(gate, 8 * i, len);
        Pack value = load(x, 8 * i, len);
        PACKED(j) value[j] *= logit[j] * sigmoid(logit[j]);
        store(y, 8 * i, len, value);
    }
}

// Sets the gradient of the gate, and turns `dy` into that of x.
KERNEL(silu_gate_backward)(
    real *d_gate HOLDS(len), real *dy HOLDS(len), const real *gate HOLDS(len),
    const real *x HOLDS(len), size len) {
    EACH(i, packs(len)) {
        Pack logit = load(gate, 8 * i, len);
        Pack value = load(x, 8 * i, len);
        Pack gradient = load(dy, 8 * i, len);
        Pack of_gate;
        PACKED(j) {
            float open = sigmoid(logit[j]);
            of_gate[j] = gradient[j] * value[j] * open * (1 + logit[j] * (1 - open));
            gradient[j] *= logit[j] * open;
        }
        store(d_gate, 8 * i, len, of_gate);
        store(dy, 8 * i, len, gradient);
    }
}

// Rotates elements j and j + pairs of each head by its row's angle j. A direction of -1 rotates
// back. `y` may be `x`, since one thread reads and writes both elements.
KERNEL(rotary)(
    real *y HOLDS(2 * rows * heads * pairs), const real *x HOLDS(2 * rows * heads * pairs),
    const float *cosines HOLDS(rows * pairs), const float *sines HOLDS(rows * pairs), size rows,
    size heads, size pairs, float direction) {
    EACH(i, rows * heads * pairs) {
        size head = i / pairs;
        size angle = head / heads * pairs + i % pairs;
        size first = head * 2 * pairs + i % pairs;
        float cosine = cosines[angle];
        float sine = direction * sines[angle];
        float a = x[first];
        float b = x[first + pairs];
        y[first] = a * cosine - b * sine;
        y[first + pairs] = b * cosine + a * sine;
    }
}

KERNEL(sum)(double *total HOLDS(1), const real *x HOLDS(len), size len) {
    float own = 0;
    EACH(i, packs(len)) {
        Pack value = load(x, 8 * i, len);
        PACKED(j) own += value[j];
    }
    own = warp_sum(own);
    if (!lane()) atomicAdd(total, (double)own);
}

KERNEL(fill)(real *y HOLDS(len), size len, float value) {
    EACH(i, len) y[i] = value;
}
