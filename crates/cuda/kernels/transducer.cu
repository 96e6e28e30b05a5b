// A transducer's joint and loss. Each of the `cells` has an encoded row, a predicted row and the next
// label. Each of the `steps` is a pair: by blank, and by that label.

KERNEL(joint_hidden)(real *hidden, const real *encoded, const real *predicted, const u32 *cells,
                     size first_cell, size count, size width, Mask mask) {
    size column = stripe_column(width);
    STRIPE(cell, count, width) {
        Pack a = load(encoded + cells[3 * cell] * width, column, width);
        Pack b = load(predicted + cells[3 * cell + 1] * width, column, width);
        PACKED(j) a[j] = rectify(a[j] + b[j]) * mask((first_cell + cell) * width + column + j);
        store(hidden + cell * width, column, width, a);
    }
}

KERNEL(joint_steps)(float *steps, float *log_sums, const real *logits, const u32 *cells, size count,
                    size classes) {
    WARPS(cell, count) {
        const real *row = logits + cell * classes;
        float log_sum = log_sum_exp(row, classes, 1);
        if (lane()) continue;
        log_sums[cell] = log_sum;
        steps[2 * cell] = row[classes - 1] - log_sum;
        steps[2 * cell + 1] = row[cells[3 * cell + 2]] - log_sum;
    }
}

const double NEVER = -1e30;

HELPER double log_add(double a, double b) { return (a < b ? b : a) + log1pf(expf(-fabs(a - b))); }

// A block takes one utterance, given by its first cell, frames and columns, an anti-diagonal at a time.
// The log-probabilities of the steps become the shares of all alignments that take them.
KERNEL(lattice)(double *total, float *all_steps, double *scratch, const u32 *utterances) {
    const u32 *own = utterances + 3 * blockIdx.x;
    size frames = own[1], columns = own[2], count = frames * columns;
    float *steps = all_steps + 2 * (size)own[0];
    double *from_start = scratch + 2 * (size)own[0], *to_end = from_start + count;
    auto by_blank = [=](size cell) {
        double rest = cell + columns < count ? to_end[cell + columns] : cell + 1 == count ? 0 : NEVER;
        return steps[2 * cell] + rest;
    };
    auto by_label = [=](size cell) {
        return (cell + 1) % columns ? steps[2 * cell + 1] + to_end[cell + 1] : NEVER;
    };
    for (size diagonal = 0; diagonal + 1 < frames + columns; diagonal++) {
        for (size column = threadIdx.x; column < columns && column <= diagonal; column += blockDim.x) {
            size frame = diagonal - column, cell = frame * columns + column, mirrored = count - 1 - cell;
            if (frame >= frames) continue;
            double above = frame ? from_start[cell - columns] + steps[2 * (cell - columns)] : NEVER;
            double left = column ? from_start[cell - 1] + steps[2 * cell - 1] : NEVER;
            from_start[cell] = cell ? log_add(above, left) : 0;
            to_end[mirrored] = log_add(by_blank(mirrored), by_label(mirrored));
        }
        __syncthreads();
    }
    for (size cell = threadIdx.x; cell < count; cell += blockDim.x) {
        double reached = from_start[cell] - to_end[0];
        steps[2 * cell] = expf(reached + by_blank(cell));
        steps[2 * cell + 1] = expf(reached + by_label(cell));
    }
    if (!threadIdx.x) atomicAdd(total, -to_end[0]);
}

// The logits become their gradient.
KERNEL(joint_gradient)(real *logits, const float *log_sums, const float *shares, const u32 *cells,
                       size count, size classes, float weight) {
    size column = stripe_column(classes);
    STRIPE(cell, count, classes) {
        float blank = shares[2 * cell], label = shares[2 * cell + 1];
        Pack x = load(logits + cell * classes, column, classes);
        PACKED(j) {
            float taken = blank * (column + j == classes - 1) + label * (column + j == cells[3 * cell + 2]);
            x[j] = weight * ((blank + label) * expf(x[j] - log_sums[cell]) - taken);
        }
        store(logits + cell * classes, column, classes, x);
    }
}

KERNEL(joint_hidden_backward)(float *d_encoded, float *d_predicted, const real *d_hidden,
                              const real *hidden, const u32 *cells, size count, size width, Mask mask) {
    WARPS(cell, count) {
        float *of_frame = d_encoded + cells[3 * cell] * width;
        float *of_label = d_predicted + cells[3 * cell + 1] * width;
        for (size column = lane(); column < width; column += 32) {
            size i = cell * width + column;
            float gradient = hidden[i] > 0 ? mask.scale * d_hidden[i] : 0;
            if (gradient == 0) continue;
            atomicAdd(of_frame + column, gradient);
            atomicAdd(of_label + column, gradient);
        }
    }
}
