#include "calibrate/curvature.h"

#include "base/memory.h"
#include "base/text.h"
#include "calibrate/backward_pass.h"
#include "calibrate/matrices.h"
#include "format/tensor.h"
#include "forward/matmul.h"
#include "forward/pointwise.h"

/* A layer's cache entries, in the order of their flags. The norms are ‖g‖ by token. */
typedef enum { FISHER, COUPLING, NORMS, KINDS } Kind;

enum { NEEDS_NORMS = 1 << NORMS, FILE_BATCH = 1024 };

typedef struct {
    size_t layer;
    float *sums[KINDS]; /* those that are being made; the matrices as squares */
    Blob norms;         /* from the original model, when gathering on a changed one */
} Sums;

typedef struct {
    const Calibration *calibration;
    const Stream *stream; /* that runs */
    unsigned needs;
    size_t goal; /* the stage that was asked for */
    Sums *sums;  /* by step of the stage at hand */
    RoutedRecorder routed;
} Gathering;

static const Stream *source_of(const Calibration *calibration, Kind kind) {
    return kind != FISHER && calibration->unquantized ? calibration->unquantized
                                                      : &calibration->stream;
}

static size_t side_of(const Calibration *calibration, size_t index, Kind kind) {
    const Layer *layer = &calibration->stream.model->layers[index];
    return kind == FISHER ? layer->columns : layer->rows;
}

static size_t entry_size(const Calibration *calibration, size_t layer, Kind kind) {
    return kind == NORMS ? sizeof(float) * calibration_tokens(calibration, layer)
                         : matrix_size(side_of(calibration, layer, kind));
}

static EntryName name_of(const Calibration *calibration, size_t layer, Kind kind) {
    if (kind == NORMS)
        return seeded_entry("norms", calibration->seed, layer);
    return matrix_name(calibration->stream.model->layers[layer].stage,
                       kind == FISHER ? MATRIX_FISHER : MATRIX_COUPLING, "%zu-%zu",
                       calibration->seed, layer);
}

/* An expert's are made from its block's gradient. */
static unsigned lacking(const Calibration *calibration, size_t layer, unsigned needs) {
    const Layer *own = &calibration->stream.model->layers[layer];
    if (layer_is_expert(own))
        return routed_has(source_of(calibration, NORMS), own->stage, ROUTED_GRADIENT,
                          calibration->seed)
                   ? 0
                   : needs;
    for (Kind kind = 0; kind < KINDS; kind++)
        if (needs & 1U << kind && cache_set_has(&source_of(calibration, kind)->cache_set,
                                                name_of(calibration, layer, kind).text,
                                                entry_size(calibration, layer, kind)))
            needs &= ~(1U << kind);
    return needs;
}

bool curvature_has(const Calibration *calibration, size_t layer, unsigned needs) {
    return !lacking(calibration, layer, needs);
}

static bool map_entry(const Calibration *calibration, size_t layer, Kind kind, Blob *blob) {
    return cache_set_get(&source_of(calibration, kind)->cache_set,
                         name_of(calibration, layer, kind).text,
                         entry_size(calibration, layer, kind), blob);
}

static bool begin_layer(const Gathering *g, size_t layer, Sums *sums, Error *error) {
    const Calibration *calibration = g->calibration;
    unsigned needs = lacking(calibration, layer, g->needs);
    sums->layer = layer;
    if (needs & PTQ_NEEDS_FISHER && !calibration->unquantized)
        needs |= NEEDS_NORMS;
    else if (needs & PTQ_NEEDS_FISHER && !map_entry(calibration, layer, NORMS, &sums->norms))
        return cache_set_lost(&g->stream->cache_set, error);
    for (Kind kind = 0; kind < KINDS; kind++) {
        size_t side = side_of(calibration, layer, kind);
        size_t count = kind == NORMS ? calibration_tokens(calibration, layer) : side * side;
        if (needs & 1U << kind && !(sums->sums[kind] = memory_new(count, sizeof(float), error)))
            return false;
    }
    return true;
}

static const float *norms_of(const Sums *sums) {
    return sums->norms.data ? sums->norms.data : sums->sums[NORMS];
}

