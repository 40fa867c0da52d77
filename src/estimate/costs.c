#include "estimate/costs.h"

#include <math.h>
#include <omp.h>
#include <time.h>

#include "base/memory.h"
#include "calibrate/curvature.h"
#include "calibrate/matrices.h"
#include "eval/evaluate.h"
#include "eval/rounded.h"
#include "eval/row_sample.h"
#include "forward/matmul.h"
#include "forward/stage.h"
#include "stats/token_sample.h"

/* Work that is no matmul, as the operations that a matmul would do in the same time. */
enum {
    PER_PROFILED = 400,
    PER_ROUNDED = 700,
    PER_CLIP_SEARCH = 1000,
    PER_BLOCK_SEARCH = 2500,
    PER_STOCK_SEARCH = 5000,
    PER_FACTORED = 600,
    PER_RESULT = 100000000,
    PER_LOGIT = 200,
    PER_RECALLED = 500,
    PER_BYTE = 200,
    PER_CHECKED_BYTE = 15
};

static Need larger(Need a, Need b) {
    return (Need){fmax(a.expected, b.expected), fmax(a.least, b.least)};
}

void cost_add(Costs *costs, Work work) {
    JobEstimate *sum = &costs->estimate;
    double certain = !costs->tentative, held = sizeof(float) * work.floats;
    sum->memory = larger(sum->memory, (Need){held + sizeof(float) * work.spare, certain * held});
    sum->largest_file = larger(sum->largest_file, (Need){work.entry, certain * work.entry});
    sum->cache.expected += work.entry + work.scratch;
    sum->cache.least += certain * work.entry;
    sum->output.expected += work.output;
    costs->operations += work.operations + PER_BYTE * (work.entry + work.output);
}

/* An entry that other programs share, and may be writing now. */
static void keep(Costs *costs, double bytes) {
    cost_add(costs, (Work){.entry = bytes});
    costs->largest_entry = fmax(costs->largest_entry, bytes);
}

static void keep_matrix(Costs *costs, const Calibration *calibration, size_t stage, size_t side) {
    double bytes = (double)matrix_size(side), before = costs->most_matrices;
    if (!calibration->economy.is_lean) {
        keep(costs, bytes);
        return;
    }
    costs->block_matrices[stage] += bytes;
    costs->most_matrices = fmax(before, costs->block_matrices[stage]);
    cost_add(costs, (Work){PER_BYTE * bytes, .scratch = costs->most_matrices - before});
}

static double in_precision(const Costs *costs, const Stream *stream, double operations) {
    return stream->precision == PRECISION_BF16 ? costs->bf16_time * operations : operations;
}

static Work stage_work(const Costs *costs, const Stream *stream, size_t stage, double times) {
    StageCost cost =
        stage_cost(stream->model, stage, stream->windows->length, windows_tokens(stream->windows));
    return (Work){in_precision(costs, stream, times * cost.operations), .floats = cost.weights,
                  .spare = cost.values};
}

/* Layers that read the same input lie side by side. */
static bool shares_earlier_input(const Model *model, size_t index) {
    return index > 0 && layers_share_input(model, index - 1, index);
}

static double gram_operations(const Costs *costs, const Calibration *calibration, size_t layer,
                              size_t side) {
    return in_precision(costs, &calibration->stream,
                        (double)calibration_tokens(calibration, layer) * (double)side *
                            (double)side);
}

/* Gives the floats of H, if that is gathered too. */
static double gather(Costs *costs, const Calibration *calibration, size_t index) {
    const Layer *layer = &calibration->stream.model->layers[index];
    double n = (double)layer->columns, tokens = (double)calibration_tokens(calibration, index);
    bool lacks = !calibration_has(calibration, index);
    cost_add(costs, (Work){.operations = tokens * n * PER_PROFILED});
    if (lacks)
        keep(costs, (double)calibration_entry_size(layer->columns));
    if (calibration_defers_hessians(calibration, layer->stage))
        return 0;
    cost_add(costs,
             (Work){gram_operations(costs, calibration, index, layer->columns), .floats = n * n});
    if (lacks)
        keep_matrix(costs, calibration, layer->stage, layer->columns);
    return n * n;
}

