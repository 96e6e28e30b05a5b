// One step of an LSTM, with the gates in the order input, forget, cell, output. The first step has no old cell.

KERNEL(lstm_cell)(
    real *gates HOLDS(4 * rows * width), float *cell HOLDS(rows * width),
    real *hidden HOLDS(rows * width), const float *old_cell MAY_HOLD(rows * width),
    const float *bias HOLDS(4 * width), size rows, size width) {
    EACH(i, rows * width) {
        size unit = i % width;
        real *own = gates + 4 * (i - unit) + unit;
        float gate[4];
        for (int kind = 0; kind < 4; kind++) {
            float x = own[kind * width] + bias[kind * width + unit];
            own[kind * width] = gate[kind] = kind == 2 ? tanhf(x) : sigmoid(x);
        }
        float state = gate[0] * gate[2] + (old_cell ? gate[1] * old_cell[i] : 0);
        cell[i] = state;
        hidden[i] = gate[3] * tanhf(state);
    }
}

// The activated gates become the gradients of their inputs, and `d_cell` that of the old cell.
KERNEL(lstm_cell_backward)(
    real *gates HOLDS(4 * rows * width), float *d_cell HOLDS(rows * width),
    const real *d_hidden HOLDS(rows * width), const float *cell HOLDS(rows * width),
    const float *old_cell MAY_HOLD(rows * width), size rows, size width) {
    EACH(i, rows * width) {
        real *own = gates + 4 * i - 3 * (i % width);
        float input = own[0], forget = own[width], candidate = own[2 * width], output = own[3 * width];
        float squashed = tanhf(cell[i]), dy = d_hidden[i];
        float d_state = d_cell[i] + dy * output * (1 - squashed * squashed);
        own[0] = d_state * candidate * input * (1 - input);
        own[width] = old_cell ? d_state * old_cell[i] * forget * (1 - forget) : 0;
        own[2 * width] = d_state * input * (1 - candidate * candidate);
        own[3 * width] = dy * squashed * output * (1 - output);
        d_cell[i] = d_state * forget;
    }
}
