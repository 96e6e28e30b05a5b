// Flash attention (Dao, 2023) on packed sequences. The scores never leave the registers, so the
// backward pass computes them again, from each query's log of the sum of exponentials.
//
// Inputs are [token, head, width]. A block takes 128 rows of one head of one sequence, 16 for each warp.
// No kernel adds atomically: one finds the queries' gradient, and another those of keys and values.

#if BF16

const int BLOCK_ROWS = 16 * BLOCK_THREADS / 32;
// The keys that the forward pass takes at a time, and the rows that the backward passes do.
const int FORWARD_ROWS = 64;
const int BACKWARD_ROWS = 32;

struct Attention {
    const real *query, *key, *value;
    // The first row of each sequence, and then the number of rows.
    const u32 *query_starts, *key_starts;
    // So many query heads in a row share one head of keys and values.
    u32 heads, group;
    // The blocks for each head of a sequence, which are enough for the longest.
    u32 tiles;
    float scale;
    Mask mask;
    bool is_causal;
};

// One query head on one sequence.
template <int WIDTH> struct Head {
    int queries, keys;
    // A query sees the keys up to its own number plus this.
    int lead;
    // Where its first query has its log of the sum, and where it starts in the arrays of queries and of keys.
    size first_sum, query_offset, key_offset;
    u32 heads, query_stride, key_stride;
    Mask mask;

    __device__ Head(const Attention &all, u32 sequence, u32 head) {
        u32 first_query = all.query_starts[sequence], first_key = all.key_starts[sequence];
        queries = all.query_starts[sequence + 1] - first_query;
        keys = all.key_starts[sequence + 1] - first_key;
        lead = all.is_causal ? keys - queries : keys;
        heads = all.heads;
        query_stride = heads * WIDTH;
        key_stride = query_stride / all.group;
        first_sum = (size)first_query * heads + head;
        query_offset = first_sum * WIDTH;
        key_offset = (size)first_key * key_stride + head / all.group * WIDTH;
        mask = all.mask.at(sequence * heads + head);
    }
    __device__ Rows of_queries(const real *array) const { return {array + query_offset, query_stride, queries}; }
    __device__ Rows of_keys(const real *array) const { return {array + key_offset, key_stride, keys}; }
    __device__ size sum_of(int query) const { return first_sum + (size)query * heads; }
    __device__ bool sees(int query, int key) const { return key < keys && key <= query + lead; }
    __device__ float dropout(int query, int key) const { return mask((u32)query * keys + key); }
    // The keys that any of a block's queries sees.
    __device__ int keys_seen_from(int first_query) const {
        int last = first_query + BLOCK_ROWS + lead;
        return last < keys ? last : keys;
    }
    __device__ void store_queries(real *array, Sums<WIDTH> &sums, int first) const {
        sums.store(array + query_offset + (size)first * query_stride, query_stride, queries - first);
    }
    __device__ void store_keys(real *array, Sums<WIDTH> &sums, int first) const {
        sums.store(array + key_offset + (size)first * key_stride, key_stride, keys - first);
    }
};

HELPER int first_row_of_warp() { return 16 * (threadIdx.x / 32); }

// Under a causal mask the last queries have the most work, so their blocks start first.
HELPER int first_query_of_block(const Attention &all) {
    return BLOCK_ROWS * (all.tiles - 1 - blockIdx.x % all.tiles);
}

template <int WIDTH> HELPER Head<WIDTH> query_head_of_block(const Attention &all) {
    u32 part = blockIdx.x / all.tiles;
    return Head<WIDTH>(all, part / all.heads, part % all.heads);
}