static void cost_routed(Costs *costs, const Stream *stream, size_t stage) {
    for (RoutedKind kind = 0; model_experts_step(stream->model, stage) && kind <= ROUTED_INPUT;
         kind++)
        if (!routed_has(stream, stage, kind, 0))
            keep(costs, (double)routed_size(stream, kind));
}

/* On average, for an expert. */
static double layer_tokens(const Calibration *calibration, size_t index) {
    const Model *model = calibration->stream.model;
    const Experts *experts = &model->architecture.experts;
    double tokens = (double)calibration_tokens(calibration, index);
    return layer_is_expert(&model->layers[index])
               ? tokens * (double)experts->chosen / (double)experts->count
               : tokens;
}

/* An expert's up has its gate's H. */
static bool has_own_h(const Model *model, size_t index) {
    const Layer *layer = &model->layers[index];
    return layer_is_expert(layer) ? layer->slot != SLOT_EXPERT_UP
                                  : !shares_earlier_input(model, index);
}

/* Mapping a block's routed entries checks every byte of them. */
static double routed_reading(const Calibration *calibration, RoutedKind kind) {
    return PER_CHECKED_BYTE * (double)routed_size(&calibration->stream, kind);
}

/* An expert layer's H, and the sums that `needs` names, from its block's routed entries. The down
 * projection first runs the gate and the up, also on the tokens that stand for all. */
static Work expert_sums(const Calibration *calibration, size_t index, bool with_h, unsigned needs) {
    const Model *model = calibration->stream.model;
    const Layer *layer = &model->layers[index];
    double n = (double)layer->columns, m = (double)layer->rows;
    double tokens = layer_tokens(calibration, index), bytes = 0, operations = 0;
    if (with_h && has_own_h(model, index)) {
        bytes = (double)(calibration_entry_size(layer->columns) + matrix_size(layer->columns));
        operations += tokens * n * (n + PER_PROFILED);
    }
    if (with_h && layer->slot == SLOT_EXPERT_DOWN) {
        double spread = fmin(2 * n, (double)calibration_tokens(calibration, index));
        operations += 4 * (tokens + spread) * n * m + spread * n * n;
    }
    double squares =
        (needs & PTQ_NEEDS_FISHER ? n * n : 0) + (needs & PTQ_NEEDS_COUPLING ? m * m : 0);
    if (needs)
        operations += tokens * (squares + 2 * n * m) +
                      routed_reading(calibration, ROUTED_GRADIENT) / EXPERT_PARTS;
    bytes += sizeof(float) * squares / 2;
    return (Work){operations + PER_BYTE * bytes,
                  .scratch = expert_matrices_are_kept(model) ? bytes : 0};
}

/* Where the cache does not keep them, each use makes them again. */
static double remaking(const Calibration *calibration, size_t index, const PtqScheme *scheme) {
    const Model *model = calibration->stream.model;
    if (!layer_is_expert(&model->layers[index]) || expert_matrices_are_kept(model))
        return 0;
    return expert_sums(calibration, index, ptq_scheme_needs_inputs(scheme),
                       ptq_scheme_needs_gradients(scheme))
        .operations;
}

static void gather_stage(Costs *costs, const Calibration *calibration, size_t stage) {
    const Model *model = calibration->stream.model;
    double grams = 0, before = costs->operations;
    for (size_t i = 0; i < model->layer_count; i++)
        if (model->layers[i].stage == stage && model_has_input(model, i) &&
            !shares_earlier_input(model, i) && model->layers[i].slot != SLOT_EXPERT_DOWN)
            grams += gather(costs, calibration, i);
    cost_routed(costs, &calibration->stream, stage);
    Work work = stage_work(costs, &calibration->stream, stage, 1);
    /* Only half of each H is touched while the stage's weights are there. */
    work.floats = fmax(grams, work.floats + grams / 2);
    cost_add(costs, work);
    /* Only a block that the job begins with can be timed apart from others. */
    if (costs->first_block == 0 && stage < model->architecture.blocks &&
        (stage == 0 || stream_has(&calibration->stream, stage)))
        costs->first_block = costs->operations - before;
}

