#include "eval/evaluate.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "calibrate/routed.h"
#include "eval/logits.h"
#include "forward/embed.h"
#include "forward/head.h"
#include "forward/pointwise.h"

/* The original's logits may take one part in so many of the cache. */
enum { LOGIT_SHARE = 8 };

typedef struct {
    const Stream *stream;
    Quantizer *quantizer;
    const PtqScheme *schemes;
    const WeightSource *source;
    Positions positions;
    bool skips_chain;
    Cursor base;
    Blob changed; /* the quantized model's hidden states; none while they equal the base's */
    float *head;
    QuantizedLayer *quantized_head; /* NULL if it is kept */
    Blob *kept_logits, new_logits;  /* the base's, of all tokens */
    Evaluation *evaluation;
    float *base_logits, *logits;
    TokenScore *scores; /* by token */
    size_t rerouted;    /* tokens, summed over the blocks */
} Comparison;

static void note_headroom(Comparison *c, const QuantizedLayer *layer) {
    if (layer && layer->integer)
        c->evaluation->headroom_bits =
            fmin(c->evaluation->headroom_bits, ptq_integer_headroom(layer->integer));
}

static bool keeps_table(const Comparison *c, size_t index) {
    return index == NO_LAYER || (!c->source && c->schemes[index].method == PTQ_KEEP);
}

static bool look_up(Comparison *c, size_t index, float *out, const Progress *progress,
                    Error *error) {
    const Model *model = c->stream->model;
    const Windows *windows = c->stream->windows;
    const Layer *layer = &model->layers[index];
    size_t tokens = windows_tokens(windows);
    if (keeps_table(c, index))
        return embed_table(layer, windows->ids, tokens, windows->length, out, error);
    QuantizedLayer *table = c->source ? c->source->table(c->source->context, index, error)
                                      : changed_table(c->quantizer->plain, index,
                                                      &c->schemes[index], 0, progress, error);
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
    if (keeps_table(c, model->tokens_layer) && keeps_table(c, model->positions_layer))
        return true;
    size_t size = stream_hidden_size(stream);
    Blob positions = {0};
    bool ok =
        cache_set_scratch(&stream->cache_set, size, &c->changed, error) &&
        look_up(c, model->tokens_layer, c->changed.data, progress, error) &&
        embed_widen(model, stream->windows->ids, c->changed.data, windows_tokens(stream->windows),
                    error) &&
        (!has_positions || (cache_set_scratch(&stream->cache_set, size, &positions, error) &&
                            look_up(c, model->positions_layer, positions.data, progress, error)));
    if (ok && has_positions)
        add_row(c->changed.data, positions.data, size / sizeof(float), c->changed.data);
    blob_close(&positions);
    return ok;
}

/* Token by token, so that a few massive activations do not hide all the others. */
static double hidden_error(const Comparison *c) {
    size_t tokens = windows_tokens(c->stream->windows),
           width = c->stream->model->architecture.width;
    size_t stride = state_layout(&c->stream->model->architecture).width;
    const float *base = c->base.hidden.data, *changed = c->changed.data;
    double total = 0;
    for (size_t t = 0; t < tokens; t++, base += stride, changed += stride) {
        double error = 0, energy = 0;
#pragma omp simd reduction(+ : error, energy)
        for (size_t i = 0; i < width; i++) {
            error += (double)(changed[i] - base[i]) * (changed[i] - base[i]);
            energy += (double)base[i] * base[i];
        }
        total += energy > 0 ? error / energy : 0;
    }
    return total / (double)tokens;
}

static bool change_stage(Comparison *c, size_t index, StageChanges *changes,
                         const Progress *progress, Error *error) {
    if (c->source)
        return c->source->stage(c->source->context, index, changes, error);
    if (c->schemes == c->quantizer->schemes)
        return quantizer_change_stage(c->quantizer, index, 0, changes, progress, error);
    return stage_changes_make(changes, c->quantizer->blocks, c->schemes, index, 0, progress, error);
}

/* The changed model's routing, as a stage runs. */
typedef struct {
    const Step *step;
    size_t experts;
    float *weights; /* [tokens, experts] */
} Routing;

static bool copy_routing(void *context, Stage *stage, size_t first_token, const Progress *progress,
                         Error *error) {
    const Routing *routing = context;
    stage_copy_value(stage, routing->step->inputs[1],
                     routing->weights + first_token * routing->experts);
    return progress_poll(progress, error);
}

