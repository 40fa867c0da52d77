#include "model/attention.h"

#include <cblas.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "model/pointwise.h"

enum { QUERY_BAND = 64 };

/* A band of one head's queries, and the keys that they can see. */
typedef struct {
    size_t first_query, queries, first_key, keys;
    size_t query_offset, key_offset; /* of the band's first query and key, in their arrays */
    size_t query_stride, key_stride, width;
} Band;

static size_t first_visible(const Attention *attention, size_t query) {
    return attention->window && query >= attention->window ? query + 1 - attention->window : 0;
}

static Band band_at(const Attention *attention, size_t window, size_t head, size_t first) {
    const Architecture *a = attention->architecture;
    Band band = {.first_query = first,
                 .queries = size_min(QUERY_BAND, attention->length - first),
                 .query_stride = a->heads * a->head_width,
                 .key_stride = a->kv_heads * a->head_width,
                 .width = a->head_width};
    size_t start = window * attention->length, key_head = head / (a->heads / a->kv_heads);
    band.first_key = first_visible(attention, first);
    band.keys = first + band.queries - band.first_key;
    band.query_offset = (start + first) * band.query_stride + head * band.width;
    band.key_offset = (start + band.first_key) * band.key_stride + key_head * band.width;
    return band;
}

/* weights[queries, keys] = softmax(scale · q·kᵀ), zero where a key is out of sight. */
static void weigh_keys(const Attention *attention, Band band, float *weights) {
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, band.queries, band.keys, band.width,
                attention->scale, attention->q + band.query_offset, band.query_stride,
                attention->k + band.key_offset, band.key_stride, 0, weights, band.keys);
    for (size_t i = 0; i < band.queries; i++) {
        float *row = weights + i * band.keys, peak;
        size_t begin = first_visible(attention, band.first_query + i) - band.first_key;
        size_t end = band.first_query + i + 1 - band.first_key;
        scale_row(row + begin, end - begin, 1 / exponentiate_row(row + begin, end - begin, &peak));
        memset(row, 0, begin * sizeof *row);
        memset(row + end, 0, (band.keys - end) * sizeof *row);
    }
}

bool attention_forward(const Attention *attention, float *out, Error *error) {
    size_t heads = attention->architecture->heads, band_size = QUERY_BAND * attention->length;
    float *scratch = memory_floats((size_t)omp_get_max_threads(), band_size, error);
    if (!scratch)
        return false;
#pragma omp parallel for schedule(dynamic)
    for (size_t task = 0; task < attention->windows * heads; task++) {
        float *weights = scratch + (size_t)omp_get_thread_num() * band_size;
        for (size_t first = 0; first < attention->length; first += QUERY_BAND) {
            Band band = band_at(attention, task / heads, task % heads, first);
            weigh_keys(attention, band, weights);
            cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, band.queries, band.width,
                        band.keys, 1, weights, band.keys, attention->v + band.key_offset,
                        band.key_stride, 0, out + band.query_offset, band.query_stride);
        }
    }
    free(scratch);
    return true;
}

/* `weights` and `d_scores` each have room for a band. */
static void band_backward(const Attention *attention, Band band, const float *d_out,
                          float *const gradients[3], float *weights, float *d_scores) {
    d_out += band.query_offset;
    weigh_keys(attention, band, weights);
    cblas_sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, band.keys, band.width, band.queries, 1,
                weights, band.keys, d_out, band.query_stride, 1, gradients[2] + band.key_offset,
                band.key_stride);
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, band.queries, band.keys, band.width, 1,
                d_out, band.query_stride, attention->v + band.key_offset, band.key_stride, 0,
                d_scores, band.keys);
    for (size_t i = 0; i < band.queries; i++) {
        const float *p = weights + i * band.keys;
        float *d = d_scores + i * band.keys, mean = cblas_sdot(band.keys, p, 1, d, 1);
        for (size_t k = 0; k < band.keys; k++)
            d[k] = p[k] * (d[k] - mean);
    }
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, band.queries, band.width, band.keys,
                attention->scale, d_scores, band.keys, attention->k + band.key_offset,
                band.key_stride, 1, gradients[0] + band.query_offset, band.query_stride);
    cblas_sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, band.keys, band.width, band.queries,
                attention->scale, d_scores, band.keys, attention->q + band.query_offset,
                band.query_stride, 1, gradients[1] + band.key_offset, band.key_stride);
}

bool attention_backward(const Attention *attention, const float *d_out, float *const gradients[3],
                        Error *error) {
    const Architecture *a = attention->architecture;
    size_t band_size = QUERY_BAND * attention->length, sharing = a->heads / a->kv_heads;
    float *scratch = memory_floats((size_t)omp_get_max_threads(), 2 * band_size, error);
    if (!scratch)
        return false;
        /* Heads that share keys add to the same gradients, so they share a task. */
#pragma omp parallel for schedule(dynamic)
    for (size_t task = 0; task < attention->windows * a->kv_heads; task++) {
        float *weights = scratch + (size_t)omp_get_thread_num() * 2 * band_size;
        size_t first_head = task % a->kv_heads * sharing;
        for (size_t head = first_head; head < first_head + sharing; head++)
            for (size_t first = 0; first < attention->length; first += QUERY_BAND)
                band_backward(attention, band_at(attention, task / a->kv_heads, head, first), d_out,
                              gradients, weights, weights + band_size);
    }
    free(scratch);
    return true;
}