/* Brings the text to each stage in `gathers` and to `reach`, from the nearest cached state. */
static void advance(Costs *costs, const Stream *stream, const bool *gathers, size_t reach) {
    bool needed = false;
    for (size_t stage = stream->model->stage_count + 1; stage-- > 0;) {
        if (needed && !gathers[stage])
            cost_add(costs, stage_work(costs, stream, stage, 1));
        needed =
            (needed || gathers[stage] || (reach && stage == reach)) && !stream_has(stream, stage);
        if (!needed || stream->transient)
            continue;
        double bytes = (double)stream_hidden_size(stream);
        if (stream_is_checkpoint(stream, stage))
            keep(costs, bytes);
        else /* those of one stride are there at a time */
            cost_add(costs,
                     (Work){PER_BYTE * bytes, .scratch = stage < stream->stride ? bytes : 0});
    }
}

bool cost_calibration(Costs *costs, const Calibration *calibration, const bool *wanted,
                      size_t reach) {
    const Model *model = calibration->stream.model;
    bool gathers[BLOCK_LIMIT + 2] = {false}, lacking = false;
    for (size_t i = 0; i < model->layer_count; i++) {
        if (!wanted[i] || !model_has_input(model, i) || calibration_has(calibration, i))
            continue;
        lacking = true;
        size_t stage = model->layers[i].stage;
        if (layer_is_expert(&model->layers[i]) && expert_matrices_are_kept(model))
            cost_add(costs, expert_sums(calibration, i, true, 0));
        if (!model_can_run(model)) {
            gather(costs, calibration, i);
        } else if (!gathers[stage]) {
            gathers[stage] = true;
            gather_stage(costs, calibration, stage);
        }
    }
    if (model_can_run(model))
        advance(costs, &calibration->stream, gathers, reach);
    return lacking;
}

void cost_states(Costs *costs, const Stream *stream) {
    advance(costs, stream, (bool[BLOCK_LIMIT + 2]){false}, stream->model->stage_count);
}

void cost_forward(Costs *costs, const Stream *stream, double times) {
    for (size_t stage = 0; stage < stream->model->stage_count; stage++)
        cost_add(costs, stage_work(costs, stream, stage, times));
}

/* Some tokens' logits are in memory at once, in each of `copies`. */
static Work head_work(const Stream *stream, double times, double copies) {
    const Layer *head = &stream->model->layers[stream->model->head_layer];
    double tokens = (double)windows_tokens(stream->windows), rows = (double)head->rows;
    double weights = (double)head->weight->elements;
    return (Work){times * tokens * (2 * weights + PER_LOGIT * rows),
                  .floats = weights + copies * fmin(tokens, LOGIT_TOKENS) * rows};
}

/* Each stage runs again, but for its last layer; between checkpoints, twice. */
static double descent_operations(const Costs *costs, const Stream *stream, size_t last) {
    double operations = in_precision(costs, stream, head_work(stream, 2, 2).operations);
    for (size_t stage = last; stage < stream->model->stage_count; stage++)
        operations += stage_work(costs, stream, stage, 2 + !stream_is_checkpoint(stream, stage + 1))
                          .operations +
                      PER_BYTE * (double)stream_hidden_size(stream);
    return operations;
}

void cost_backward(Costs *costs, const Stream *stream, size_t last, bool is_calibrated,
                   const double *sums) {
    const Model *model = stream->model;
    cost_add(costs, (Work){descent_operations(costs, stream, last),
                           .spare = head_work(stream, 2, 4).floats,
                           .scratch = 2 * (double)stream_hidden_size(stream)});
    for (size_t stage = last; stage < model->stage_count; stage++) {
        Work work = stage_work(costs, stream, stage, 0);
        work.spare = 2 * work.spare + (sums ? sums[stage] : 0); /* each value has a gradient */
        for (RoutedKind kind = is_calibrated ? ROUTED_GRADIENT : 0;
             model_experts_step(model, stage) && kind < ROUTED_KINDS; kind++)
            work.scratch += (double)routed_size(stream, kind);
        cost_add(costs, work);
    }
    for (const Layer *layer = model->layers; !sums && layer < model->layers + model->layer_count;
         layer++)
        if (layer->role == ROLE_BLOCK && layer->stage >= last && !layer_is_expert(layer))
            cost_add(costs, (Work){.scratch = sizeof(float) *
                                              token_sample_size(layer->columns, layer->rows)});
}

