// 3 x 3 x 3 convolutions by their definition, for a shape that cuDNN refuses. They are slow.
// Volumes are [sample, depth, height, width, channel], and filters are [output, tap, input].

struct Sides {
    size depth, height, width;
};

HELPER Sides strided(Sides sides, size stride) {
    return {(sides.depth + stride - 1) / stride, (sides.height + stride - 1) / stride,
            (sides.width + stride - 1) / stride};
}

// A voxel by its coordinates. One before the edge wraps round, and so lies outside too.
struct Voxel {
    size sample, z, y, x;
    __device__ bool lies_in(Sides sides) const {
        return z < sides.depth && y < sides.height && x < sides.width;
    }
    __device__ size index_in(Sides sides) const {
        return ((sample * sides.depth + z) * sides.height + y) * sides.width + x;
    }
};

HELPER Voxel voxel_at(size index, Sides sides) {
    size line = index / sides.width, plane = line / sides.height;
    return {plane / sides.depth, plane % sides.depth, line % sides.height, index % sides.width};
}

// The input voxel that a tap of an output voxel reads.
HELPER Voxel read_by(Voxel output, size tap, size stride) {
    return {output.sample, stride * output.z + tap / 9 - 1, stride * output.y + tap / 3 % 3 - 1,
            stride * output.x + tap % 3 - 1};
}

KERNEL(convolve_directly)(
    real *y HOLDS(output_voxels * outputs),
    const real *x HOLDS(samples * depth * height * width * inputs),
    const real *filter HOLDS(27 * inputs * outputs), size samples, size depth, size height,
    size width, size inputs, size outputs, size stride, size output_voxels) {
    Sides sides = {depth, height, width};
    EACH(i, output_voxels * outputs) {
        Voxel target = voxel_at(i / outputs, strided(sides, stride));
        float sum = 0;
        for (size tap = 0; tap < 27; tap++) {
            Voxel source = read_by(target, tap, stride);
            if (!source.lies_in(sides)) continue;
            const real *values = x + source.index_in(sides) * inputs;
            const real *weights = filter + (i % outputs * 27 + tap) * inputs;
            for (size input = 0; input < inputs; input++) sum += values[input] * weights[input];
        }
        y[i] = sum;
    }
}

KERNEL(input_gradient_directly)(
    const real *y HOLDS(output_voxels * outputs),
    real *x HOLDS(samples * depth * height * width * inputs),
    const real *filter HOLDS(27 * inputs * outputs), size samples, size depth, size height,
    size width, size inputs, size outputs, size stride, size output_voxels) {
    Sides sides = {depth, height, width}, output_sides = strided(sides, stride);
    EACH(i, samples * depth * height * width * inputs) {
        Voxel source = voxel_at(i / inputs, sides);
        float sum = 0;
        for (size tap = 0; tap < 27; tap++) {
            Voxel spread = {source.sample, source.z + 1 - tap / 9, source.y + 1 - tap / 3 % 3, source.x + 1 - tap % 3};
            Voxel target = {source.sample, spread.z / stride, spread.y / stride, spread.x / stride};
            if (spread.z % stride || spread.y % stride || spread.x % stride) continue;
            if (!target.lies_in(output_sides)) continue;
            const real *gradients = y + target.index_in(output_sides) * outputs;
            for (size output = 0; output < outputs; output++) {
                sum += gradients[output] * filter[(output * 27 + tap) * inputs + i % inputs];
            }
        }
        x[i] = sum;
    }
}

KERNEL(filter_gradient_directly)(
    const real *y HOLDS(output_voxels * outputs),
    const real *x HOLDS(samples * depth * height * width * inputs),
    real *filter HOLDS(27 * inputs * outputs), size samples, size depth, size height, size width,
    size inputs, size outputs, size stride, size output_voxels) {
    Sides sides = {depth, height, width};
    WARPS(i, outputs * 27 * inputs) {
        float sum = 0;
        for (size voxel = lane(); voxel < output_voxels; voxel += 32) {
            Voxel source = read_by(voxel_at(voxel, strided(sides, stride)), i / inputs % 27, stride);
            if (!source.lies_in(sides)) continue;
            sum += y[voxel * outputs + i / (27 * inputs)] * x[source.index_in(sides) * inputs + i % inputs];
        }
        sum = warp_sum(sum);
        if (!lane()) filter[i] = sum;
    }
}
