#include "calibrate/calibration.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "calibrate/matrices.h"
#include "format/tensor.h"
#include "forward/matmul.h"
#include "forward/pointwise.h"

enum { INPUT_LIMIT = 65536, FILE_BATCH = 1024 };

/* It holds the two profiles, the energies and the diagonal of H. */
size_t calibration_entry_size(size_t columns) {
    return 2 * profile_size(columns) + columns * (sizeof(double) + sizeof(float));
}

static void point_into_blob(Input *input) {
    const char *bytes = input->blob.data;
    size_t part = profile_size(input->columns);
    input->first = (const Profile *)bytes;
    input->rest = (const Profile *)(bytes + part);
    input->energies = (const double *)(bytes + 2 * part);
    input->diagonal = (const float *)(input->energies + input->columns);
}

static EntryName hessian_name(const Model *model, size_t layer, const Input *input) {
    return matrix_name(model->layers[layer].stage, MATRIX_HESSIAN, "%s", input->name);
}

/* An Input that has its name and size, and nothing else yet. */
static Input describe_common(const Model *model, size_t index) {
    const Layer *layer = &model->layers[index];
    Input input = {.columns = layer->columns};
    if (layer->input)
        text_format(input.name, sizeof input.name, "input-of-%zu", index);
    else
        text_format(input.name, sizeof input.name, "input-%zu-%zu", layer->stage, layer->value);
    return input;
}

/* An expert's gate and up share theirs. */
static Input describe_expert(const Layer *layer) {
    Input input = {.columns = layer->columns};
    text_format(input.name, sizeof input.name, "input-%zu-%zu-expert-%zu", layer->stage,
                layer->value, layer->expert);
    return input;
}

/* The sums so far of the inputs that are gathered together. */
typedef struct {
    ValueTally *tallies;
    size_t *layers; /* the first that reads each */
    size_t count;
    bool with_hessians;
    RoutedRecorder routed;
} Tallies;

bool calibration_check_width(const Layer *layer, Error *error) {
    return layer->columns <= INPUT_LIMIT ||
           error_set(error, "%s: its %zu inputs are above the limit of %d", layer->name,
                     layer->columns, INPUT_LIMIT);
}

static bool add_tally(Tallies *all, const Model *model, size_t layer, Error *error) {
    if (!calibration_check_width(&model->layers[layer], error))
        return false;
    size_t columns = model->layers[layer].columns;
    all->layers[all->count] = layer;
    ValueTally *tally = &all->tallies[all->count++];
    *tally = (ValueTally){model->layers[layer].value,
                          profile_new(columns, error),
                          profile_new(columns, error),
                          NULL,
                          memory_new(columns, sizeof(double), error),
                          memory_new(columns, sizeof(double), error)};
    if (all->with_hessians && !(tally->gram = memory_new(columns * columns, sizeof(float), error)))
        return false;
    return tally->first && tally->rest && tally->energies && tally->first_energies;
}

static void free_tallies(Tallies *all) {
    for (size_t i = 0; i < all->count; i++) {
        free(all->tallies[i].first);
        free(all->tallies[i].rest);
        free(all->tallies[i].gram);
        free(all->tallies[i].energies);
        free(all->tallies[i].first_energies);
    }
}

/* H comes first, so that whoever finds the input finds that too. */
static bool keep_tally(const Stream *stream, const ValueTally *tally, size_t layer, Error *error) {
    Input input = describe_common(stream->model, layer);
    size_t n = input.columns, tokens = tally->first->rows + tally->rest->rows;
    if (tally->gram && !matrix_keep(stream, hessian_name(stream->model, layer, &input), tally->gram,
                                    n, 1 / (float)tokens, error))
        return false;
    if (!cache_set_create(&stream->cache_set, calibration_entry_size(n), &input.blob, error))
        return false;
    point_into_blob(&input);
    memcpy((Profile *)input.first, tally->first, profile_size(n));
    memcpy((Profile *)input.rest, tally->rest, profile_size(n));
    memcpy((double *)input.energies, tally->energies, n * sizeof(double));
    for (size_t c = 0; c < n; c++)
        ((float *)input.diagonal)[c] =
            (float)((tally->energies[c] + tally->first_energies[c]) / (double)tokens);
    bool ok = cache_set_keep(&stream->cache_set, input.name, &input.blob, error);
    blob_close(&input.blob);
    return ok;
}

