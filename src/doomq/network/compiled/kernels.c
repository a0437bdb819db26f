// The default network's layers and loss, forwards and backwards, for one CPU core.
//
// passes.py owns all memory and says what is called when. hatch_build.py compiles this file when doomq is installed.
// No row's result depends on how many rows there are.

#include <math.h>
#include <stdint.h>
#include <string.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#define FOR(i, count) for (long i = 0; i < (count); i++)
#define UNROLLED(i, count) _Pragma("clang loop unroll(full)") FOR(i, count)
#define INLINE static inline __attribute__((always_inline))

enum { LANES = 16, TILE = 6, STRIPS = 4 };  // a tile of sums fills most of the registers: one strip in AVX2, and four in AVX-512
typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4)));
typedef uint8_t Bytes __attribute__((vector_size(LANES), aligned(1)));

// A NumPy array of two axes. The distances between rows and between columns are in numbers.
typedef struct { float *data; long rows, columns, down, across; } Matrix;

INLINE float *row(const Matrix *m, long i) { return m->data + i * m->down; }

INLINE Matrix rows_of(const Matrix *m, long first, long count) {
    return (Matrix){row(m, first), count, m->columns, m->down, m->across};
}

INLINE long least(long a, long b) { return a < b ? a : b; }

// Unlike libm's, it can be vectorised. Cephes' polynomial, which is right to the last digit or so.
INLINE float exponential(float x) {
    x = x < -60 ? -60 : x > 60 ? 60 : x;
    float n = __builtin_rintf(x * 1.44269504f), r = fmaf(n, 2.12194440e-4f, fmaf(n, -0.693359375f, x));
    float p = 1.9875691500e-4f;
    p = fmaf(fmaf(fmaf(p, r, 1.3981999507e-3f), r, 8.3334519073e-3f), r, 4.1665795894e-2f);
    p = fmaf(fmaf(fmaf(fmaf(p, r, 1.6666665459e-1f), r, 0.5f), r, 1), r, 1);
    union { float number; uint32_t bits; } power = {n + 127 + 0x1p23f};  // its lowest bits are now n + 127
    power.bits <<= 23;
    return p * power.number;
}

INLINE float sigmoid(float x) { return 1 / (1 + exponential(-x)); }
INLINE float squash(float x) { return 2 * sigmoid(2 * x) - 1; }  // tanh

// Matrix products

// A product's right factor, in strips of LANES columns, each of which is then read straight through.
void pack(float *restrict packed, const Matrix *b) {
    const long rows = b->rows, down = b->down, across = b->across;
    for (long j = 0; j < b->columns; j += LANES, packed += rows * LANES) {
        const float *strip = b->data + j * across;
        const long width = least(LANES, b->columns - j);
        if (width == LANES && across == 1) FOR(k, rows) ((Vector *)packed)[k] = *(Vector *)(strip + k * down);
        else if (width == LANES) FOR(k, rows) FOR(n, LANES) packed[k * LANES + n] = strip[k * down + n * across];
        else FOR(k, rows) FOR(n, LANES) packed[k * LANES + n] = n < width ? strip[k * down + n * across] : 0;
    }
}

// The sums of `height` rows and `strips` strips, from row i and column j.
INLINE void tile(const int height, const int strips, long i, long j, const Matrix *c, const Matrix *a,
                 const float *packed, const Matrix *start) {
    const long depth = a->columns, down = a->down, across = a->across, columns = c->columns;
    const Vector *right = (const Vector *)(packed + j * depth);
    const float *left = row(a, i);
    Vector sums[2 * TILE][STRIPS] = {0};
#pragma clang loop unroll_count(2)
    FOR(k, depth) UNROLLED(r, height) UNROLLED(s, strips) sums[r][s] += left[r * down + k * across] * right[s * depth + k];
    UNROLLED(r, height) UNROLLED(s, strips) {
        const long at = j + s * LANES;
        float *out = row(c, i + r) + at, *from = start ? row(start, i + r) + at : 0;
        if (s < strips - 1 || at + LANES <= columns) *(Vector *)out = from ? sums[r][s] + *(Vector *)from : sums[r][s];
        else {
            float last[LANES];
            *(Vector *)last = sums[r][s];
#pragma clang loop unroll(disable) vectorize(disable)
            FOR(n, columns - at) out[n] = from ? last[n] + from[n] : last[n];
        }
    }
}