/* By the cursor, which has the stage's input in hand even where the cache does not keep it. */
static bool record_base_routing(Comparison *c, size_t index, const Progress *progress,
                                Error *error) {
    const Stream *stream = c->stream;
    RoutedRecorder recorder = {0};
    Stage *stage =
        cursor_seek(&c->base, index, progress, error)
            ? stage_new(stream->model, index, stream->windows->length, PRECISION_F32, error)
            : NULL;
    bool ok = stage && recorder_begin(&recorder, stream, index, ROUTED_WEIGHTS, 0, error);
    ok = ok &&
         cursor_advance(&c->base, stage, &(Observer){recorder_batch, &recorder}, progress, error);
    stage_free(stage);
    return recorder_end(&recorder, ok, error);
}

static bool compare_routing(Comparison *c, size_t index, const Routing *routing,
                            const Progress *progress, Error *error) {
    Blob base;
    if (!routed_has(c->stream, index, ROUTED_WEIGHTS, 0) &&
        !record_base_routing(c, index, progress, error))
        return false;
    if (!routed_get(c->stream, index, ROUTED_WEIGHTS, 0, &base, progress, error))
        return false;
    const float *before = base.data, *after = routing->weights;
    for (size_t t = 0; t < windows_tokens(c->stream->windows); t++) {
        bool differs = false;
        for (size_t at = t * routing->experts; at < (t + 1) * routing->experts; at++)
            differs |= (before[at] != 0) != (after[at] != 0);
        c->rerouted += differs;
    }
    blob_close(&base);
    return true;
}

static double rerouted_share(const Comparison *c) {
    size_t blocks = 0;
    for (size_t stage = 0; stage < c->stream->model->stage_count; stage++)
        blocks += model_experts_step(c->stream->model, stage) != NULL;
    return blocks ? (double)c->rerouted / (double)(blocks * windows_tokens(c->stream->windows))
                  : NAN;
}

static bool run_changes(Comparison *c, const StageChanges *changes, const float *in,
                        const Progress *progress, Error *error) {
    const Stream *stream = c->stream;
    Routing routing = {model_experts_step(stream->model, changes->stage),
                       stream->model->architecture.experts.count, NULL};
    AUTO_FREE float *weights = routing.weights =
        memory_floats(windows_tokens(stream->windows), routing.experts, error);
    Stage *stage =
        weights ? stage_changes_open(changes, stream->model, stream->windows->length, error) : NULL;
    Observer observer = {copy_routing, &routing};
    bool ok = stage && stream_run(stream, stage, in, changes->program->count, c->changed.data,
                                  routing.step ? &observer : NULL, progress, error);
    stage_free(stage);
    return ok && (!routing.step || compare_routing(c, changes->stage, &routing, progress, error));
}

static bool run_stage(Comparison *c, size_t index, const Progress *progress, Error *error) {
    const Stream *stream = c->stream;
    const float *in = c->changed.data;
    if (!in) {
        if (!cursor_seek(&c->base, index, progress, error) ||
            !cache_set_scratch(&stream->cache_set, stream_hidden_size(stream), &c->changed, error))
            return false;
        in = c->base.hidden.data;
    }
    StageChanges changes;
    bool ok = change_stage(c, index, &changes, progress, error) &&
              run_changes(c, &changes, in, progress, error);
    size_t last = stream->model->stages[index].layer_count;
    for (size_t i = 0; ok && i < last; i++)
        note_headroom(c, changes.layers[i]);
    if (ok && changes.layers[last]) {
        quantized_layer_free(c->quantized_head); /* a table that is tied only in the original */
        c->quantized_head = changes.layers[last];
        changes.layers[last] = NULL;
    }
    stage_changes_free(&changes);
    if (!ok || c->skips_chain)
        return ok;
    if (!cursor_seek(&c->base, index + 1, progress, error))
        return false;
    if (index < c->evaluation->blocks)
        c->evaluation->chain[index] = hidden_error(c);
    return true;
}

static bool run_head(const Comparison *c, const QuantizedLayer *quantized, const float *x,
                     size_t tokens, float *logits, const Progress *progress, Error *error) {
    const Layer *head = &c->stream->model->layers[c->stream->model->head_layer];
    bool ok = quantized ? quantized->substitute.forward(&quantized->substitute, x, tokens, logits,
                                                        progress, error)
                        : linear_forward((Linear){c->head, NULL, head->rows, head->columns}, x,
                                         tokens, logits, progress, error);
    if (ok)
        finish_logits(&c->stream->model->architecture, logits, tokens);
    return ok;
}