static bool tally_batch(void *context, Stage *stage, size_t first_token, const Progress *progress,
                        Error *error) {
    Tallies *all = context;
    return stage_add_tallies(stage, all->tallies, all->count, first_token, progress, error) &&
           recorder_batch(&all->routed, stage, first_token, progress, error);
}

static bool tally_stage(const Stream *stream, size_t index, Tallies *all, const Progress *progress,
                        Error *error) {
    const Model *model = stream->model;
    size_t last = model->stages[index].experts_step;
    for (size_t i = 0; i < model->layer_count; i++) {
        const Layer *layer = &model->layers[i];
        if (!model_has_input(model, i) || layer->stage != index || layer->input_id != i ||
            layer->slot == SLOT_EXPERT_DOWN)
            continue;
        last = size_max(last, layer->value);
        if (!add_tally(all, model, i, error))
            return false;
    }
    bool ok =
        recorder_begin(&all->routed, stream, index, ROUTED_INPUT, 0, error) &&
        stream_observe_onward(stream, index, last, &(Observer){tally_batch, all}, progress, error);
    return recorder_end(&all->routed, ok, error);
}

static bool tally_file(const Stream *stream, size_t index, Tallies *all, const Progress *progress,
                       Error *error) {
    const Tensor *input = stream->model->layers[index].input;
    size_t tokens = input->shape[0], columns = input->shape[1];
    AUTO_FREE float *x = memory_floats(FILE_BATCH, columns, error);
    if (!x || !add_tally(all, stream->model, index, error))
        return false;
    for (size_t first = 0; first < tokens; first += FILE_BATCH) {
        size_t rows = size_min(FILE_BATCH, tokens - first);
        if (!tensor_read_rows(input, first, rows, x, error))
            return false;
        profile_add(all->tallies[0].rest, x, rows, first);
        /* Any may be a first token. */
        add_squares(all->tallies[0].first_energies, x, rows, columns);
        if (!gram_add(all->tallies[0].gram, x, rows, columns, stream->precision, progress, error) ||
            !progress_step(progress, stream->activity, first + rows, tokens, error))
            return false;
    }
    return true;
}

size_t calibration_tokens(const Calibration *calibration, size_t layer) {
    const Tensor *input = calibration->stream.model->layers[layer].input;
    return input ? input->shape[0] : windows_tokens(calibration->stream.windows);
}

/* An expert's own statistics are made from its block's. */
static size_t gathered_layer(const Model *model, size_t layer) {
    return layer_is_expert(&model->layers[layer]) ? model->layers[layer].fusion_id : layer;
}

bool calibration_defers_hessians(const Calibration *calibration, size_t stage) {
    const Model *model = calibration->stream.model;
    return calibration->economy.defers_hessians && model_can_run(model) &&
           stage < model->architecture.blocks && !model_experts_step(model, stage);
}

static bool has_hessian(const Calibration *calibration, size_t layer) {
    const Stream *stream = &calibration->stream;
    Input input = describe_common(stream->model, gathered_layer(stream->model, layer));
    return cache_set_has(&stream->cache_set, hessian_name(stream->model, layer, &input).text,
                         matrix_size(input.columns));
}

bool calibration_has(const Calibration *calibration, size_t layer) {
    const Stream *stream = &calibration->stream;
    const Layer *own = &stream->model->layers[layer];
    if (layer_is_expert(own) && !routed_has(stream, own->stage, ROUTED_INPUT, 0))
        return false;
    Input input = describe_common(stream->model, gathered_layer(stream->model, layer));
    return cache_set_has(&stream->cache_set, input.name, calibration_entry_size(input.columns)) &&
           (calibration->economy.is_lean || calibration_defers_hessians(calibration, own->stage) ||
            has_hessian(calibration, layer));
}

static bool gather(Calibration *calibration, size_t index, bool with_hessians,
                   const Progress *progress, Error *error) {
    const Stream *stream = &calibration->stream;
    const Layer *layer = &stream->model->layers[index];
    size_t most = layer->input ? 1 : stream->model->stages[layer->stage].count + 1;
    AUTO_FREE ValueTally *tallies = memory_new(most, sizeof *tallies, error);
    AUTO_FREE size_t *layers = memory_new(most, sizeof *layers, error);
    if (!tallies || !layers)
        return false;
    if (with_hessians && calibration->economy.is_lean &&
        !matrices_keep_only(stream, layer->stage, error))
        return false;
    Tallies all = {.tallies = tallies, .layers = layers, .with_hessians = with_hessians};
    bool ok = layer->input ? tally_file(stream, index, &all, progress, error)
                           : tally_stage(stream, layer->stage, &all, progress, error);
    for (size_t i = 0; ok && i < all.count; i++)
        ok = keep_tally(stream, &all.tallies[i], layers[i], error);
    free_tallies(&all);
    return ok;
}

