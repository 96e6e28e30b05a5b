// What lies between the convolutions of a U-Net. Volumes are [voxel, channel].

// Where an element of cuDNN's filter, [output, tap, input], lies in PyTorch's, [output, input, tap].
// The filter may have channels of zeros beyond those of the weights, which lie nowhere.
HELPER bool in_weights(size &place, size i, size outputs, size inputs, size filter_inputs) {
    size output = i / (27 * filter_inputs), tap = i / filter_inputs % 27, input = i % filter_inputs;
    place = (output * inputs + input) * 27 + tap;
    return output < outputs && input < inputs;
}

KERNEL(make_filter)(
    real *filter HOLDS(len), const float *weights HOLDS(27 * outputs * inputs), size len,
    size outputs, size inputs, size filter_inputs) {
    EACH(i, len) {
        size place;
        filter[i] = in_weights(place, i, outputs, inputs, filter_inputs) ? weights[place] : 0.f;
    }
}

KERNEL(add_filter_gradient)(
    float *d_weights HOLDS(27 * outputs * inputs), const real *d_filter HOLDS(len), size len,
    size outputs, size inputs, size filter_inputs) {
    EACH(i, len) {
        size place;
        if (in_weights(place, i, outputs, inputs, filter_inputs)) d_weights[place] += d_filter[i];
    }
}

// In the kernels of instance norm, the second axis of the grid counts the samples.
HELPER size sample_index() { return blockIdx.y; }

// Both sums are of the distance from the first voxel, so that a large mean does not swallow the variance.
KERNEL(instance_moments)(
    double *moments HOLDS(2 * samples * channels), const real *x HOLDS(samples * voxels * channels),
    size samples, size voxels, size channels) {
    moments += sample_index() * 2 * channels;
    x += sample_index() * voxels * channels;
    size column = stripe_column(channels);
    Pack origin = load(x, column, channels), sum = {}, squares = {};
    STRIPE(voxel, voxels, channels) {
        Pack value = load(x + voxel * channels, column, channels);
        PACKED(j) value[j] -= origin[j], sum[j] += value[j], squares[j] += value[j] * value[j];
    }
    add_column_sums(moments, channels, sum);
    add_column_sums(moments + channels, channels, squares);
}

// For each sample all means, then all reciprocal deviations.
KERNEL(instance_statistics)(
    float *statistics HOLDS(2 * samples * channels),
    const double *moments HOLDS(2 * samples * channels),
    const real *x HOLDS(samples * voxels * channels), size samples, size voxels, size channels,
    float epsilon) {
    EACH(i, samples * channels) {
        size sample = i / channels, c = i % channels, first = 2 * sample * channels + c;
        double mean = moments[first] / voxels, variance = moments[first + channels] / voxels - mean * mean;
        statistics[first] = mean + (float)x[sample * voxels * channels + c];
        statistics[first + channels] = 1 / sqrtf(rectify(variance) + epsilon);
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
    statistics += sample_index() * 2 * channels;
    return {load(statistics, column, channels), load(statistics + channels, column, channels),
            load(gain, column, channels), load(offset, column, channels)};
}

// With ReLU.
KERNEL(instance_norm)(
    real *y HOLDS(samples * voxels * channels), const real *x HOLDS(samples * voxels * channels),
    const float *statistics HOLDS(2 * samples * channels), const float *gain HOLDS(channels),
    const float *offset HOLDS(channels), size samples, size voxels, size channels) {
    x += sample_index() * voxels * channels;
    y += sample_index() * voxels * channels;
    size column = stripe_column(channels);
    Norms own = norms(statistics, gain, offset, channels);
    STRIPE(voxel, voxels, channels) {
        Pack value = load(x + voxel * channels, column, channels);
        PACKED(j) value[j] = rectify(own.output(j, value[j]));
        store(y + voxel * channels, column, channels, value);
    }
}

// Each sample's gradients of all gains, then of all offsets.
KERNEL(instance_norm_sums)(
    float *sums HOLDS(2 * samples * channels), const real *dy HOLDS(samples * voxels * channels),
    const real *x HOLDS(samples * voxels * channels),
    const float *statistics HOLDS(2 * samples * channels), const float *gain HOLDS(channels),
    const float *offset HOLDS(channels), size samples, size voxels, size channels) {
    sums += sample_index() * 2 * channels;
    x += sample_index() * voxels * channels;
    dy += sample_index() * voxels * channels;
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
    add_column_sums(sums, channels, of_gain);
    add_column_sums(sums + channels, channels, of_offset);
}

KERNEL(instance_norm_backward)(
    real *dy HOLDS(samples * voxels * channels), float *d_gain HOLDS(channels),
    float *d_offset HOLDS(channels), const float *sums HOLDS(2 * samples * channels),
    const real *x HOLDS(samples * voxels * channels),
    const float *statistics HOLDS(2 * samples * channels), const float *gain HOLDS(channels),
    const float *offset HOLDS(channels), size samples, size voxels, size channels) {
    sums += sample_index() * 2 * channels;
    x += sample_index() * voxels * channels;
    dy += sample_index() * voxels * channels;
    EACH(c, channels) {
        atomicAdd(d_gain + c, sums[c]);
        atomicAdd(d_offset + c, sums[channels + c]);
    }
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
// A thread takes eight channels with their eight corners, so that it reads and writes whole packs.
KERNEL(upsample)(
    real *joined HOLDS(16 * voxels * channels), const real *products HOLDS(8 * voxels * channels),
    const real *skip HOLDS(8 * voxels * channels), const float *bias HOLDS(channels), size voxels,
    size height, size width, size channels) {
    size column = stripe_column(channels);
    Pack offset = load(bias, column, channels);
    STRIPE(voxel, voxels, channels) {
        Pack of_channel[8];
        PACKED(j) of_channel[j] = load(products + 8 * voxel * channels, 8 * (column + j), 8 * channels);
        PACKED(corner) {
            size fine = fine_voxel(voxel, corner, height, width) * channels;
            Pack upsampled;
            PACKED(j) upsampled[j] = of_channel[j][corner] + offset[j];
            store(joined + 2 * fine, column, channels, upsampled);
        }
        for (int corner = 0; corner < 8; corner++) {
            size fine = fine_voxel(voxel, corner, height, width) * channels;
            store(joined + 2 * fine + channels, column, channels, load(skip + fine, column, channels));
        }
    }
}

KERNEL(upsample_backward)(
    real *d_products HOLDS(8 * voxels * channels), real *d_skip HOLDS(8 * voxels * channels),
    float *d_bias HOLDS(channels), const real *d_joined HOLDS(16 * voxels * channels), size voxels,
    size height, size width, size channels) {
    size column = stripe_column(channels);
    Pack sum = {};
    STRIPE(voxel, voxels, channels) {
        Pack of_channel[8];
        PACKED(corner) {
            size fine = fine_voxel(voxel, corner, height, width) * channels;
            Pack gradient = load(d_joined + 2 * fine, column, channels);
            PACKED(j) sum[j] += of_channel[j][corner] = gradient[j];
            store(d_skip + fine, column, channels, load(d_joined + 2 * fine + channels, column, channels));
        }
        PACKED(j) store(d_products + 8 * voxel * channels, 8 * (column + j), 8 * channels, of_channel[j]);
    }
    add_column_sums(d_bias, channels, sum);
}