// Whole rows, in tiles of at most `widest` strips.
INLINE void tiles(const int height, const int widest, long i, const Matrix *c, const Matrix *a, const float *packed,
                  const Matrix *start) {
    for (long j = 0, left; (left = (c->columns - j + LANES - 1) / LANES) > 0; j += LANES * least(left, widest)) {
        if (widest >= 4 && left >= 4) tile(height, 4, i, j, c, a, packed, start);
        else if (widest >= 3 && left >= 3) tile(height, 3, i, j, c, a, packed, start);
        else if (widest >= 2 && left >= 2) tile(height, 2, i, j, c, a, packed, start);
        else tile(height, 1, i, j, c, a, packed, start);
    }
}

INLINE void all_tiles(const int wide, const Matrix *c, const Matrix *a, const float *packed, const Matrix *start) {
    for (long i = 0, left; (left = c->rows - i);) {
        if (wide && left >= 2 * TILE && c->columns <= LANES) tiles(2 * TILE, 1, i, c, a, packed, start), i += 2 * TILE;
        else if (left >= TILE && left != 8) tiles(TILE, wide ? STRIPS : 1, i, c, a, packed, start), i += TILE;
        else if (left >= 4) tiles(4, wide ? STRIPS : 1, i, c, a, packed, start), i += 4;
        else tiles(1, STRIPS, i, c, a, packed, start), i += 1;
    }
}

int has_avx512;  // library.py sets it. Each sum is made in the same order either way, so no result depends on it

#ifdef __x86_64__
__attribute__((target("avx512f"), min_vector_width(512)))
#endif
static void wide_product(const Matrix *c, const Matrix *a, const float *packed, const Matrix *start) {
    all_tiles(1, c, a, packed, start);
}

// c = start + a b, where b is packed. `start` may be c itself, a bias that is repeated down the rows, or null.
void product(const Matrix *c, const Matrix *a, const float *packed, const Matrix *start) {
    if (has_avx512) wide_product(c, a, packed, start);
    else all_tiles(0, c, a, packed, start);
}

void sum_rows(float *restrict sums, const Matrix *m) {
    FOR(j, m->columns) sums[j] = 0;
    FOR(i, m->rows) FOR(j, m->columns) sums[j] += row(m, i)[j];
}

// Convolutions, each with its ReLU, a few windows at a time so that those stay in the cache

// Window i is `side` runs of numbers, `pitch` apart, the first of which is at starts[i]. A run fills whole vectors.
INLINE void gather(const Matrix *windows, const void *x, const float *mean, const long *starts, long side, long pitch) {
    const long run = windows->columns / side;
    FOR(i, windows->rows) FOR(y, side) {
        const long from = starts[i] + y * pitch;
        Vector *to = (Vector *)(row(windows, i) + y * run);
        if (mean) {  // of the pixels, which are bytes
            const Bytes *pixels = (const Bytes *)((const uint8_t *)x + from);
#pragma clang loop unroll(disable)
            FOR(n, run / LANES) to[n] = __builtin_convertvector(pixels[n], Vector) - ((Vector *)(mean + y * run))[n];
        } else {
#pragma clang loop unroll(disable)
            FOR(n, run / LANES) to[n] = ((const Vector *)((const float *)x + from))[n] + 0.0f;  // or it calls memcpy
        }
    }
}

void convolve(const Matrix *y, const void *x, const float *mean, const long *starts, long side, long pitch,
              const Matrix *scratch, const float *kernel, const Matrix *bias) {
    for (long i = 0; i < y->rows; i += scratch->rows) {
        Matrix out = rows_of(y, i, least(scratch->rows, y->rows - i)), windows = rows_of(scratch, 0, out.rows);
        gather(&windows, x, mean, starts + i, side, pitch);
        product(&out, &windows, kernel, bias);
        FOR(n, out.rows * out.columns) out.data[n] = out.data[n] < 0 ? 0 : out.data[n];
    }
}