bool calibration_prepare(Calibration *calibration, size_t index, const Progress *progress,
                         Error *error) {
    size_t stage = calibration->stream.model->layers[index].stage;
    return calibration_has(calibration, index) ||
           gather(calibration, index, !calibration_defers_hessians(calibration, stage), progress,
                  error);
}

static bool map_common(Calibration *calibration, size_t layer, Input *input,
                       const Progress *progress, Error *error) {
    const CacheSet *cache_set = &calibration->stream.cache_set;
    size_t size = calibration_entry_size(input->columns);
    if (!cache_set_get(cache_set, input->name, size, &input->blob)) {
        if (!calibration_prepare(calibration, layer, progress, error))
            return false;
        if (!cache_set_get(cache_set, input->name, size, &input->blob))
            return cache_set_lost(cache_set, error);
    }
    point_into_blob(input);
    return true;
}

static bool map_hessian(const Calibration *calibration, size_t layer, Input *input) {
    const Stream *stream = &calibration->stream;
    cache_set_get(&stream->cache_set, hessian_name(stream->model, layer, input).text,
                  matrix_size(input->columns), &input->gram);
    input->h = input->gram.data;
    return input->h != NULL;
}

/* An expert's input comes with its H. */
bool input_add_hessian(Calibration *calibration, size_t layer, Input *input,
                       const Progress *progress, Error *error) {
    if (input->h || map_hessian(calibration, layer, input))
        return true;
    if (!gather(calibration, layer, true, progress, error))
        return false;
    return map_hessian(calibration, layer, input) ||
           cache_set_lost(&calibration->stream.cache_set, error);
}

bool calibration_expert_hessian(Calibration *calibration, size_t index, bool by_gradient,
                                float *lower, const Progress *progress, Error *error) {
    const Stream *stream = &calibration->stream;
    const Layer *layer = &stream->model->layers[index];
    ExpertTokens *tokens = &calibration->expert;
    Input common = describe_common(stream->model, layer->fusion_id);
    bool ok = input_add_hessian(calibration, index, &common, progress, error) &&
              expert_tokens_open(tokens, stream, layer, progress, error);
    if (ok && by_gradient)
        ok = expert_tokens_trace(tokens,
                                 calibration->unquantized ? calibration->unquantized : stream,
                                 calibration->seed, progress, error);
    ok = ok && expert_tokens_hessian(tokens, layer, common.h, by_gradient, lower, progress, error);
    blob_close(&common.gram);
    return ok;
}

/* Into an entry that is being written. */
static void profile_expert(const Calibration *calibration, const Layer *layer, Input *input) {
    const ExpertPass *seen = expert_tokens_seen(&calibration->expert);
    Profile *first = (Profile *)input->first, *rest = (Profile *)input->rest;
    first->columns = rest->columns = input->columns;
    for (size_t c = 0; c < input->columns; c++)
        ((float *)input->diagonal)[c] = input->h[ptq_lower_index(c, c)];
    for (size_t i = 0; i < seen->count; i++) {
        const float *x = expert_input(seen, layer) + i * input->columns;
        bool is_first = seen->tokens[i] % calibration->stream.windows->length == 0;
        profile_add(is_first ? first : rest, x, 1, seen->tokens[i]);
        add_squares((double *)input->energies, x, !is_first, input->columns);
    }
}

static bool make_expert(Calibration *calibration, size_t index, Input *input,
                        const Progress *progress, Error *error) {
    const Model *model = calibration->stream.model;
    const CacheSet *cache_set = &calibration->stream.cache_set;
    if (!calibration_check_width(&model->layers[index], error) ||
        !cache_set_create(cache_set, calibration_entry_size(input->columns), &input->blob, error) ||
        !cache_set_create(cache_set, matrix_size(input->columns), &input->gram, error))
        return false;
    point_into_blob(input);
    input->h = input->gram.data;
    if (!calibration_expert_hessian(calibration, index, false, input->gram.data, progress, error))
        return false;
    profile_expert(calibration, &model->layers[index], input);
    return !expert_matrices_are_kept(model) ||
           (cache_set_keep(cache_set, hessian_name(model, index, input).text, &input->gram,
                           error) &&
            cache_set_keep(cache_set, input->name, &input->blob, error));
}