static bool keep_sum(const Gathering *g, const Sums *sums, Kind kind, Error *error) {
    const Calibration *calibration = g->calibration;
    EntryName name = name_of(calibration, sums->layer, kind);
    if (kind == NORMS)
        return cache_set_put(&g->stream->cache_set, name.text, sums->sums[kind],
                             entry_size(calibration, sums->layer, kind), error);
    double total = 0;
    for (size_t t = 0; kind == FISHER && t < calibration_tokens(calibration, sums->layer); t++)
        total += norms_of(sums)[t];
    float scale = kind == COUPLING ? 1 : total == 0 ? 0 : (float)(1 / total);
    return matrix_keep(g->stream, name, sums->sums[kind], side_of(calibration, sums->layer, kind),
                       scale, error);
}

static bool end_layer(const Gathering *g, Sums *sums, bool ok, Error *error) {
    for (Kind kind = 0; kind < KINDS; kind++) {
        ok = ok && (!sums->sums[kind] || keep_sum(g, sums, kind, error));
        free(sums->sums[kind]);
    }
    blob_close(&sums->norms);
    return ok;
}

static bool begin_stage(void *context, size_t index, Error *error) {
    Gathering *g = context;
    const Program *program = &g->stream->model->stages[index];
    g->sums = memory_new(program->count, sizeof *g->sums, error);
    bool gathers = !g->calibration->economy.is_lean || index == g->goal;
    for (size_t i = 0; gathers && g->sums && i < program->count; i++) {
        const Step *step = &program->steps[i];
        if (step->operation == OP_LINEAR && model_has_curvature(g->stream->model, step->layer) &&
            !begin_layer(g, step->layer, &g->sums[i], error))
            return false;
    }
    /* The changed model of a sequence has no gradients. */
    return g->sums && recorder_begin(&g->routed, g->stream, index,
                                     g->stream->advance ? ROUTED_INPUT : ROUTED_GRADIENT,
                                     g->calibration->seed, error);
}

static bool end_stage(void *context, size_t index, bool ok, Error *error) {
    Gathering *g = context;
    for (size_t i = 0; g->sums && i < g->stream->model->stages[index].count; i++)
        ok = end_layer(g, &g->sums[i], ok, error);
    free(g->sums);
    return recorder_end(&g->routed, ok, error);
}

static bool gather_batch(void *context, Stage *stage, size_t first_token, const Progress *progress,
                         Error *error) {
    Gathering *g = context;
    const Program *program = &g->stream->model->stages[stage_index(stage)];
    for (size_t i = 0; i < program->count; i++) {
        const Sums *sums = &g->sums[i];
        float *fisher = sums->sums[FISHER], *coupling = sums->sums[COUPLING],
              *norms = sums->sums[NORMS];
        if (norms)
            stage_gradient_norms(stage, i + 1, norms + first_token);
        if (fisher &&
            !stage_add_weighted_gram(stage, program->steps[i].inputs[0],
                                     norms_of(sums) + first_token, fisher, progress, error))
            return false;
        if (coupling && !stage_add_gradient_gram(stage, i + 1, coupling, progress, error))
            return false;
    }
    return recorder_batch(&g->routed, stage, first_token, progress, error);
}

static bool gather_file(const Gathering *g, const Sums *sums, const Progress *progress,
                        Error *error) {
    const Layer *layer = &g->stream->model->layers[sums->layer];
    size_t tokens = layer->input->shape[0];
    float *fisher = sums->sums[FISHER], *coupling = sums->sums[COUPLING],
          *norms = sums->sums[NORMS];
    AUTO_FREE float *batch =
        memory_floats(FILE_BATCH, size_max(layer->rows, layer->columns), error);
    bool ok = batch != NULL;
    for (size_t first = 0; ok && first < tokens; first += FILE_BATCH) {
        size_t count = size_min(FILE_BATCH, tokens - first);
        ok = tensor_read_rows(layer->gradient, first, count, batch, error);
        if (ok && coupling)
            ok = gram_add(coupling, batch, count, layer->rows, g->stream->precision, progress,
                          error);
        if (!ok || !fisher)
            continue;
        row_norms(batch, count, layer->rows, norms + first);
        ok = tensor_read_rows(layer->input, first, count, batch, error) &&
             gram_add_weighted(fisher, batch, norms + first, count, layer->columns,
                               g->stream->precision, progress, error);
    }
    return ok;
}