template <int WIDTH> HELPER void flash_forward(real *context, float *log_sums, const Attention all) {
    __shared__ Tile<FORWARD_ROWS, WIDTH> keys, values;
    const int CHUNKS = FORWARD_ROWS / 16;
    const Head<WIDTH> head = query_head_of_block<WIDTH>(all);
    if (first_query_of_block(all) >= head.queries) return;
    int first_query = first_query_of_block(all) + first_row_of_warp();
    int seen_keys = head.keys_seen_from(first_query_of_block(all));

    keys.start_filling(head.of_keys(all.key));
    LeftFactor<WIDTH> queries(head.of_queries(all.query).from(first_query));
    Sums<WIDTH> output;
    // For each of this lane's two rows: the largest score so far, and its part of the sum of exponentials below that.
    float largest[2] = {LOWEST, LOWEST}, total[2] = {};
    for (int first_key = 0; first_key < seen_keys; first_key += FORWARD_ROWS) {
        // The values arrive while the scores are computed, and the next keys while the values are used.
        finish_copies();
        __syncthreads();
        values.start_filling(head.of_keys(all.value).from(first_key));
        Sums<16> scores[CHUNKS];
        UNROLLED(chunk, CHUNKS) scores[chunk] = keys.dots_with(queries, 16 * chunk);
        finish_copies();
        __syncthreads();
        if (first_key + FORWARD_ROWS < seen_keys) {
            keys.start_filling(head.of_keys(all.key).from(first_key + FORWARD_ROWS));
        }

        float new_largest[2] = {largest[0], largest[1]};
        UNROLLED(tile, 2 * CHUNKS) UNROLLED(element, 4) {
            float &score = scores[tile / 2].at[tile % 2][element];
            bool is_seen = head.sees(first_query + sum_row(element), first_key + 8 * tile + sum_column(element));
            score = is_seen ? all.scale * score : LOWEST;
            new_largest[element / 2] = fmaxf(new_largest[element / 2], score);
        }
        UNROLLED(row, 2) {
            new_largest[row] = row_max(new_largest[row]);
            float shrinking = exponential(largest[row] - new_largest[row]);
            largest[row] = new_largest[row];
            total[row] *= shrinking;
            UNROLLED(tile, WIDTH / 8) UNROLLED(column, 2) output.at[tile][2 * row + column] *= shrinking;
        }
        UNROLLED(tile, 2 * CHUNKS) UNROLLED(element, 4) {
            float &score = scores[tile / 2].at[tile % 2][element];
            score = exponential(score - largest[element / 2]);
            total[element / 2] += score;
            score *= head.dropout(first_query + sum_row(element), first_key + 8 * tile + sum_column(element));
        }
        UNROLLED(chunk, CHUNKS) values.add_weighted(output, scores[chunk], 16 * chunk);
    }

    UNROLLED(row, 2) {
        float sum = row_sum(total[row]), share = 1 / sum;
        UNROLLED(tile, WIDTH / 8) UNROLLED(column, 2) output.at[tile][2 * row + column] *= share;
        int query = first_query + sum_row(2 * row);
        if (query < head.queries && !lane_in_group()) log_sums[head.sum_of(query)] = largest[row] + logf(sum);
    }
    head.store_queries(context, output, first_query);
}

HELPER float dot_of_pairs(u32 a, u32 b) {
    return __uint_as_float(a << 16) * __uint_as_float(b << 16) +
           __uint_as_float(a & 0xffff0000) * __uint_as_float(b & 0xffff0000);
}

// Also finds each query's mean of its probabilities' gradients, which is its context times the gradient of that.
template <int WIDTH>
HELPER void flash_query_gradient(real *d_query, float *means, const real *d_context, const real *context,
                                 const float *log_sums, const Attention all) {
    // One of each is filled while the other is used.
    __shared__ Tile<BACKWARD_ROWS, WIDTH> keys[2], values[2];
    const Head<WIDTH> head = query_head_of_block<WIDTH>(all);
    if (first_query_of_block(all) >= head.queries) return;
    int first_query = first_query_of_block(all) + first_row_of_warp();
    int seen_keys = head.keys_seen_from(first_query_of_block(all));

    keys[0].start_filling(head.of_keys(all.key));
    values[0].start_filling(head.of_keys(all.value));
    LeftFactor<WIDTH> d_outputs(head.of_queries(d_context).from(first_query));
    LeftFactor<WIDTH> outputs(head.of_queries(context).from(first_query));
    float mean[2] = {}, log_sum[2];
    UNROLLED(step, WIDTH / 16) UNROLLED(word, 4) {
        mean[word % 2] += dot_of_pairs(outputs.words[step][word], d_outputs.words[step][word]);
    }
    UNROLLED(row, 2) {
        int query = first_query + sum_row(2 * row);
        mean[row] = row_sum(mean[row]);
        log_sum[row] = query < head.queries ? log_sums[head.sum_of(query)] : 0;
        if (query < head.queries && !lane_in_group()) means[head.sum_of(query)] = mean[row];
    }

    LeftFactor<WIDTH> queries(head.of_queries(all.query).from(first_query));
    Sums<WIDTH> gradient;
    for (int first_key = 0, stage = 0; first_key < seen_keys; first_key += BACKWARD_ROWS, stage ^= 1) {
        finish_copies();
        __syncthreads();
        if (first_key + BACKWARD_ROWS < seen_keys) {
            keys[stage ^ 1].start_filling(head.of_keys(all.key).from(first_key + BACKWARD_ROWS));
            values[stage ^ 1].start_filling(head.of_keys(all.value).from(first_key + BACKWARD_ROWS));
        }
        UNROLLED(chunk, BACKWARD_ROWS / 16) {
            Sums<16> scores = keys[stage].dots_with(queries, 16 * chunk);
            Sums<16> d_kept = values[stage].dots_with(d_outputs, 16 * chunk);
            UNROLLED(tile, 2) UNROLLED(element, 4) {
                int query = first_query + sum_row(element);
                int key = first_key + 16 * chunk + 8 * tile + sum_column(element);
                float &score = scores.at[tile][element];
                float probability = head.sees(query, key) ? exponential(all.scale * score - log_sum[element / 2]) : 0;
                float d_probability = d_kept.at[tile][element] * head.dropout(query, key);
                score = all.scale * probability * (d_probability - mean[element / 2]);
            }
            keys[stage].add_weighted(gradient, scores, 16 * chunk);
        }
    }
    head.store_queries(d_query, gradient, first_query);
}

