#include "eval/evaluate.h"

#include <gsl/gsl_statistics_double.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "eval/changes.h"
#include "eval/logits.h"
#include "model/embed.h"
#include "model/pointwise.h"

/* Logits exist for this many tokens at a time. */
enum { LOGIT_TOKENS = 256 };

typedef struct {
    const Stream *stream;
    Calibration *calibration;
    const PtqScheme *schemes;
    Cursor base;
    Blob changed; /* the quantized model's hidden states; none while they equal the base's */
    float *head;
    QuantizedLayer *quantized_head; /* NULL if it is kept */
    double headroom_bits;
    float *base_logits, *logits;
    double *window_kl;
} Comparison;

static void note_headroom(Comparison *c, const QuantizedLayer *layer) {
    if (layer && layer->integer)
        c->headroom_bits = fmin(c->headroom_bits, ptq_integer_headroom(layer->integer));
}

static bool look_up(Comparison *c, size_t index, float *out, const Progress *progress,
                    Error *error) {
    const Model *model = c->stream->model;
    const Windows *windows = c->stream->windows;
    const Layer *layer = &model->layers[index];
    size_t tokens = windows_tokens(windows);
    if (c->schemes[index].method == PTQ_KEEP)
        return embed_table(layer, windows->ids, tokens, windows->length, out, error);
    QuantizedLayer *table =
        changed_table(c->calibration, index, &c->schemes[index], 0, progress, error);
    if (!table)
        return false;
    for (size_t t = 0; t < tokens; t++)
        quantized_look_up(table, embed_row(layer, windows->ids, windows->length, t),
                          out + t * layer->columns);
    if (index == model->head_layer)
        c->quantized_head = table;
    else
        quantized_layer_free(table);
    return true;
}

static bool run_tables(Comparison *c, const Progress *progress, Error *error) {
    const Stream *stream = c->stream;
    const Model *model = stream->model;
    bool has_positions = model->positions_layer != NO_LAYER;
    if (c->schemes[model->tokens_layer].method == PTQ_KEEP &&
        (!has_positions || c->schemes[model->positions_layer].method == PTQ_KEEP))
        return true;
    size_t size = stream_hidden_size(stream);
    Blob positions = {0};
    bool ok =
        shelf_scratch(&stream->shelf, size, &c->changed, error) &&
        look_up(c, model->tokens_layer, c->changed.data, progress, error) &&
        (!has_positions || (shelf_scratch(&stream->shelf, size, &positions, error) &&
                            look_up(c, model->positions_layer, positions.data, progress, error)));
    if (ok && has_positions)
        add_row(c->changed.data, positions.data, size / sizeof(float), c->changed.data);
    blob_close(&positions);
    return ok;
}

static bool run_stage(Comparison *c, size_t index, const Progress *progress, Error *error) {
    const Stream *stream = c->stream;
    const float *in = c->changed.data;
    if (!in) {
        if (!cursor_seek(&c->base, index, progress, error) ||
            !shelf_scratch(&stream->shelf, stream_hidden_size(stream), &c->changed, error))
            return false;
        in = c->base.hidden.data;
    }
    StageChanges changes;
    Stage *stage = NULL;
    bool ok =
        stage_changes_make(&changes, c->calibration, c->schemes, index, 0, progress, error) &&
        (stage = stage_changes_open(&changes, stream->model, stream->windows->length, error)) &&
        stream_run(stream, stage, in, stage->program->count, c->changed.data, NULL, progress,
                   error);
    for (size_t i = 0; i < PROGRAM_MAX_STEPS; i++)
        note_headroom(c, changes.layers[i]);
    if (changes.head) {
        c->quantized_head = changes.head;
        changes.head = NULL;
    }
    stage_free(stage);
    stage_changes_free(&changes);
    return ok && cursor_seek(&c->base, index + 1, progress, error);
}

static bool run_head(const Comparison *c, const QuantizedLayer *quantized, const float *x,
                     size_t tokens, float *logits, const Progress *progress, Error *error) {
    const Layer *head = &c->stream->model->layers[c->stream->model->head_layer];
    if (quantized)
        return quantized->substitute.forward(&quantized->substitute, x, tokens, logits, progress,
                                             error);
    return linear_forward((Linear){c->head, NULL, head->rows, head->columns}, x, tokens, logits,
                          progress, error);
}