// Throughout, by_x is the loss's gradient by x. Here by_y is first multiplied by `scale`; by_x may be null.
void convolve_back(const Matrix *y, const void *x, const float *mean, const long *starts, long side, long pitch,
                   const Matrix *scratch, const float *kernel_transposed, const Matrix *by_y, const float *scale,
                   float *packed, const Matrix *by_kernel, float *restrict by_bias, float *by_x) {
    const long run = scratch->columns / side, filters = by_y->columns;
    const float factor = *scale;
    FOR(f, filters) by_bias[f] = 0;
    for (long i = 0; i < by_y->rows; i += scratch->rows) {
        Matrix by = rows_of(by_y, i, least(scratch->rows, by_y->rows - i)), windows = rows_of(scratch, 0, by.rows);
        Matrix transposed = {windows.data, windows.columns, windows.rows, 1, windows.down};
        const float *out = row(y, i);
        FOR(n, by.rows * filters) by.data[n] *= out[n] > 0 ? factor : 0;
        gather(&windows, x, mean, starts + i, side, pitch);
        pack(packed, &by);
        product(by_kernel, &transposed, packed, i ? by_kernel : 0);
        for (long f = 0; f < filters; f += LANES) {
            Vector sums = {0};
            FOR(k, by.rows) sums += ((Vector *)(packed + f * by.rows))[k];
            FOR(n, least(LANES, filters - f)) by_bias[f + n] += sums[n];
        }
        if (!by_x) continue;
        product(&windows, &by, kernel_transposed, 0);
        FOR(k, by.rows) FOR(down, side) {
            Vector *to = (Vector *)(by_x + starts[i + k] + down * pitch);
#pragma clang loop unroll(disable)
            FOR(n, run / LANES) to[n] += ((Vector *)(row(&windows, k) + down * run))[n];
        }
    }
}

void standardise(const Matrix *features, const Matrix *maps, const float *mean, const float *scale) {
    const float factor = *scale;
    FOR(i, maps->rows) FOR(j, maps->columns) row(features, i)[j] = (row(maps, i)[j] - mean[j]) * factor;
}

// Takes the mean of each row and filter out of maps [count, rows, columns, filters].
void centre(float *restrict maps, long count, long rows, long columns, long filters) {
    const long width = columns * filters;
    FOR(y, rows) {
        float sums[width], means[filters];
        FOR(j, width) sums[j] = 0;
        FOR(i, count) FOR(j, width) sums[j] += maps[(i * rows + y) * width + j];
        FOR(f, filters) means[f] = 0;
        FOR(x, columns) FOR(f, filters) means[f] += sums[x * filters + f];
        FOR(x, columns) FOR(f, filters) sums[x * filters + f] = means[f] / (count * columns);
        FOR(i, count) FOR(j, width) maps[(i * rows + y) * width + j] -= sums[j];
    }
}

// Sight, in 16-bit integers, of which a core multiplies twice as many at once. Their sums are exact

typedef int16_t Shorts __attribute__((vector_size(2 * LANES), aligned(2)));
typedef int32_t Pair __attribute__((aligned(2), may_alias));
typedef int32_t Sums __attribute__((vector_size(4 * LANES), aligned(2)));

// Each colour's entry in the table, less that colour's mean. Every fourth number of x is left as it is.
void look_up(int16_t *restrict x, const uint8_t *colours, long count, const int16_t *table) {
    long sums[3] = {0};
#pragma clang loop vectorize(disable)
    FOR(i, count) UNROLLED(c, 3) sums[c] += x[4 * i + c] = table[colours[3 * i + c]];
    Shorts means;
    FOR(n, LANES) means[n] = n % 4 < 3 ? (sums[n % 4] + count / 2) / count : 0;
    FOR(n, 4 * count / LANES) ((Shorts *)x)[n] -= means;
}

