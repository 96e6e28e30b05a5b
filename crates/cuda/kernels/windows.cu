// Sliding-window inference on a whole volume. A window's corner is given in two's complement, since
// it may lie before the volume's edge.

// The voxel of the volume under a voxel of a window. It returns false where the window overhangs.
HELPER bool under_window(size &place, Voxel own, Sides sides, u32 corner_z, u32 corner_y, u32 corner_x) {
    Voxel below = {0, (u32)own.z + corner_z, (u32)own.y + corner_y, (u32)own.x + corner_x};
    place = below.index_in(sides);
    return below.lies_in(sides);
}

KERNEL(cut_window)(
    real *window HOLDS(window_depth * window_height * window_width),
    const float *volume HOLDS(depth * height * width), size depth, size height, size width,
    size window_depth, size window_height, size window_width, u32 corner_z, u32 corner_y,
    u32 corner_x, float padding) {
    EACH(i, window_depth * window_height * window_width) {
        Voxel own = voxel_at(i, {window_depth, window_height, window_width});
        size place;
        bool is_inside = under_window(place, own, {depth, height, width}, corner_z, corner_y, corner_x);
        window[i] = is_inside ? volume[place] : padding;
    }
}

// A voxel's sums are its weighted logits, and then its weight. `weights` has the factors along each axis in turn.
KERNEL(blend_window)(
    float *sums HOLDS(depth * height * width * classes + depth * height * width),
    const real *logits HOLDS(window_depth * window_height * window_width * classes),
    const float *weights HOLDS(window_depth + window_height + window_width), size classes,
    size depth, size height, size width, size window_depth, size window_height, size window_width,
    u32 corner_z, u32 corner_y, u32 corner_x) {
    EACH(i, window_depth * window_height * window_width) {
        Voxel own = voxel_at(i, {window_depth, window_height, window_width});
        size place;
        if (!under_window(place, own, {depth, height, width}, corner_z, corner_y, corner_x)) continue;
        float weight = weights[own.z] * weights[window_depth + own.y] * weights[window_depth + window_height + own.x];
        float *of_voxel = sums + place * (classes + 1);
        for (size c = 0; c < classes; c++) of_voxel[c] += weight * logits[i * classes + c];
        of_voxel[classes] += weight;
    }
}

// For each class, the voxels that are both predicted and labelled as it, and the sum of those that
// are predicted and that are labelled. Both become NaN if a logit is not finite. So many warps share a class.
KERNEL(count_overlaps)(
    double *counts HOLDS(2 * classes), const float *sums HOLDS(voxels * classes + voxels),
    const u8 *labels HOLDS(voxels), size voxels, size classes, size warps) {
    WARPS(task, classes * warps) {
        size own = task / warps;
        float both = 0, either = 0;
        for (size i = task % warps * 32 + lane(); i < voxels; i += 32 * warps) {
            const float *logits = sums + i * (classes + 1);
            size likeliest = 0;
            float not_finite = 0;
            for (size c = 0; c < classes; c++) {
                if (logits[c] > logits[likeliest]) likeliest = c;
                not_finite += logits[c] - logits[c];
            }
            both += (likeliest == own && labels[i] == own) + not_finite;
            either += (likeliest == own) + (labels[i] == own) + not_finite;
        }
        both = warp_sum(both);
        either = warp_sum(either);
        if (lane() < 2) atomicAdd(counts + 2 * own + lane(), (double)(lane() ? either : both));
    }
}