static bool score_tokens(Comparison *c, size_t first, size_t count, TokenScore *scores,
                         const Progress *progress, Error *error) {
    const Architecture *a = &c->stream->model->architecture;
    const Windows *windows = c->stream->windows;
    const float *base = c->base.hidden.data, *changed = c->changed.data;
    if (!run_head(c, NULL, base + first * a->width, count, c->base_logits, progress, error) ||
        (changed && !run_head(c, c->quantized_head, changed + first * a->width, count, c->logits,
                              progress, error)))
        return false;
    const float *logits = changed ? c->logits : c->base_logits;
#pragma omp parallel for
    for (size_t t = 0; t < count; t++) {
        size_t next = first + t + 1;
        scores[t] = logits_score(c->base_logits + t * a->vocabulary, logits + t * a->vocabulary,
                                 a->vocabulary, next % windows->length ? windows->ids[next] : -1);
    }
    return true;
}

static bool score(Comparison *c, Evaluation *evaluation, const Progress *progress, Error *error) {
    const Model *model = c->stream->model;
    const Windows *windows = c->stream->windows;
    const Layer *head = &model->layers[model->head_layer];
    if (!(c->head = layer_load(head, error)) ||
        !(c->base_logits = memory_floats(LOGIT_TOKENS, head->rows, error)) ||
        !(c->logits = memory_floats(LOGIT_TOKENS, head->rows, error)) ||
        !(c->window_kl = memory_new(windows->count, sizeof(double), error)))
        return false;

    size_t tokens = windows_tokens(windows), agreed = 0;
    double base_loss = 0, loss = 0;
    for (size_t first = 0; first < tokens; first += LOGIT_TOKENS) {
        size_t count = size_min(LOGIT_TOKENS, tokens - first);
        TokenScore scores[LOGIT_TOKENS];
        if (!progress_step(progress, "scoring", first, tokens, error) ||
            !score_tokens(c, first, count, scores, progress, error))
            return false;
        for (size_t t = 0; t < count; t++) {
            base_loss += scores[t].base_loss;
            loss += scores[t].loss;
            agreed += scores[t].same_top;
            c->window_kl[(first + t) / windows->length] += scores[t].kl / (double)windows->length;
        }
    }
    double predictions = (double)(tokens - windows->count), n = (double)windows->count;
    double kl = gsl_stats_mean(c->window_kl, 1, windows->count);
    if (!isfinite(base_loss + loss + kl))
        return error_set(error, "the logits become NaN or infinite in %s", head->name);
    note_headroom(c, c->quantized_head);
    *evaluation = (Evaluation){
        .headroom_bits = c->headroom_bits,
        .tokens = tokens,
        .perplexity = exp(loss / predictions),
        .base_perplexity = exp(base_loss / predictions),
        .kl = fmax(kl, 0),
        .kl_stderr = n > 1 ? gsl_stats_sd(c->window_kl, 1, windows->count) / sqrt(n) : NAN,
        .top1_agreement = (double)agreed / (double)tokens,
    };
    return true;
}

bool evaluate(const Stream *held_out, Calibration *calibration, const PtqScheme *schemes,
              Evaluation *evaluation, const Progress *progress, Error *error) {
    const Model *model = held_out->model;
    Comparison c = {.stream = held_out,
                    .calibration = calibration,
                    .schemes = schemes,
                    .base = {.stream = held_out},
                    .headroom_bits = NAN};
    bool ok = run_tables(&c, progress, error);
    for (size_t stage = 0; ok && stage < model->stage_count; stage++)
        if (c.changed.data || schemes_change_stage(model, schemes, stage))
            ok = run_stage(&c, stage, progress, error);
    ok = ok && cursor_seek(&c.base, model->stage_count, progress, error) &&
         score(&c, evaluation, progress, error);
    cursor_close(&c.base);
    blob_close(&c.changed);
    quantized_layer_free(c.quantized_head);
    free(c.head);
    free(c.base_logits);
    free(c.logits);
    free(c.window_kl);
    return ok;
}