// One layer, with its ReLU. Window i is as in `gather`, and its results go to ends[i], `apart` from strip to strip.
typedef struct {
    int16_t *y, *x, *kernel;  // the kernel is [strips, pairs of inputs, LANES, 2]
    long *starts, *ends;
    float *scale, *bias;
    long count, side, run, pitch, strips, apart, top;
} Fixed;

// Each lane gains the products of its two weights with the two numbers in `pair`. No compiler finds these by itself.
typedef void AddProducts(Sums *sums, int32_t pair, const int16_t *weights);

#ifdef __x86_64__
#define WITH_VNNI __attribute__((target("avx512bw,avx512vnni"), min_vector_width(512)))

INLINE void add_products(Sums *sums, int32_t pair, const int16_t *weights) {
    typedef int32_t Half __attribute__((vector_size(2 * LANES)));
    UNROLLED(h, 2) ((Half *)sums)[h] += (Half)_mm256_madd_epi16(_mm256_set1_epi32(pair), ((const __m256i_u *)weights)[h]);
}

WITH_VNNI INLINE void add_wide_products(Sums *sums, int32_t pair, const int16_t *weights) {
    // The compiler would split its intrinsic in two.
    __asm__("vpdpwssd %2, %1, %0" : "+v"(*sums) : "v"(*(const Sums *)weights), "v"(_mm512_set1_epi32(pair)));
}
#else
#define WITH_VNNI
#define add_wide_products add_products

INLINE void add_products(Sums *sums, int32_t pair, const int16_t *weights) {
    const Sums both = *(const Sums *)weights;
    UNROLLED(n, 2) {
        const Shorts own = __builtin_convertvector(both >> 16 * n, Shorts), number = (Shorts){0} + (int16_t)(pair >> 16 * n);
        *sums += __builtin_convertvector(own, Sums) * __builtin_convertvector(number, Sums);
    }
}
#endif

INLINE void fixed_tiles(const int height, AddProducts add, const Fixed *layer) {
    const Fixed l = *layer;
    FOR(s, l.strips) for (long i = 0; i < l.count; i += height) {
        const int16_t *weights = l.kernel + s * l.side * l.run * LANES, *left = l.x + l.starts[i];
        const long step = l.starts[1] - l.starts[0];
        Sums sums[2 * TILE] = {0};
        FOR(y, l.side) {
#pragma clang loop unroll(disable)
            for (long k = y * l.pitch; k < y * l.pitch + l.run; k += 2, weights += 2 * LANES)
                UNROLLED(r, height) add(sums + r, *(const Pair *)(left + r * step + k), weights);
        }
        UNROLLED(r, height) {
            const Vector sum = __builtin_convertvector(sums[r], Vector) * ((Vector *)l.scale)[s] + ((Vector *)l.bias)[s];
            const Sums whole = __builtin_elementwise_max(__builtin_convertvector(sum, Sums), (Sums){0});
            *(Shorts *)(l.y + l.ends[i + r] + s * l.apart) =
                __builtin_convertvector(__builtin_elementwise_min(whole, (Sums){0} + (int)l.top), Shorts);
        }
    }
}

int has_vnni;  // as has_avx512

WITH_VNNI static void wide_fixed(const Fixed *layer) { fixed_tiles(10, add_wide_products, layer); }

// Each row of its results is a multiple of 10 windows long.
void convolve_fixed(const Fixed *layer) { has_vnni ? wide_fixed(layer) : fixed_tiles(5, add_products, layer); }

// LayerNorm and its ReLU

