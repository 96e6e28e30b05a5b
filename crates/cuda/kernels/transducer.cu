// A transducer's joint and loss. Each of the `cells` has an encoded row, a predicted row and the next
// label. Each of the `steps` is a pair: by blank, and by that label.

// A block lists the cells of one utterance. `sources` has its place within a step of the encoder and
// within one of the prediction network, and where its labels start. Each list of starts has the first row of each step.
KERNEL(list_cells)(
    u32 *cells HOLDS(3 * count), const u32 *utterances HOLDS(3 * batch),
    const u32 *sources HOLDS(3 * batch), const u32 *frame_starts INDEXED,
    const u32 *step_starts INDEXED, const u32 *labels INDEXED, size batch, size count, u32 blank) {
    const u32 *own = utterances + 3 * blockIdx.x, *source = sources + 3 * blockIdx.x;
    u32 frames = own[1], columns = own[2];
    for (u32 index = threadIdx.x; index < frames * columns; index += blockDim.x) {
        u32 *cell = cells + 3 * ((size)own[0] + index), column = index % columns;
        cell[0] = frame_starts[index / columns] + source[0];
        cell[1] = step_starts[column] + source[1];
        cell[2] = column + 1 < columns ? labels[source[2] + column] : blank;
    }
}

KERNEL(joint_hidden)(
    real *hidden HOLDS(count * width), const real *encoded INDEXED, const real *predicted INDEXED,
    const u32 *cells HOLDS(3 * count), size first_cell, size count, size width, Mask mask) {
    size column = stripe_column(width);
    STRIPE(cell, count, width) {
        Pack a = load(encoded + cells[3 * cell] * width, column, width);
        Pack b = load(predicted + cells[3 * cell + 1] * width, column, width);
        PACKED(j) a[j] = rectify(a[j] + b[j]) * mask((first_cell + cell) * width + column + j);
        store(hidden + cell * width, column, width, a);
    }
}

KERNEL(joint_steps)(
    float *steps HOLDS(2 * count), float *log_sums HOLDS(count),
    const real *logits HOLDS(count * classes), const u32 *cells HOLDS(3 * count), size count,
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
KERNEL(lattice)(
    double *total HOLDS(1), float *all_steps HOLDS(2 * cells), double *scratch HOLDS(2 * cells),
    const u32 *utterances HOLDS(3 * batch), size batch, size cells) {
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
KERNEL(joint_gradient)(
    real *logits HOLDS(count * classes), const float *log_sums HOLDS(count),
    const float *shares HOLDS(2 * count), const u32 *cells HOLDS(3 * count), size count,
    size classes, float weight) {
    size column = stripe_column(classes);
    STRIPE(cell, count, classes) {
        float blank = shares[2 * cell], label = shares[2 * cell + 1];
        Pack x = load(logits + cell * classes, column, classes);
        PACKED(j) {
            float taken = blank * (column + j == classes - 1) + label * (column + j == cells[3 * cell + 2]);
            x[j] = weight * ((blank + label) * exponential(x[j] - log_sums[cell]) - taken);
        }
        store(logits + cell * classes, column, classes, x);
    }
}

KERNEL(joint_hidden_backward)(
    float *d_encoded INDEXED, float *d_predicted INDEXED, const real *d_hidden HOLDS(count * width),
    const real *hidden HOLDS(count * width), const u32 *cells HOLDS(3 * count), size count,
    size width, Mask mask) {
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
