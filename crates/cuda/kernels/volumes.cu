// What lies between the convolutions of a U-Net. Volumes are [voxel, channel].

// Where an element of cuDNN's filter, [output, tap, input], lies in PyTorch's, [output, input, tap].
HELPER size in_weights(size i, size inputs) {
    return (i / (27 * inputs) * inputs + i % inputs) * 27 + i / inputs % 27;
}

KERNEL(make_filter)(real *filter, const float *weights, size len, size inputs) {
    EACH(i, len) filter[i] = weights[in_weights(i, inputs)];
}

KERNEL(add_filter_gradient)(float *d_weights, const real *d_filter, size len, size inputs) {
    EACH(i, len) d_weights[in_weights(i, inputs)] += d_filter[i];
}

// Both sums are of the distance from the first voxel, so that a large mean does not swallow the variance.
KERNEL(instance_moments)(double *moments, const real *x, size voxels, size channels) {
    size column = stripe_column(channels);
    Pack origin = load(x, column, channels), sum = {}, squares = {};
    STRIPE(voxel, voxels, channels) {
        Pack value = load(x + voxel * channels, column, channels);
        PACKED(j) value[j] -= origin[j], sum[j] += value[j], squares[j] += value[j] * value[j];
    }
    add_atomically(moments, column, channels, sum);
    add_atomically(moments + channels, column, channels, squares);
}

// All means, then all reciprocal deviations.
KERNEL(instance_statistics)(float *statistics, const double *moments, const real *x, size voxels,
                            size channels, float epsilon) {
    EACH(c, channels) {
        double mean = moments[c] / voxels, variance = moments[channels + c] / voxels - mean * mean;
        statistics[c] = mean + (float)x[c];
        statistics[channels + c] = 1 / sqrtf(rectify(variance) + epsilon);
    }
}

// The norms of a stripe's eight channels.
struct Norms {
    Pack mean, scale, gain, offset;
    __device__ float normalised(int j, float x) { return (x - mean[j]) * scale[j]; }
    __device__ float output(int j, float x) { return fmaf(normalised(j, x), gain[j], offset[j]); }
};

HELPER Norms norms(const float *statistics, const float *gain, const float *offset, size channels) {
    size column = stripe_column(channels);
    return {load(statistics, column, channels), load(statistics + channels, column, channels),
            load(gain, column, channels), load(offset, column, channels)};
}

// With ReLU.
KERNEL(instance_norm)(real *y, const real *x, const float *statistics, const float *gain,
                      const float *offset, size voxels, size channels) {
    size column = stripe_column(channels);
    Norms own = norms(statistics, gain, offset, channels);
    STRIPE(voxel, voxels, channels) {
        Pack value = load(x + voxel * channels, column, channels);
        PACKED(j) value[j] = rectify(own.output(j, value[j]));
        store(y + voxel * channels, column, channels, value);
    }
}

// This sample's gradients of all gains, then of all offsets.
KERNEL(instance_norm_sums)(float *sums, const real *dy, const real *x, const float *statistics,
                           const float *gain, const float *offset, size voxels, size channels) {
    size column = stripe_column(channels);
    Norms own = norms(statistics, gain, offset, channels);
    Pack of_gain = {}, of_offset = {};
    STRIPE(voxel, voxels, channels) {
        Pack value = load(x + voxel * channels, column, channels);
        Pack gradient = load(dy + voxel * channels, column, channels);
        PACKED(j) if (own.output(j, value[j]) > 0) {
            of_gain[j] += gradient[j] * own.normalised(j, value[j]), of_offset[j] += gradient[j];
        }
    }
    add_atomically(sums, column, channels, of_gain);
    add_atomically(sums + channels, column, channels, of_offset);
}

KERNEL(instance_norm_backward)(real *dy, float *d_gain, float *d_offset, const float *sums,
                               const real *x, const float *statistics, const float *gain,
                               const float *offset, size voxels, size channels) {
    EACH(c, channels) d_gain[c] += sums[c], d_offset[c] += sums[channels + c];
    size column = stripe_column(channels);
    Norms own = norms(statistics, gain, offset, channels);
    Pack along = load(sums, column, channels), mean = load(sums + channels, column, channels);
    PACKED(j) along[j] /= voxels, mean[j] /= voxels;
    STRIPE(voxel, voxels, channels) {
        Pack value = load(x + voxel * channels, column, channels);
        Pack gradient = load(dy + voxel * channels, column, channels);
        PACKED(j) {
            float passed = own.output(j, value[j]) > 0 ? gradient[j] : 0;
            float centred = passed - mean[j] - own.normalised(j, value[j]) * along[j];
            gradient[j] = own.gain[j] * own.scale[j] * centred;
        }
        store(dy + voxel * channels, column, channels, gradient);
    }
}

// One of the eight voxels that a coarse one turns into. The sides are those of the coarse volume.
HELPER size fine_voxel(size coarse, int corner, size height, size width) {
    size x = coarse % width, y = coarse / width % height, z = coarse / width / height;
    return ((2 * z + corner / 4) * 2 * height + 2 * y + corner / 2 % 2) * 2 * width + 2 * x + corner % 2;
}

// Finishes a transposed convolution from its products, [coarse voxel, channel, corner], and sets the skip beside it.
KERNEL(upsample)(real *joined, const real *products, const real *skip, const float *bias, size voxels,
                 size height, size width, size channels) {
    size c = stripe_column(8 * channels) / 8;
    STRIPE(voxel, voxels, 8 * channels) {
        Pack corners = load(products + 8 * (voxel * channels + c), 0, 8);
        PACKED(j) {
            size fine = fine_voxel(voxel, j, height, width) * channels;
            joined[2 * fine + c] = corners[j] + bias[c];
            joined[2 * fine + channels + c] = skip[fine + c];
        }
    }
}

KERNEL(upsample_backward)(real *d_products, real *d_skip, float *d_bias, const real *d_joined,
                          size voxels, size height, size width, size channels) {
    size c = stripe_column(8 * channels) / 8;
    float sum = 0;
    STRIPE(voxel, voxels, 8 * channels) {
        Pack corners;
        PACKED(j) {
            size fine = fine_voxel(voxel, j, height, width) * channels;
            sum += corners[j] = d_joined[2 * fine + c];
            d_skip[fine + c] = d_joined[2 * fine + channels + c];
        }
        store(d_products + 8 * (voxel * channels + c), 0, 8, corners);
    }
    atomicAdd(d_bias + c, sum);
}
