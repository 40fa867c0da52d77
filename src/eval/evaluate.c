#include "eval/evaluate.h"

#include <gsl/gsl_statistics_double.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "eval/logits.h"
#include "eval/quantized.h"

/* Logits exist for this many tokens at a time. */
enum { LOGIT_TOKENS = 256 };

typedef struct {
    const Stream *stream;
    Calibration *calibration;
    const PtqScheme *schemes;
    Cursor base;
    Blob changed; /* the quantized model's hidden states; none while they equal the base's */
    float *head;
    float *base_logits, *logits;
    double *window_kl;
} Comparison;

static bool changes_stage(const Model *model, const PtqScheme *schemes, size_t stage) {
    const Program *program = &model->stages[stage];
    for (size_t i = 0; i < program->count; i++)
        if (program->steps[i].operation == OP_LINEAR &&
            schemes[program->steps[i].layer].method != PTQ_KEEP)
            return true;
    return false;
}

static bool run_stage(Comparison *c, size_t index, const Progress *progress, Error *error) {
    const Stream *stream = c->stream;
    const float *in = c->changed.data;
    if (!in) {
        if (!cursor_seek(&c->base, index, progress, error) ||
            !shelf_create(&stream->shelf, stream_hidden_size(stream), &c->changed, error))
            return false;
        in = c->base.hidden.data;
    }
    QuantizedStage quantized;
    bool ok = quantized_stage_open(&quantized, c->calibration, index, stream->windows->length,
                                   c->schemes, progress, error) &&
              stream_run(stream, quantized.stage, in, quantized.stage->program->count,
                         c->changed.data, NULL, progress, error);
    quantized_stage_close(&quantized);
    return ok && cursor_seek(&c->base, index + 1, progress, error);
}

static bool score_tokens(Comparison *c, size_t first, size_t count, TokenScore *scores,
                         const Progress *progress, Error *error) {
    const Architecture *a = &c->stream->model->architecture;
    const Windows *windows = c->stream->windows;
    Linear head = {c->head, NULL, a->vocabulary, a->width};
    const float *base = c->base.hidden.data, *changed = c->changed.data;
    if (!linear_forward(head, base + first * a->width, count, c->base_logits, progress, error) ||
        (changed &&
         !linear_forward(head, changed + first * a->width, count, c->logits, progress, error)))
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
    *evaluation = (Evaluation){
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
                    .base = {.stream = held_out}};
    bool ok = true;
    for (size_t stage = 0; ok && stage < model->stage_count; stage++)
        if (c.changed.data || changes_stage(model, schemes, stage))
            ok = run_stage(&c, stage, progress, error);
    ok = ok && cursor_seek(&c.base, model->stage_count, progress, error) &&
         score(&c, evaluation, progress, error);
    cursor_close(&c.base);
    blob_close(&c.changed);
    free(c.head);
    free(c.base_logits);
    free(c.logits);
    free(c.window_kl);
    return ok;
}