static bool run_backward(const Calibration *calibration, size_t layer, unsigned needs,
                         const Progress *progress, Error *error) {
    Gathering g = {calibration, source_of(calibration, NORMS), .needs = needs};
    size_t stage = g.goal = g.stream->model->layers[layer].stage;
    if (calibration->economy.is_lean && !matrices_keep_only(g.stream, stage, error))
        return false;
    char name[32];
    BackwardPass pass = {g.stream,
                         calibration->seed,
                         text_format(name, sizeof name, "curvature%u", needs),
                         "gathering gradients",
                         NULL,
                         begin_stage,
                         end_stage,
                         {gather_batch, &g}};
    Blob gradient;
    bool ok = backward_pass_run(&pass, stage + 1, stage, &gradient, progress, error);
    blob_close(&gradient);
    if (stage == 0) /* no pass resumes from there */
        cache_set_remove(&g.stream->cache_set, seeded_entry(name, calibration->seed, 0).text);
    return ok;
}

unsigned curvature_needs_of_original(unsigned needs) {
    return (needs & PTQ_NEEDS_COUPLING) | (needs & PTQ_NEEDS_FISHER ? NEEDS_NORMS : 0);
}

/* In sequence the inputs are the changed model's, and the gradients still the original's. */
static bool prepare_in_sequence(const Calibration *calibration, size_t layer, unsigned needs,
                                const Progress *progress, Error *error) {
    unsigned of_original = curvature_needs_of_original(needs);
    if (lacking(calibration, layer, of_original) &&
        !run_backward(calibration, layer, of_original, progress, error))
        return false;
    if (!lacking(calibration, layer, needs))
        return true;
    Gathering g = {calibration, &calibration->stream, .needs = PTQ_NEEDS_FISHER};
    size_t stage = g.stream->model->layers[layer].stage;
    bool ok = begin_stage(&g, stage, error) &&
              stream_observe(g.stream, stage, g.stream->model->stages[stage].count, NULL,
                             &(Observer){gather_batch, &g}, progress, error);
    return end_stage(&g, stage, ok, error);
}

bool curvature_prepare(const Calibration *calibration, size_t layer, unsigned needs,
                       const Progress *progress, Error *error) {
    if (!lacking(calibration, layer, needs))
        return true;
    if (calibration->unquantized)
        return prepare_in_sequence(calibration, layer, needs, progress, error);
    if (model_can_run(calibration->stream.model))
        return run_backward(calibration, layer, needs, progress, error);
    Gathering g = {calibration, &calibration->stream, .needs = needs};
    Sums sums = {0};
    bool ok = begin_layer(&g, layer, &sums, error) && gather_file(&g, &sums, progress, error);
    return end_layer(&g, &sums, ok, error);
}

static bool sum_expert(Calibration *calibration, size_t index, Kind kind, float *sums,
                       const Progress *progress, Error *error) {
    const Layer *layer = &calibration->stream.model->layers[index];
    ExpertTokens *tokens = &calibration->expert;
    if (kind == FISHER)
        return calibration_expert_hessian(calibration, index, true, sums, progress, error);
    return expert_tokens_open(tokens, &calibration->stream, layer, progress, error) &&
           expert_tokens_trace(tokens, source_of(calibration, NORMS), calibration->seed, progress,
                               error) &&
           expert_tokens_coupling(tokens, layer, sums, progress, error);
}

/* In sequence even G is the changed model's, whose routing is its own. */
static bool get_of_expert(Calibration *calibration, size_t layer, Kind kind, Blob *blob,
                          const Progress *progress, Error *error) {
    const CacheSet *cache_set = &calibration->stream.cache_set;
    EntryName name = name_of(calibration, layer, kind);
    size_t size = entry_size(calibration, layer, kind);
    if (cache_set_get(cache_set, name.text, size, blob))
        return true;
    bool ok = curvature_prepare(calibration, layer, 1U << kind, progress, error) &&
              cache_set_create(cache_set, size, blob, error);
    ok = ok && sum_expert(calibration, layer, kind, blob->data, progress, error);
    if (ok && expert_matrices_are_kept(calibration->stream.model))
        ok = cache_set_keep(cache_set, name.text, blob, error);
    if (!ok)
        blob_close(blob);
    return ok;
}

bool curvature_get(Calibration *calibration, size_t layer, unsigned need, Blob *blob,
                   const Progress *progress, Error *error) {
    Kind kind = need == PTQ_NEEDS_FISHER ? FISHER : COUPLING;
    if (layer_is_expert(&calibration->stream.model->layers[layer]))
        return get_of_expert(calibration, layer, kind, blob, progress, error);
    if (map_entry(calibration, layer, kind, blob))
        return true;
    if (!curvature_prepare(calibration, layer, need, progress, error))
        return false;
    return map_entry(calibration, layer, kind, blob) ||
           cache_set_lost(&calibration->stream.cache_set, error);
}