static size_t side_of(const Layer *layer, unsigned need) {
    return need == PTQ_NEEDS_FISHER ? layer->columns : layer->rows;
}

bool cost_curvature(Costs *costs, const Calibration *calibration, size_t index, unsigned needs,
                    double *sums) {
    const Layer *layer = &calibration->stream.model->layers[index];
    bool lacks = false;
    if (needs && layer_is_expert(layer)) {
        lacks = !curvature_has(calibration, index, needs);
        if (lacks && expert_matrices_are_kept(calibration->stream.model))
            cost_add(costs, expert_sums(calibration, index, false, needs));
        return lacks;
    }
    for (unsigned need = PTQ_NEEDS_FISHER; need <= PTQ_NEEDS_COUPLING; need *= 2) {
        if (!(needs & need) || curvature_has(calibration, index, need))
            continue;
        size_t side = side_of(layer, need),
               stage = model_can_run(calibration->stream.model) ? layer->stage : 0;
        cost_add(costs, (Work){.operations = gram_operations(costs, calibration, index, side)});
        keep_matrix(costs, calibration, stage, side);
        sums[stage] += (double)ptq_lower_count(side);
        lacks = true;
    }
    return lacks;
}

void cost_curvature_again(Costs *costs, const Calibration *calibration, const PtqScheme *schemes,
                          double times) {
    const Model *model = calibration->stream.model;
    double operations = 0;
    for (size_t i = 0; i < model->layer_count; i++)
        for (unsigned need = PTQ_NEEDS_FISHER; need <= PTQ_NEEDS_COUPLING; need *= 2) {
            size_t side = side_of(&model->layers[i], need);
            if (ptq_scheme_needs_gradients(&schemes[i]) & need && model_has_curvature(model, i) &&
                !layer_is_expert(&model->layers[i]))
                operations += gram_operations(costs, calibration, i, side) +
                              PER_BYTE * (double)matrix_size(side);
        }
    if (operations > 0)
        operations += descent_operations(costs, &calibration->stream, 0);
    cost_add(costs, (Work){.operations = times * operations});
}

void cost_hessians_again(Costs *costs, const Calibration *calibration) {
    const Model *model = calibration->stream.model;
    cost_forward(costs, &calibration->stream, 1.5);
    for (size_t i = 0; i < model->layer_count; i++) {
        const Layer *layer = &model->layers[i];
        if (layer->role != ROLE_BLOCK || layer_is_expert(layer) || shares_earlier_input(model, i))
            continue;
        cost_add(costs,
                 (Work){.operations = gram_operations(costs, calibration, i, layer->columns)});
        keep_matrix(costs, calibration, layer->stage, layer->columns);
    }
}

void cost_profile(Costs *costs, const Layer *layer) {
    double weights = (double)layer->weight->elements;
    cost_add(costs, (Work){PER_PROFILED * weights, .floats = weights});
}

/* Factoring runs at about half a matmul's rate, and a shared input is factored once. */
static double factoring(const Model *model, size_t index, const PtqScheme *scheme) {
    const Layer *layer = &model->layers[index];
    if (!ptq_scheme_needs_factor(scheme) || !model_has_input(model, index))
        return 0;
    double n = scheme->fisher || has_own_h(model, index) ? (double)layer->columns : 0;
    double m = scheme->coupled ? (double)layer->rows : 0;
    return n * n * (n / 2 + PER_FACTORED) + m * m * (m / 2 + PER_FACTORED);
}

/* For each weight. A stock type searches too. */
static double rounding(const Model *model, size_t index, const PtqScheme *scheme) {
    const Layer *layer = &model->layers[index];
    bool solves = ptq_scheme_needs_factor(scheme) && model_has_input(model, index);
    double search = ptq_scheme_is_approximate(scheme) ? PER_STOCK_SEARCH
                    : ptq_scheme_has_blocks(scheme)
                        ? PER_BLOCK_SEARCH
                        : (scheme->clip.mode != PTQ_CLIP_NONE) * PER_CLIP_SEARCH;
    return PER_ROUNDED + search + solves * (double)(layer->columns + scheme->coupled * layer->rows);
}