// It leaves x normalised, and keeps by how much.
void normalise(const Matrix *y, const Matrix *x, float *scales, const float *weight, const float *bias) {
#pragma clang fp reassociate(on)
    const long width = x->columns;
    FOR(i, x->rows) {
        float *restrict in = row(x, i), *restrict out = row(y, i), mean = 0, variance = 0;
        FOR(j, width) mean += in[j];
        mean /= width;
        FOR(j, width) variance += (in[j] - mean) * (in[j] - mean);
        const float scale = scales[i] = 1 / sqrtf(variance / width + 1e-5f);
        FOR(j, width) {
            in[j] = (in[j] - mean) * scale;
            const float sum = in[j] * weight[j] + bias[j];
            out[j] = sum < 0 ? 0 : sum;
        }
    }
}

// `by` comes as the gradient by y, and leaves as that by x.
void normalise_back(const Matrix *y, const Matrix *x, const float *scales, const float *weight, const Matrix *by,
                    float *restrict by_weight, float *restrict by_bias) {
#pragma clang fp reassociate(on)
    const long width = x->columns;
    FOR(j, width) by_weight[j] = by_bias[j] = 0;
    FOR(i, by->rows) {
        float *restrict g = row(by, i), *in = row(x, i), *out = row(y, i), mean = 0, along = 0, scale = scales[i];
        FOR(j, width) {
            const float live = out[j] > 0 ? g[j] : 0;
            by_weight[j] += live * in[j], by_bias[j] += live;
            g[j] = live * weight[j];
        }
        FOR(j, width) mean += g[j], along += g[j] * in[j];
        mean /= width, along /= width;
        FOR(j, width) g[j] = (g[j] - mean - in[j] * along) * scale;
    }
}

// The LSTM, over rows [steps × B]. The gates are in the order admit, retain, reveal, candidate

// `gates` come as the inputs' share of their sums. `before` keeps the state that each step began with.
void remember(const Matrix *hidden, const Matrix *gates, const Matrix *before, const Matrix *squashed,
              const uint8_t *first, const Matrix *state, const float *recurrent) {
    const long count = state->rows, width = hidden->columns;
    for (long step = 0; step < hidden->rows; step += count) {
        Matrix sums = rows_of(gates, step, count), old = rows_of(before, step, count);
        FOR(b, count) {
            const float kept = !first[step + b];
            FOR(j, 2 * width) row(&old, b)[j] = row(state, b)[j] * kept;
        }
        old.columns = width;
        product(&sums, &old, recurrent, &sums);
        FOR(b, count) {
            float *g = row(&sums, b), *next = row(state, b), *cell = row(&old, b) + width;
            float *out = row(hidden, step + b), *flat = row(squashed, step + b);
            FOR(j, 3 * width) g[j] = sigmoid(g[j]);
            FOR(j, width) g[3 * width + j] = squash(g[3 * width + j]);
            FOR(j, width) next[width + j] = g[width + j] * cell[j] + g[j] * g[3 * width + j];
            FOR(j, width) flat[j] = squash(next[width + j]);
            FOR(j, width) out[j] = next[j] = g[2 * width + j] * flat[j];
        }
    }
}

// `carried` is room for the gradient by the state, [B, 2 × width].
void remember_back(const Matrix *by_hidden, const Matrix *gates, const Matrix *before, const Matrix *squashed,
                   const uint8_t *first, const Matrix *carried, const float *recurrent, const Matrix *by_gates) {
    const long count = carried->rows, width = by_hidden->columns;
    FOR(b, count) memset(row(carried, b), 0, 8 * width);
    for (long step = by_hidden->rows - count; step >= 0; step -= count) {
        FOR(b, count) {
            const long i = step + b;
            const float *g = row(gates, i), *cell = row(before, i) + width, *flat = row(squashed, i);
            const float *direct = row(by_hidden, i);
            float *by = row(by_gates, i), *later = row(carried, b);
#pragma clang loop vectorize(assume_safety)
            FOR(j, width) {
                const float admit = g[j], retain = g[width + j], reveal = g[2 * width + j], candidate = g[3 * width + j];
                const float by_output = direct[j] + later[j];
                const float by_cell = later[width + j] + by_output * reveal * (1 - flat[j] * flat[j]);
                by[j] = by_cell * candidate * admit * (1 - admit);
                by[width + j] = by_cell * cell[j] * retain * (1 - retain);
                by[2 * width + j] = by_output * flat[j] * reveal * (1 - reveal);
                by[3 * width + j] = by_cell * admit * (1 - candidate * candidate);
                later[width + j] = by_cell * retain;
            }
        }
        Matrix by = rows_of(by_gates, step, count), of_hidden = *carried;
        of_hidden.columns = width;
        if (step) product(&of_hidden, &by, recurrent, 0);
        FOR(b, count) if (first[step + b]) memset(row(carried, b), 0, 8 * width);
    }
}