static bool map_expert(Calibration *calibration, size_t index, Input *input,
                       const Progress *progress, Error *error) {
    if (map_hessian(calibration, index, input) &&
        cache_set_get(&calibration->stream.cache_set, input->name,
                      calibration_entry_size(input->columns), &input->blob)) {
        point_into_blob(input);
        return true;
    }
    blob_close(&input->gram);
    return make_expert(calibration, index, input, progress, error);
}

static void forget_recent(Calibration *calibration) {
    input_release(calibration->recent);
    calibration->recent = NULL;
}

static Input *open_input(Calibration *calibration, size_t layer, bool of_expert,
                         const Progress *progress, Error *error) {
    const Model *model = calibration->stream.model;
    Input wanted =
        of_expert ? describe_expert(&model->layers[layer]) : describe_common(model, layer);
    if (!calibration->recent || strcmp(calibration->recent->name, wanted.name) != 0) {
        forget_recent(calibration);
        Input *input = memory_new(1, sizeof *input, error);
        if (!input ||
            !(of_expert ? map_expert : map_common)(calibration, layer, &wanted, progress, error)) {
            blob_close(&wanted.blob);
            blob_close(&wanted.gram);
            free(input);
            return NULL;
        }
        *input = wanted;
        input->references = 1;
        forget_recent(calibration); /* in sequence, earlier blocks have left theirs meanwhile */
        calibration->recent = input;
    }
    calibration->recent->references++;
    return calibration->recent;
}

Input *calibration_input(Calibration *calibration, size_t layer, const Progress *progress,
                         Error *error) {
    return open_input(calibration, layer,
                      layer_is_expert(&calibration->stream.model->layers[layer]), progress, error);
}

Input *calibration_common_input(Calibration *calibration, size_t layer, const Progress *progress,
                                Error *error) {
    const Layer *own = &calibration->stream.model->layers[layer];
    return open_input(calibration, layer, layer_is_expert(own) && own->slot == SLOT_EXPERT_DOWN,
                      progress, error);
}

static bool copy_expert_activations(Calibration *calibration, const Layer *layer, Input *input,
                                    float *x, const Progress *progress, Error *error) {
    if (!expert_tokens_open(&calibration->expert, &calibration->stream, layer, progress, error))
        return false;
    const ExpertPass *seen = expert_tokens_seen(&calibration->expert);
    input->token_numbers = memory_new(seen->count, sizeof(size_t), error);
    if (!input->token_numbers)
        return false;
    memcpy(input->token_numbers, seen->tokens, seen->count * sizeof(size_t));
    memcpy(x, expert_input(seen, layer), seen->count * layer->columns * sizeof *x);
    return true;
}

static bool compute_activations(const Stream *stream, const Layer *layer, float *x,
                                const Progress *progress, Error *error) {
    if (layer->input) {
        tensor_widen(layer->input, 0, layer->input->elements, x);
        return true;
    }
    return stream_observe(stream, layer->stage, layer->value, x, NULL, progress, error);
}

const float *calibration_activations(Calibration *calibration, size_t layer, Input *input,
                                     const Progress *progress, Error *error) {
    if (input->activations.data)
        return input->activations.data;
    const Stream *stream = &calibration->stream;
    size_t size = input_tokens(input) * input->columns * sizeof(float);
    Blob blob;
    if (!cache_set_scratch(&stream->cache_set, size, &blob, error))
        return NULL;
    const Layer *own = &stream->model->layers[layer];
    bool ok = layer_is_expert(own)
                  ? copy_expert_activations(calibration, own, input, blob.data, progress, error)
                  : compute_activations(stream, own, blob.data, progress, error);
    if (ok)
        input->activations = blob;
    else
        blob_close(&blob);
    return ok ? input->activations.data : NULL;
}

void input_release(Input *input) {
    if (!input || --input->references > 0)
        return;
    ptq_hessian_free(input->hessian);
    blob_close(&input->activations);
    free(input->token_numbers);
    blob_close(&input->blob);
    blob_close(&input->gram);
    free(input);
}

void calibration_close(Calibration *calibration) {
    forget_recent(calibration);
    expert_tokens_close(&calibration->expert);
}

Profile *input_profile(const Input *input, Error *error) {
    Profile *profile = profile_copy(input->rest, error);
    if (profile)
        profile_merge(profile, input->first);
    return profile;
}