// Here the rows of the scores are keys, and their columns are queries.
template <int WIDTH>
HELPER void flash_key_gradients(real *d_key, real *d_value, const real *d_context, const float *means,
                                const float *log_sums, const Attention all) {
    __shared__ Tile<BACKWARD_ROWS, WIDTH> queries[2], d_outputs[2];
    u32 part = blockIdx.x / all.tiles, key_heads = all.heads / all.group;
    u32 sequence = part / key_heads, first_head = part % key_heads * all.group;
    Head<WIDTH> head(all, sequence, first_head);
    int first_key_of_block = BLOCK_ROWS * (blockIdx.x % all.tiles);
    if (first_key_of_block >= head.keys) return;
    int first_key = first_key_of_block + first_row_of_warp();
    int first_seeing = first_key_of_block > head.lead ? first_key_of_block - head.lead : 0;

    LeftFactor<WIDTH> keys(head.of_keys(all.key).from(first_key));
    LeftFactor<WIDTH> values(head.of_keys(all.value).from(first_key));
    Sums<WIDTH> of_keys, of_values;
    for (u32 member = 0; member < all.group; member++) {
        head = Head<WIDTH>(all, sequence, first_head + member);
        __syncthreads();
        queries[0].start_filling(head.of_queries(all.query).from(first_seeing));
        d_outputs[0].start_filling(head.of_queries(d_context).from(first_seeing));
        for (int first = first_seeing, stage = 0; first < head.queries; first += BACKWARD_ROWS, stage ^= 1) {
            finish_copies();
            __syncthreads();
            if (first + BACKWARD_ROWS < head.queries) {
                queries[stage ^ 1].start_filling(head.of_queries(all.query).from(first + BACKWARD_ROWS));
                d_outputs[stage ^ 1].start_filling(head.of_queries(d_context).from(first + BACKWARD_ROWS));
            }
            // Unrolled, this loop would need more registers than there are.
            _Pragma("unroll 1") for (int chunk = 0; chunk < BACKWARD_ROWS; chunk += 16) {
                Sums<16> scores = queries[stage].dots_with(keys, chunk);
                Sums<16> d_kept = d_outputs[stage].dots_with(values, chunk);
                UNROLLED(tile, 2) UNROLLED(element, 4) {
                    int key = first_key + sum_row(element);
                    int query = first + chunk + 8 * tile + sum_column(element);
                    float kept = 0, d_score = 0;
                    if (query < head.queries && head.sees(query, key)) {
                        float score = all.scale * scores.at[tile][element];
                        float probability = exponential(score - log_sums[head.sum_of(query)]);
                        kept = probability * head.dropout(query, key);
                        d_score = all.scale * (kept * d_kept.at[tile][element] - probability * means[head.sum_of(query)]);
                    }
                    // The two matrices become the kept probabilities, and the gradient of the scores.
                    scores.at[tile][element] = kept;
                    d_kept.at[tile][element] = d_score;
                }
                d_outputs[stage].add_weighted(of_values, scores, chunk);
                queries[stage].add_weighted(of_keys, d_kept, chunk);
            }
        }
    }
    head.store_keys(d_key, of_keys, first_key);
    head.store_keys(d_value, of_values, first_key);
}

// Each width has kernels of its own, so that the narrower does not take the registers of the wider.
#define ATTENTION {query, key, value, query_starts, key_starts, (u32)heads, (u32)group, (u32)tiles, scale, mask, is_causal != 0}