static bool score_tokens(Comparison *c, size_t first, size_t count, TokenScore *scores,
                         const Progress *progress, Error *error) {
    const Architecture *a = &c->stream->model->architecture;
    const Windows *windows = c->stream->windows;
    const float *base = c->base.hidden.data, *changed = c->changed.data;
    bool is_kept = c->kept_logits && c->kept_logits->data;
    float *all = is_kept ? c->kept_logits->data : c->new_logits.data;
    float *base_logits = all ? all + first * a->vocabulary : c->base_logits;
    if ((!is_kept && !run_head(c, NULL, base + first * a->embedding_width, count, base_logits,
                               progress, error)) ||
        (changed && !run_head(c, c->quantized_head, changed + first * a->embedding_width, count,
                              c->logits, progress, error)))
        return false;
    const float *logits = changed ? c->logits : base_logits;
#pragma omp parallel for
    for (size_t t = 0; t < count; t++) {
        size_t next = first + t + 1;
        scores[t] = logits_score(base_logits + t * a->vocabulary, logits + t * a->vocabulary,
                                 a->vocabulary, next % windows->length ? windows->ids[next] : -1);
    }
    return true;
}

size_t kept_logits_size(const Stream *held_out) {
    const Layer *head = &held_out->model->layers[held_out->model->head_layer];
    size_t bytes = windows_tokens(held_out->windows) * head->rows * sizeof(float);
    return bytes <= cache_limit() / LOGIT_SHARE ? bytes : 0;
}

static bool score(Comparison *c, const Progress *progress, Error *error) {
    const Model *model = c->stream->model;
    const Windows *windows = c->stream->windows;
    const Layer *head = &model->layers[model->head_layer];
    bool runs_original = !c->quantized_head || !c->kept_logits || !c->kept_logits->data;
    if ((runs_original && !(c->head = layer_load(head, error))) ||
        !(c->base_logits = memory_floats(LOGIT_TOKENS, head->rows, error)) ||
        !(c->logits = memory_floats(LOGIT_TOKENS, head->rows, error)) ||
        !(c->scores = memory_new(windows_tokens(windows), sizeof *c->scores, error)))
        return false;

    size_t tokens = windows_tokens(windows);
    size_t logit_bytes = kept_logits_size(c->stream);
    if (c->kept_logits && !c->kept_logits->data && logit_bytes > 0 &&
        !cache_set_scratch(&c->stream->cache_set, logit_bytes, &c->new_logits, error))
        return false;
    for (size_t first = 0; first < tokens; first += LOGIT_TOKENS) {
        size_t count = size_min(LOGIT_TOKENS, tokens - first);
        if (!progress_step(progress, "scoring", first, tokens, error) ||
            !score_tokens(c, first, count, c->scores + first, progress, error))
            return false;
    }
    for (size_t t = 0; t < tokens; t++)
        if (!isfinite(c->scores[t].base_loss + c->scores[t].loss + c->scores[t].kl))
            return error_set(error, "the logits become NaN or infinite in %s", head->name);
    if (!tally_scores(windows, c->positions, c->scores, c->evaluation, error))
        return false;
    note_headroom(c, c->quantized_head);
    c->evaluation->routing_changed = rerouted_share(c);
    if (c->kept_logits && !c->kept_logits->data) {
        *c->kept_logits = c->new_logits;
        c->new_logits = (Blob){0};
    }
    return true;
}

bool evaluate(const EvaluationRequest *request, Evaluation *evaluation, const Progress *progress,
              Error *error) {
    const Model *model = request->held_out->model;
    const PtqScheme *schemes = request->schemes;
    *evaluation = (Evaluation){.headroom_bits = NAN, .blocks = model->architecture.blocks};
    size_t length = request->held_out->windows->length;
    bool halves = request->positions == POSITIONS_SECOND_HALF;
    if (halves && length < 3)
        return error_set(error, "a window of %zu tokens has no second half to score", length);
    Comparison c = {.stream = request->held_out,
                    .quantizer = request->quantizer,
                    .schemes = schemes,
                    .source = request->source,
                    .positions = request->positions,
                    .skips_chain = request->skips_chain,
                    .base = {.stream = request->held_out},
                    .kept_logits = request->base_logits,
                    .evaluation = evaluation};
    bool ok = run_tables(&c, progress, error);
    for (size_t stage = 0; ok && stage < model->stage_count; stage++)
        if (c.changed.data || schemes_change_stage(model, schemes, stage))
            ok = run_stage(&c, stage, progress, error);
    ok = ok && cursor_seek(&c.base, model->stage_count, progress, error) &&
         score(&c, progress, error) && tensors_check_unchanged(&model->tensors, error);
    cursor_close(&c.base);
    blob_close(&c.changed);
    blob_close(&c.new_logits);
    quantized_layer_free(c.quantized_head);
    free(c.head);
    free(c.base_logits);
    free(c.logits);
    free(c.scores);
    return ok;
}
