// Each takes all of a model's tensors in one launch, and leaves the gradients that it used at zero.

KERNEL(squared_norm)(double *total HOLDS(1), const float *x HOLDS(len), size len) {
    float sum = 0;
    EACH(i, packs(len)) {
        Pack value = load(x, 8 * i, len);
        PACKED(j) sum += value[j] * value[j];
    }
    sum = warp_sum(sum);
    if (!lane()) atomicAdd(total, (double)sum);
}

// Without a norm, nothing is clipped.
HELPER float clipping(const double *squared_norm, float limit, float margin) {
    return squared_norm ? 1 / (1 + rectify((sqrtf(*squared_norm) + margin) / limit - 1)) : 1;
}

KERNEL(accumulate)(
    float *sum HOLDS(len), float *gradient HOLDS(len), size len, float factor,
    const double *squared_norm MAY_HOLD(1), float limit, float margin) {
    factor *= clipping(squared_norm, limit, margin);
    EACH(i, packs(len)) {
        Pack total = load(sum, 8 * i, len), term = load(gradient, 8 * i, len);
        PACKED(j) total[j] += factor * term[j];
        store(sum, 8 * i, len, total);
        store(gradient, 8 * i, len, Pack{});
    }
}

enum { IS_DECAYED = 1, HAS_TRUST_RATIO = 2 };

// A warp takes a piece of one tensor: its start, its end, the tensor, and its flags.
// The flags say whether the tensor is decayed, and whether LAMB's trust ratio scales its update.
// The gradient becomes the direction. Each tensor's two `norms` are the squared ones of its weights and of that.
KERNEL(adam_directions)(
    float *gradient INDEXED, float *first INDEXED, float *second INDEXED, double *norms INDEXED,
    const float *weights INDEXED, const size *pieces HOLDS(4 * count), size count, float factor,
    const double *squared_norm MAY_HOLD(1), float limit, float margin, float take_1, float take_2,
    float unbias_1, float unbias_2, float epsilon, float decay) {
    factor *= clipping(squared_norm, limit, margin);
    WARPS(index, count) {
        const size *piece = pieces + 4 * index;
        float of_weights = 0, of_direction = 0, own_decay = piece[3] & IS_DECAYED ? decay : 0;
        for (size i = piece[0] + lane(); i < piece[1]; i += 32) {
            float g = factor * gradient[i], weight = weights[i], m = first[i], v = second[i];
            first[i] = m += take_1 * (g - m);
            second[i] = v += take_2 * (g * g - v);
            float direction = m * unbias_1 / (sqrtf(v * unbias_2) + epsilon) + own_decay * weight;
            gradient[i] = direction;
            of_weights += weight * weight, of_direction += direction * direction;
        }
        of_weights = warp_sum(of_weights), of_direction = warp_sum(of_direction);
        if (lane() < 2) atomicAdd(norms + 2 * piece[2] + lane(), (double)(lane() ? of_direction : of_weights));
    }
}

KERNEL(adam_update)(
    float *weights INDEXED, float *direction INDEXED, const double *norms INDEXED,
    const size *pieces HOLDS(4 * count), size count, float rate) {
    WARPS(index, count) {
        const size *piece = pieces + 4 * index;
        double above = norms[2 * piece[2]], below = norms[2 * piece[2] + 1];
        bool is_scaled = piece[3] & HAS_TRUST_RATIO && above != 0 && below != 0;
        float step = is_scaled ? rate * sqrt(above / below) : rate;
        for (size i = piece[0] + lane(); i < piece[1]; i += 32) {
            weights[i] -= step * direction[i];
            direction[i] = 0;
        }
    }
}

KERNEL(nesterov_update)(
    float *weights HOLDS(len), float *gradient HOLDS(len), float *velocity HOLDS(len), size len,
    float factor, const double *squared_norm MAY_HOLD(1), float limit, float margin, float rate,
    float momentum, float decay) {
    factor *= clipping(squared_norm, limit, margin);
    EACH(i, len) {
        float g = factor * gradient[i] + decay * weights[i], v = momentum * velocity[i] + g;
        weights[i] -= rate * (g + momentum * v);
        velocity[i] = v, gradient[i] = 0;
    }
}

KERNEL(lerp_towards)(
    float *average HOLDS(len), const float *target HOLDS(len), size len, float share) {
    EACH(i, len) average[i] += share * (target[i] - average[i]);
}