BF16_KERNEL(flash_forward_64)(
    real *context HOLDS(query_rows * heads * 64), float *log_sums HOLDS(query_rows * heads),
    const real *query HOLDS(query_rows * heads * 64),
    const real *key HOLDS(key_rows * heads / group * 64),
    const real *value HOLDS(key_rows * heads / group * 64),
    const u32 *query_starts HOLDS(sequences + 1), const u32 *key_starts HOLDS(sequences + 1),
    size query_rows, size key_rows, size sequences, size heads, size group, size tiles, float scale,
    Mask mask, u32 is_causal) {
    flash_forward<64>(context, log_sums, ATTENTION);
}

BF16_KERNEL(flash_query_gradient_64)(
    real *d_query HOLDS(query_rows * heads * 64), float *means HOLDS(query_rows * heads),
    const real *d_context HOLDS(query_rows * heads * 64),
    const real *context HOLDS(query_rows * heads * 64),
    const float *log_sums HOLDS(query_rows * heads),
    const real *query HOLDS(query_rows * heads * 64),
    const real *key HOLDS(key_rows * heads / group * 64),
    const real *value HOLDS(key_rows * heads / group * 64),
    const u32 *query_starts HOLDS(sequences + 1), const u32 *key_starts HOLDS(sequences + 1),
    size query_rows, size key_rows, size sequences, size heads, size group, size tiles, float scale,
    Mask mask, u32 is_causal) {
    flash_query_gradient<64>(d_query, means, d_context, context, log_sums, ATTENTION);
}

BF16_KERNEL(flash_key_gradients_64)(
    real *d_key HOLDS(key_rows * heads / group * 64),
    real *d_value HOLDS(key_rows * heads / group * 64),
    const real *d_context HOLDS(query_rows * heads * 64),
    const float *means HOLDS(query_rows * heads), const float *log_sums HOLDS(query_rows * heads),
    const real *query HOLDS(query_rows * heads * 64),
    const real *key HOLDS(key_rows * heads / group * 64),
    const real *value HOLDS(key_rows * heads / group * 64),
    const u32 *query_starts HOLDS(sequences + 1), const u32 *key_starts HOLDS(sequences + 1),
    size query_rows, size key_rows, size sequences, size heads, size group, size tiles, float scale,
    Mask mask, u32 is_causal) {
    flash_key_gradients<64>(d_key, d_value, d_context, means, log_sums, ATTENTION);
}

BF16_KERNEL(flash_forward_128)(
    real *context HOLDS(query_rows * heads * 128), float *log_sums HOLDS(query_rows * heads),
    const real *query HOLDS(query_rows * heads * 128),
    const real *key HOLDS(key_rows * heads / group * 128),
    const real *value HOLDS(key_rows * heads / group * 128),
    const u32 *query_starts HOLDS(sequences + 1), const u32 *key_starts HOLDS(sequences + 1),
    size query_rows, size key_rows, size sequences, size heads, size group, size tiles, float scale,
    Mask mask, u32 is_causal) {
    flash_forward<128>(context, log_sums, ATTENTION);
}

BF16_KERNEL(flash_query_gradient_128)(
    real *d_query HOLDS(query_rows * heads * 128), float *means HOLDS(query_rows * heads),
    const real *d_context HOLDS(query_rows * heads * 128),
    const real *context HOLDS(query_rows * heads * 128),
    const float *log_sums HOLDS(query_rows * heads),
    const real *query HOLDS(query_rows * heads * 128),
    const real *key HOLDS(key_rows * heads / group * 128),
    const real *value HOLDS(key_rows * heads / group * 128),
    const u32 *query_starts HOLDS(sequences + 1), const u32 *key_starts HOLDS(sequences + 1),
    size query_rows, size key_rows, size sequences, size heads, size group, size tiles, float scale,
    Mask mask, u32 is_causal) {
    flash_query_gradient<128>(d_query, means, d_context, context, log_sums, ATTENTION);
}

BF16_KERNEL(flash_key_gradients_128)(
    real *d_key HOLDS(key_rows * heads / group * 128),
    real *d_value HOLDS(key_rows * heads / group * 128),
    const real *d_context HOLDS(query_rows * heads * 128),
    const float *means HOLDS(query_rows * heads), const float *log_sums HOLDS(query_rows * heads),
    const real *query HOLDS(query_rows * heads * 128),
    const real *key HOLDS(key_rows * heads / group * 128),
    const real *value HOLDS(key_rows * heads / group * 128),
    const u32 *query_starts HOLDS(sequences + 1), const u32 *key_starts HOLDS(sequences + 1),
    size query_rows, size key_rows, size sequences, size heads, size group, size tiles, float scale,
    Mask mask, u32 is_causal) {
    flash_key_gradients<128>(d_key, d_value, d_context, means, log_sums, ATTENTION);
}

#endif