static Work quantizing(const Model *model, size_t index, const PtqScheme *scheme, bool factors) {
    const Layer *layer = &model->layers[index];
    bool solves = ptq_scheme_needs_factor(scheme) && model_has_input(model, index);
    double weights = (double)layer->weight->elements, n = solves ? (double)layer->columns : 0;
    double m = solves && scheme->coupled ? (double)layer->rows : 0;
    double copies = ptq_scheme_rescales(scheme) * n * n / 2;
    return (Work){weights * rounding(model, index, scheme) +
                      factors * factoring(model, index, scheme),
                  .floats = weights + n * n / 2 + m * m / 2, .spare = weights + n * n / 2 + copies};
}

void cost_sampling(Costs *costs, const Calibration *calibration, size_t index,
                   const PtqScheme *scheme, bool is_first) {
    const Model *model = calibration->stream.model;
    const Layer *layer = &model->layers[index];
    PtqScheme alone = *scheme;
    alone.coupled = false;
    Work work = quantizing(model, index, &alone, false);
    double weights = (double)layer->weight->elements;
    double sampled = (double)(row_sample_size(layer) * layer->columns);
    work.operations = sampled * (rounding(model, index, &alone) + 2 * SAMPLED_TOKENS) + PER_RESULT;
    if (is_first)
        work.operations += PER_RECALLED * weights + factoring(model, index, &alone) +
                           remaking(calibration, index, &alone);
    work.spare += sampled - !ptq_scheme_rescales(scheme) * weights;
    cost_add(costs, work);
}

void cost_keeping_rounded(Costs *costs, const Calibration *calibration, const PtqScheme *schemes,
                          double bytes) {
    const Model *model = calibration->stream.model;
    double kept = 0, all = 0;
    for (size_t i = 0; i < model->layer_count; i++) {
        double weights = (double)model->layers[i].weight->elements;
        all += weights;
        kept += rounded_is_kept(calibration, i, &schemes[i]) ? weights : 0;
    }
    cost_add(costs, (Work){.scratch = bytes * kept / all});
}

void cost_recalling_rounded(Costs *costs, const Calibration *calibration, const PtqScheme *schemes,
                            double times) {
    const Model *model = calibration->stream.model;
    for (size_t i = 0; i < model->layer_count; i++) {
        if (schemes[i].method == PTQ_KEEP)
            continue;
        double once = rounded_is_kept(calibration, i, &schemes[i])
                          ? PER_RECALLED * (double)model->layers[i].weight->elements
                          : quantizing(model, i, &schemes[i], true).operations;
        cost_add(costs, (Work){.operations = times * once});
    }
}

void cost_scoring(Costs *costs, const Calibration *calibration, size_t index,
                  const PtqScheme *scheme, bool is_first) {
    const Model *model = calibration->stream.model;
    const Layer *layer = &model->layers[index];
    bool has_input = model_has_input(model, index);
    bool runs = has_input && ptq_scheme_rounds_activations(scheme);
    double tokens = SAMPLED_TOKENS + (runs ? 2 * layer_tokens(calibration, index) : 0);
    double n = has_input ? (double)layer->columns : 0;
    Work work = quantizing(model, index, scheme, is_first);
    work.operations +=
        (double)layer->weight->elements * (2 * tokens + is_first * (n + PER_PROFILED));
    /* H as a triangle, for the errors, and the weights before they are rescaled. */
    work.spare += n * n / 2 + ptq_scheme_rescales(scheme) * (double)layer->weight->elements;
    bool is_expert = layer_is_expert(layer);
    if (is_expert && is_first) /* its sample runs all three layers, forward and back */
        work.operations += remaking(calibration, index, scheme) +
                           8.0 * SAMPLED_TOKENS * (double)layer->weight->elements +
                           3 * routed_reading(calibration, ROUTED_INPUT);
    cost_add(costs, work);
    if (runs && is_first && layer->role == ROLE_BLOCK && !is_expert && has_own_h(model, index))
        cost_add(costs, stage_work(costs, &calibration->stream, layer->stage, 0.5));
}

