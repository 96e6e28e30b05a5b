// Attention between its matrix products. A part is one head on one sequence. `starts` has the first
// row of each sequence and the end, and parts are padded with zeros to `longest` rows.

struct PartRow {
    size part, row, length, token;
};

HELPER PartRow part_row(size index, const u32 *starts, size heads, size longest) {
    size part = index / longest, row = index % longest, first = starts[part / heads];
    return {part, row, starts[part / heads + 1] - first, first + row};
}

// From [token, head, width] to [part, longest, width]. Each head of x serves `group` parts in a row.
KERNEL(split_grouped_heads)(
    real *parts HOLDS(rows * width), const real *x INDEXED,
    const u32 *starts HOLDS(rows / longest / heads + 1), size rows, size heads, size group,
    size longest, size width) {
    size column = stripe_column(width);
    STRIPE(index, rows, width) {
        PartRow at = part_row(index, starts, heads, longest);
        const real *source = x + (at.token * heads + at.part % heads) / group * width;
        Pack values = at.row < at.length ? load(source, column, width) : Pack{};
        store(parts + index * width, column, width, values);
    }
}

// The way back. The first part of each group sums all of the group.
KERNEL(join_grouped_heads)(
    real *x INDEXED, const real *parts HOLDS(rows * width),
    const u32 *starts HOLDS(rows / longest / heads + 1), size rows, size heads, size group,
    size longest, size width) {
    size column = stripe_column(width);
    STRIPE(index, rows, width) {
        PartRow at = part_row(index, starts, heads, longest);
        if (at.row >= at.length || at.part % group != 0) continue;
        Pack sum = {};
        for (size member = 0; member < group; member++) {
            Pack term = load(parts + (index + member * longest) * width, column, width);
            PACKED(j) sum[j] += term[j];
        }
        store(x + (at.token * heads + at.part % heads) / group * width, column, width, sum);
    }
}

// The keys that a query sees. One that is padding sees none.
HELPER size keys_of(PartRow query, const u32 *starts, size heads) {
    return query.row < query.length ? starts[query.part / heads + 1] - starts[query.part / heads] : 0;
}

// The scores, [part, query, key], become probabilities, and `kept` has those after dropout.
// Under a causal mask the last query sees all keys, and each earlier query sees one fewer.
KERNEL(masked_softmax)(
    real *scores HOLDS(rows * longest), real *kept HOLDS(rows * longest),
    const u32 *query_starts HOLDS(rows / queries / heads + 1),
    const u32 *starts HOLDS(rows / queries / heads + 1), size rows, size heads, size queries,
    size longest, float scale, Mask mask, u32 is_causal) {
    WARPS(index, rows) {
        PartRow at = part_row(index, query_starts, heads, queries);
        size length = keys_of(at, starts, heads), start = index * longest;
        size visible = is_causal && length ? length - (at.length - 1 - at.row) : length;
        float log_sum = log_sum_exp(scores + start, visible, scale);
        Mask own = mask.at(at.part);
        ALONG(column, longest) {
            Pack p = load(scores + start, column, visible);
            PACKED(j) p[j] = column + j < visible ? exponential(scale * p[j] - log_sum) : 0;
            store(scores + start, column, longest, p);
            PACKED(j) p[j] *= own(at.row * length + column + j);
            store(kept + start, column, longest, p);
        }
    }
}

// The gradient of the kept probabilities becomes that of the scores, and the probabilities the kept ones.
KERNEL(attention_softmax_backward)(
    real *gradient HOLDS(rows * longest), real *probabilities HOLDS(rows * longest),
    const u32 *query_starts HOLDS(rows / queries / heads + 1),
    const u32 *starts HOLDS(rows / queries / heads + 1), size rows, size heads, size queries,
    size longest, float scale, Mask mask) {
    WARPS(index, rows) {
        PartRow at = part_row(index, query_starts, heads, queries);
        size start = index * longest, first = at.row * keys_of(at, starts, heads);
        Mask own = mask.at(at.part);
        float mean = 0;
        ALONG(column, longest) {
            Pack d = load(gradient + start, column, longest);
            Pack p = load(probabilities + start, column, longest);
            PACKED(j) mean += d[j] * own(first + column + j) * p[j];
        }
        mean = warp_sum(mean);
        ALONG(column, longest) {
            Pack d = load(gradient + start, column, longest);
            Pack p = load(probabilities + start, column, longest);
            PACKED(j) {
                float factor = own(first + column + j);
                d[j] = scale * p[j] * (d[j] * factor - mean);
                p[j] *= factor;
            }
            store(gradient + start, column, longest, d);
            store(probabilities + start, column, longest, p);
        }
    }
}
