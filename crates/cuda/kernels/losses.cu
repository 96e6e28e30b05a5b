// Each loss adds its terms to `total`. Its backward pass is told what they weigh.

KERNEL(binary_loss)(
    double *total HOLDS(1), const real *logits HOLDS(count), const float *labels HOLDS(count),
    size count) {
    float sum = 0;
    EACH(i, count) {
        float x = logits[i];
        sum += rectify(x) - x * labels[i] + log1pf(expf(-fabsf(x)));
    }
    sum = warp_sum(sum);
    if (!lane()) atomicAdd(total, (double)sum);
}

KERNEL(binary_loss_backward)(
    real *gradient HOLDS(count), const real *logits HOLDS(count), const float *labels HOLDS(count),
    size count, float weight) {
    EACH(i, count) gradient[i] = weight * (sigmoid(logits[i]) - labels[i]);
}

KERNEL(class_loss)(
    double *total HOLDS(1), float *log_sums HOLDS(rows), const real *logits HOLDS(rows * classes),
    const u32 *labels HOLDS(rows), size rows, size classes) {
    WARPS(row, rows) {
        float log_sum = log_sum_exp(logits + row * classes, classes, 1);
        if (lane()) continue;
        log_sums[row] = log_sum;
        atomicAdd(total, (double)(log_sum - logits[row * classes + labels[row]]));
    }
}

KERNEL(class_loss_backward)(
    real *gradient HOLDS(rows * classes), const real *logits HOLDS(rows * classes),
    const float *log_sums HOLDS(rows), const u32 *labels HOLDS(rows), size rows, size classes,
    float weight) {
    size column = stripe_column(classes);
    STRIPE(row, rows, classes) {
        Pack x = load(logits + row * classes, column, classes);
        PACKED(j) x[j] = weight * (exponential(x[j] - log_sums[row]) - (column + j == labels[row]));
        store(gradient + row * classes, column, classes, x);
    }
}

HELPER float voxel_log_sum(const real *logits, size classes) {
    float largest = LOWEST, total = 0;
    for (size c = 0; c < classes; c++) largest = fmaxf(largest, logits[c]);
    for (size c = 0; c < classes; c++) total += expf(logits[c] - largest);
    return largest + logf(total);
}

// For each [sample, class], the sums of p·y, of p + y, and of the cross-entropies of its voxels.
// So many warps share each.
KERNEL(dice_sums)(
    double *sums HOLDS(3 * samples * classes), const real *logits HOLDS(samples * voxels * classes),
    const u8 *labels HOLDS(samples * voxels), size samples, size voxels, size classes, size warps) {
    WARPS(task, samples * classes * warps) {
        size pair = task / warps, own = pair % classes, start = pair / classes * voxels;
        float terms[3] = {};
        for (size i = start + task % warps * 32 + lane(); i < start + voxels; i += 32 * warps) {
            float log_p = logits[i * classes + own] - voxel_log_sum(logits + i * classes, classes);
            float p = expf(log_p), y = labels[i] == own;
            terms[0] += p * y, terms[1] += p + y, terms[2] -= log_p * y;
        }
        for (int term = 0; term < 3; term++) {
            float sum = warp_sum(terms[term]);
            if (!lane()) atomicAdd(sums + 3 * pair + term, (double)sum);
        }
    }
}

// `slopes` are those of the loss along a class's probability, away from its label and at it.
KERNEL(dice_loss)(
    double *total HOLDS(1), float *slopes HOLDS(2 * pairs), const double *sums HOLDS(3 * pairs),
    size pairs, size classes, float voxel_weight, float class_weight, float smoothing) {
    EACH(pair, pairs) {
        double above = 2 * sums[3 * pair] + smoothing, below = sums[3 * pair + 1] + smoothing;
        double weight = pair % classes ? class_weight : 0;
        atomicAdd(total, voxel_weight * sums[3 * pair + 2] + weight * (1 - above / below));
        slopes[2 * pair] = weight * above / below / below;
        slopes[2 * pair + 1] = weight * (above / below - 2) / below;
    }
}

KERNEL(dice_loss_backward)(
    real *gradient HOLDS(samples * voxels * classes),
    const real *logits HOLDS(samples * voxels * classes), const u8 *labels HOLDS(samples * voxels),
    const float *slopes HOLDS(2 * samples * classes), size samples, size voxels, size classes,
    float voxel_weight, float weight) {
    EACH(i, samples * voxels) {
        const real *row = logits + i * classes;
        const float *own = slopes + 2 * (i / voxels) * classes;
        float log_sum = voxel_log_sum(row, classes), mean = 0;
        for (size c = 0; c < classes; c++) mean += expf(row[c] - log_sum) * own[2 * c + (c == labels[i])];
        for (size c = 0; c < classes; c++) {
            float p = expf(row[c] - log_sum), y = c == labels[i];
            float of_dice = p * (own[2 * c + (c == labels[i])] - mean);
            gradient[i * classes + c] = weight * (of_dice + voxel_weight * (p - y));
        }
    }
}