void cost_changes(Costs *costs, const Calibration *calibration, const PtqScheme *schemes,
                  double times) {
    const Model *model = calibration->stream.model;
    double held = 0; /* weights of the stage's earlier layers, each with its code */
    for (size_t i = 0; i < model->layer_count; i++) {
        const Layer *layer = &model->layers[i];
        if (i == 0 || layer->role != ROLE_BLOCK || layer[-1].role != ROLE_BLOCK ||
            layer[-1].stage != layer->stage)
            held = 0;
        if (schemes[i].method == PTQ_KEEP)
            continue;
        Work work = quantizing(model, i, &schemes[i], true);
        work.operations += remaking(calibration, i, &schemes[i]);
        cost_add(costs, (Work){times * work.operations, .floats = work.floats,
                               .spare = work.spare + held});
        held += 1.25 * (double)layer->weight->elements;
    }
}

void cost_comparison(Costs *costs, const Stream *held_out, double passes, double heads,
                     bool keeps_logits) {
    size_t stages = held_out->model->stage_count;
    cost_states(costs, held_out);
    for (size_t stage = 0; passes > 0 && stage < stages; stage++) {
        Work work = stage_work(costs, held_out, stage, passes);
        cost_add(costs, (Work){work.operations, .spare = 2 * work.floats + work.spare});
    }
    double kept = keeps_logits ? (double)kept_logits_size(held_out) : 0;
    Work head =
        head_work(held_out, heads + (kept > 0 ? 1 : fmax(1, heads)), (kept == 0) + (heads > 0));
    head.entry = kept;
    head.scratch = (held_out->transient ? 3 : passes > 0) * (double)stream_hidden_size(held_out);
    cost_add(costs, head);
}

void cost_check(Costs *costs, const Stream *probe, size_t tokens) {
    Windows windows = *probe->windows;
    windows.count = size_min(windows.count, size_max(1, tokens / windows.length));
    Stream stream = *probe;
    stream.windows = &windows;
    stream.precision = PRECISION_F32;
    cost_forward(costs, &stream, 1);
    double states = 0;
    for (size_t stage = 0; stage <= stream.model->stage_count; stage++)
        states += stream_is_checkpoint(&stream, stage) * (double)stream_hidden_size(&stream);
    cost_add(costs, (Work){head_work(&stream, 1, 0).operations, .scratch = states});
}

static double thread_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

bool measure_rate(Precision precision, double *rate, Error *error) {
    enum { SIDE = 256, TRIES = 6 };
    const double enough_seconds = 0.004;
    /* The best try, on data that stays in the CPU's cache, is faster than a long job. */
    const double sustained_share = 0.75;
    const size_t count = (size_t)SIDE * SIDE;
    AUTO_FREE float *x = memory_floats(2, count, error);
    if (!x)
        return false;
    for (size_t i = 0; i < count; i++)
        x[i] = 1;
    int threads = omp_get_max_threads();
    omp_set_num_threads(1);
    double began = thread_seconds(), best = INFINITY;
    PtqBf16Operand left = {0}, right = {0};
    PtqBf16Product product = {&left, &right, x + count, .out_stride = SIDE};
    bool ok = precision == PRECISION_F32 ||
              (packed_fill(&left, (PtqBf16Shape){PTQ_LEFT, false, SIDE, SIDE}, x, error) &&
               packed_fill(&right, (PtqBf16Shape){PTQ_RIGHT, false, SIDE, SIDE}, x, error));
    for (int i = 0; ok && i < TRIES && (i < 2 || thread_seconds() - began < enough_seconds); i++) {
        double start = thread_seconds();
        ok = precision == PRECISION_F32
                 ? linear_forward((Linear){x, NULL, SIDE, SIDE}, x, SIDE, x + count, NULL, error)
                 : packed_product(product, NULL, NULL, error);
        best = fmin(best, thread_seconds() - start);
    }
    ptq_bf16_release(&left);
    ptq_bf16_release(&right);
    omp_set_num_threads(threads);
    *rate = sustained_share * 2 * SIDE * SIDE * SIDE / fmax(best, 1e-5) *
            fmin(threads, omp_get_num_procs());
    return ok;
}