// The dueling head, whose rows are [choices × atoms]

typedef struct { long groups, *sizes, atoms; float *support; } Head;

// Each advantage less its group's mean, plus the value. Backwards it is the same, but the value gets the sum.
void duel(const Head *head, const Matrix *outputs, const Matrix *value, long backwards) {
    const long atoms = head->atoms;
    FOR(i, outputs->rows) {
        float *restrict own = row(outputs, i), *restrict shared = row(value, i), sums[atoms];
        if (backwards) FOR(a, atoms) shared[a] = 0;
        FOR(group, head->groups) {
            const long size = head->sizes[group];
            FOR(a, atoms) sums[a] = own[a];
            FOR(c, size - 1) FOR(a, atoms) sums[a] += own[(c + 1) * atoms + a];
            if (backwards) FOR(a, atoms) shared[a] += sums[a];
            FOR(a, atoms) sums[a] = (backwards ? 0 : shared[a]) - sums[a] / size;
            FOR(c, size) FOR(a, atoms) own[c * atoms + a] += sums[a];
            own += size * atoms;
        }
    }
}

// Turns `count` sets of logits into probabilities, and gives their means over the support.
static void expect(const Head *head, long count, const float *logits, float *restrict masses, float *restrict values) {
#pragma clang fp reassociate(on)
    const long atoms = head->atoms;
    FOR(c, count) {
        float top = logits[c * atoms];
        FOR(a, atoms) top = top > logits[c * atoms + a] ? top : logits[c * atoms + a];
        FOR(a, atoms) masses[c * atoms + a] = logits[c * atoms + a] - top;
    }
    FOR(n, count * atoms) masses[n] = exponential(masses[n]);
    FOR(c, count) {
        float *own = masses + c * atoms, total = 0, sum = 0;
        FOR(a, atoms) total += own[a], sum += own[a] * head->support[a];
        values[c] = sum / total, total = 1 / total;
        FOR(a, atoms) own[a] *= total;
    }
}

void action_values(const Head *head, const Matrix *outputs, const Matrix *masses, const Matrix *values) {
    FOR(i, values->rows) expect(head, values->columns, row(outputs, i), row(masses, i), row(values, i));
}

// It sets by_outputs, to which the temporal difference then adds.
void action_values_back(const Head *head, const Matrix *masses, const Matrix *values, const Matrix *by_values,
                        const Matrix *by_outputs) {
    const long atoms = head->atoms;
    FOR(i, by_values->rows) FOR(c, by_values->columns) {
        float *restrict by = row(by_outputs, i) + c * atoms, *mass = row(masses, i) + c * atoms;
        const float value = row(values, i)[c], share = row(by_values, i)[c];
        FOR(a, atoms) by[a] = share * mass[a] * (head->support[a] - value);
    }
}

// Q(λ) with HL-Gauss targets: `temporal_difference` in learning/losses.py is the same in torch

// As Network.of_actions and then action_values, for the action given or else the greedy one.
static float value_of(const Head *head, const float *outputs, const float *values, const long *action, float *masses) {
    const long atoms = head->atoms;
    float logits[atoms], value, level = (head->groups - 1.0f) / head->sizes[0];
    FOR(a, atoms) logits[a] = 0;
    if (level) FOR(c, head->sizes[0]) FOR(a, atoms) logits[a] -= level * outputs[c * atoms + a];
    for (long group = 0, start = 0; group < head->groups; start += head->sizes[group++]) {
        long choice = action ? action[group] : 0;
        if (!action) FOR(c, head->sizes[group]) choice = values[start + c] > values[start + choice] ? c : choice;
        FOR(a, atoms) logits[a] += outputs[(start + choice) * atoms + a];
    }
    expect(head, 1, logits, masses, &value);
    return value;
}

static void gaussian_histogram(const Head *head, float value, float sigma, float *masses) {
    const long atoms = head->atoms;
    float place = (value - head->support[0]) * ((atoms - 1) / (head->support[atoms - 1] - head->support[0]));
    place = place < 0 ? 0 : place > atoms - 1 ? atoms - 1 : place;
    float edges[atoms + 1];
    FOR(a, atoms + 1) {
        const float distance = (a - 0.5f - place) / (sigma * 1.41421356f);
        edges[a] = fabsf(distance) > 4 ? copysignf(1, distance) : erff(distance);
    }
    FOR(a, atoms) masses[a] = (edges[a + 1] - edges[a]) / (edges[atoms] - edges[0]);
}

// Over rows [T × B], with B more in `outputs` and `values`. `shares` are the steps' weights in the mean loss.
float temporal_difference(const Head *head, const Matrix *outputs, const Matrix *values, const long *actions,
                          const float *rewards, const uint8_t *terminal, const uint8_t *continues, const float *shares,
                          float discount, float trace, float action_gap, float widest_gap, float sigma,
                          const Matrix *by_outputs) {
    const long atoms = head->atoms, steps = by_outputs->rows, count = outputs->rows - steps;
    const float widest = widest_gap * (head->support[atoms - 1] - head->support[0]);
    float masses[atoms], target[atoms], later[count], best[count], loss = 0;  // the return and the value at t + 1
    FOR(b, count) later[b] = best[b] = value_of(head, row(outputs, steps + b), row(values, steps + b), 0, masses);
    for (long i = steps - 1; i >= 0; i--) {
        const long b = i % count, *action = actions + i * head->groups;
        const float kept = terminal[i] ? 0 : discount, carried = continues[i] ? kept * trace : 0;
        later[b] = rewards[i] + (kept - carried) * best[b] + carried * later[b];
        best[b] = value_of(head, row(outputs, i), row(values, i), 0, masses);
        const float gap = best[b] - value_of(head, row(outputs, i), row(values, i), action, masses);
        gaussian_histogram(head, later[b] - action_gap * (gap < 0 ? 0 : gap > widest ? widest : gap), sigma, target);
        FOR(a, atoms) if (target[a] != 0) loss -= shares[i] * target[a] * logf(masses[a]);
        FOR(a, atoms) masses[a] = shares[i] * (masses[a] - target[a]);
        float *by = row(by_outputs, i), level = (head->groups - 1.0f) / head->sizes[0];
        if (level) FOR(c, head->sizes[0]) FOR(a, atoms) by[c * atoms + a] -= level * masses[a];
        for (long group = 0, start = 0; group < head->groups; start += head->sizes[group++])
            FOR(a, atoms) by[(start + action[group]) * atoms + a] += masses[a];
    }
    return loss;
}

// From the gradient to the weights

// Gives twin weights the mean of their gradients.
void tie(float *gradient, const int32_t *twins, long count) {
    FOR(n, count) if (twins[n] > n) gradient[n] = gradient[twins[n]] = (gradient[n] + gradient[twins[n]]) / 2;
}

// One step of torch's Adam, with its defaults.
void adam(float *restrict weights, const float *restrict gradient, float *restrict mean, float *restrict square,
          long count, float *step, const float *rate) {
    ++*step;
    const float size = *rate / (1 - pow(0.9, *step)), correction = 1 / sqrt(1 - pow(0.999, *step));
    FOR(n, count) {
        mean[n] += 0.1f * (gradient[n] - mean[n]);
        square[n] = 0.999f * square[n] + 0.001f * gradient[n] * gradient[n];
        weights[n] -= size * mean[n] / (sqrtf(square[n]) * correction + 1e-8f);
    }
}
