#include "inspect/preview.h"

#include <math.h>

#include "base/memory.h"
#include "eval/prediction.h"
#include "eval/smoothing.h"
#include "inspect/input_rounding.h"
#include "stats/token_sample.h"
#include "study/study_private.h"

/* In operations of a matmul, as in ptq_preview_rows. */
#define PREVIEW_BUDGET 2e9
#define LEAST_SLOW_WORK 5e9

/* The layer before any smoothing, if a complete trial has left it in the session; else NULL. */
static PreparedLayer *original_at_hand(const Study *study, size_t layer, const PtqScheme *scheme) {
    const LayerSession *session = &study->front;
    PreparedLayer *prepared = session->prepared;
    if (!prepared || prepared->index != layer || !prepared->calibration ||
        (prepared->input && isnan(prepared->output_energy)))
        return NULL;
    bool is_calibrated_alike = prepared->calibration == &session->calibration ||
                               ptq_scheme_equal(session->sequence->schemes, scheme);
    return is_calibrated_alike ? prepared : NULL;
}

/* What a trial of this scheme would work on, if the session has it already; else NULL. */
static PreparedLayer *prepared_at_hand(Study *study, size_t layer, const PtqScheme *scheme) {
    const LayerSession *session = &study->front;
    PreparedLayer *prepared = original_at_hand(study, layer, scheme);
    if (prepared && smoothing_applies(study->model, layer, scheme))
        prepared =
            ptq_schemes_rescale_alike(&session->rescaling, scheme) ? session->rescaled : NULL;
    bool lacks_fisher =
        prepared && ptq_scheme_needs_gradients(scheme) & PTQ_NEEDS_FISHER & ~prepared->sought;
    return lacks_fisher ? NULL : prepared;
}

/* A few rows cannot tell a table's rounded look-ups, an INT32 bias or coupled rounding. */
static bool can_sample(const Layer *layer, const PtqScheme *scheme) {
    return !(ptq_scheme_rounds_activations(scheme) && layer_is_table(layer)) &&
           !scheme->integer_bias && !(ptq_scheme_needs_gradients(scheme) & PTQ_NEEDS_COUPLING);
}

/* With rounded activations, a trial runs the layer on every calibration token. */
static bool runs_many_tokens(const Study *study, size_t layer, const PtqScheme *scheme) {
    const PreparedLayer *prepared = original_at_hand(study, layer, scheme);
    if (!prepared || !prepared->input || !ptq_scheme_rounds_activations(scheme))
        return false;
    double weights = (double)prepared->layer->weight->elements;
    return 2 * weights * (double)prepared_layer_tokens(prepared) > LEAST_SLOW_WORK;
}

static size_t rows_worth_trying(const Study *study, size_t index, const PtqScheme *scheme) {
    enum { FEWEST_ROWS = 16, MOST_ROWS = 256 };
    const Layer *layer = &study->model->layers[index];
    if (!can_sample(layer, scheme))
        return 0;
    size_t rows =
        ptq_preview_rows(layer->rows, layer->columns, model_has_input(study->model, index), scheme);
    if (rows || !runs_many_tokens(study, index, scheme))
        return rows;
    double columns = (double)layer->columns;
    double cost = columns * (columns + 4 * (DRAWN_TOKENS + SAMPLED_TOKENS));
    for (rows = MOST_ROWS; rows > FEWEST_ROWS && (double)rows * cost > PREVIEW_BUDGET;)
        rows /= 2;
    return size_min(rows, layer->rows);
}

bool study_trial_is_slow(const Study *study, size_t layer, const PtqScheme *scheme) {
    return rows_worth_trying(study, layer, scheme) > 0;
}

/* Where the tokens make a trial slow, its preview can wait for a small H to be smoothed and
 * factored. */
static bool may_prepare(Study *study, size_t layer, const PtqScheme *scheme) {
    return runs_many_tokens(study, layer, scheme) &&
           pow((double)study->model->layers[layer].columns, 3) / 3 < LEAST_SLOW_WORK &&
           !study_is_sequential(study) &&
           study_has_curvature(study, layer, ptq_scheme_needs_gradients(scheme));
}

size_t study_preview_rows(Study *study, size_t layer, const PtqScheme *scheme) {
    const PreparedLayer *prepared = prepared_at_hand(study, layer, scheme);
    PtqProblem problem = prepared ? prepared_layer_problem(prepared) : (PtqProblem){0};
    bool is_quick =
        (prepared && ptq_preview_is_quick(&problem, scheme)) || may_prepare(study, layer, scheme);
    return is_quick ? rows_worth_trying(study, layer, scheme) : 0;
}

void study_prepare_previews(Study *study, size_t layer, const PtqScheme *scheme) {
    const LayerSession *session = &study->front;
    const PreparedLayer *prepared = prepared_at_hand(study, layer, scheme);
    if (!prepared && session->prepared && session->prepared->index == layer)
        prepared = session->prepared;
    if (prepared && study_trial_is_slow(study, layer, scheme))
        ptq_preview_prepare(prepared->weights); /* a failure comes back with the preview */
}

typedef struct {
    PreparedLayer *prepared;
    const Sensitivity *sensitivity;
    PtqPreview sample;
    float *gains;    /* [rows]: how much each output's error adds to the KL, up to a factor */
    float *emphasis; /* [rows]: the gains and the frequencies together */
    double *errors;  /* [drawn rows], to work in */
    /* What rounded activations add to Σ_r error_r (NaN if it is not known), and to the KL. */
    double added_error, added_kl;
} Estimate;

static void add_shares(float *emphasis, const float *values, size_t rows) {
    if (!values)
        return;
    double total = 0;
    for (size_t r = 0; r < rows; r++)
        total += values[r];
    for (size_t r = 0; total > 0 && r < rows; r++)
        emphasis[r] += (float)(values[r] / total);
}

static void weigh_rows(Estimate *e) {
    size_t rows = e->prepared->layer->rows;
    prediction_row_gains(e->sensitivity, e->prepared->layer, e->gains);
    add_shares(e->emphasis, e->gains, rows);
    add_shares(e->emphasis, e->prepared->frequencies, rows);
}

/* Σ_r factors[r] · Σ_c by_column[c] · Δ_rc² over all rows; either may be NULL for ones. */
static double total_change(Estimate *e, const float *factors, const float *by_column) {
    size_t columns = e->prepared->layer->columns;
    for (size_t i = 0; i < e->sample.count; i++) {
        const float *change = e->sample.result.values + i * columns;
        double sum = 0;
#pragma omp simd reduction(+ : sum)
        for (size_t c = 0; c < columns; c++)
            sum += (double)change[c] * change[c] * (by_column ? by_column[c] : 1);
        e->errors[i] = sum;
    }
    return ptq_preview_total(&e->sample, e->errors, factors);
}

static bool add_calibration_tokens(Estimate *e, const InputRounding *rounding,
                                   const Progress *progress, Error *error) {
    if (prepared_layer_tokens(e->prepared) == 0)
        return true;
    if (!input_rounding_mean(rounding, e->errors, progress, error))
        return false;
    e->added_error = ptq_preview_total_by_energy(&e->sample, e->errors, NULL);
    if (e->sensitivity->outputs)
        e->added_kl +=
            0.5 * ptq_preview_total_by_energy(&e->sample, e->errors, e->sensitivity->outputs);
    return true;
}

static bool add_rounded_sample(Estimate *e, const InputRounding *rounding, const Progress *progress,
                               Error *error) {
    const Sensitivity *s = e->sensitivity;
    if (!input_rounding_weighted(rounding, s->sampled_inputs, s->sampled_weights, SAMPLED_TOKENS,
                                 e->errors, progress, error))
        return false;
    for (size_t i = 0; i < e->sample.count; i++) {
        float gain = e->gains[e->sample.rows[i]];
        e->errors[i] = gain > 0 ? e->errors[i] / gain : 0;
    }
    e->added_kl += 0.5 * ptq_preview_total_by_energy(&e->sample, e->errors, e->gains);
    return true;
}

/* Loading the calibration tokens runs the layer's block, which a KL need not wait for. */
static bool estimate_inputs(Estimate *e, const PtqScheme *scheme, const Progress *progress,
                            Error *error) {
    if (!ptq_scheme_rounds_activations(scheme))
        return true;
    InputRounding rounding = {e->prepared, &e->sample, {0}};
    bool has_sample = e->sensitivity->sampled_inputs != NULL;
    bool ok = quantized_input_grid(&rounding.grid, e->prepared, scheme, progress, error) &&
              (!has_sample || add_rounded_sample(e, &rounding, progress, error));
    e->added_error = NAN;
    if (ok && (!has_sample || e->prepared->input->activations.data))
        ok = add_calibration_tokens(e, &rounding, progress, error);
    ptq_activation_grid_free(&rounding.grid);
    return ok;
}

/* From here on Δ is a change to the original weights, as the original inputs meet them. */
static void undo_smoothing(Estimate *e) {
    const float *divisors = e->prepared->divisors;
    size_t columns = e->prepared->layer->columns;
    for (size_t i = 0; divisors && i < e->sample.count; i++)
        for (size_t c = 0; c < columns; c++)
            e->sample.result.values[i * columns + c] /= divisors[c];
}

static void estimate_errors(Estimate *e, double weight_energy, Preview *preview) {
    const PreparedLayer *prepared = e->prepared;
    const float *frequencies = prepared->frequencies;
    double energy = frequencies ? 0 : weight_energy;
    for (size_t r = 0; frequencies && r < prepared->layer->rows; r++)
        energy += frequencies[r] * e->sample.energies[r];
    double change = total_change(e, frequencies, NULL);
    preview->weight_error = change == 0 ? 0 : change / energy;
    preview->output_error = frequencies ? preview->weight_error : NAN;
    if (!prepared->input)
        return;
    change = ptq_preview_output_total(&e->sample, NULL) + e->added_error;
    change = change < 0 ? 0 : change;
    preview->output_error = (frequencies ? preview->weight_error : 0) +
                            (change == 0 ? 0 : change / prepared->original->output_energy);
}

static bool add_sampled_tokens(Estimate *e, double *kl, const Progress *progress, Error *error) {
    const Layer *layer = e->prepared->layer;
    size_t count = e->sample.count;
    AUTO_FREE float *y = memory_floats(SAMPLED_TOKENS, count, error);
    if (!y || !linear_forward((Linear){e->sample.result.values, NULL, count, layer->columns},
                              e->sensitivity->sampled_inputs, SAMPLED_TOKENS, y, progress, error))
        return false;
    for (size_t i = 0; i < count; i++) {
        size_t row = e->sample.rows[i];
        double sum = 0;
        for (size_t t = 0; t < SAMPLED_TOKENS; t++)
            sum += (double)e->sensitivity->sampled_weights[t * layer->rows + row] *
                   y[t * count + i] * y[t * count + i];
        e->errors[i] = e->gains[row] > 0 ? sum / e->gains[row] : 0;
    }
    *kl += 0.5 * ptq_preview_total(&e->sample, e->errors, e->gains);
    return true;
}

static bool estimate_kl(Estimate *e, Preview *preview, const Progress *progress, Error *error) {
    const Sensitivity *s = e->sensitivity;
    double *kl = &preview->predicted_kl;
    *kl = s->blob.data ? 0 : NAN;
    if (s->outputs)
        *kl += 0.5 * ptq_preview_output_total(&e->sample, s->outputs);
    if (s->look_ups)
        *kl += 0.5 * total_change(e, e->prepared->frequencies, s->look_ups);
    if (s->sampled_inputs && !add_sampled_tokens(e, kl, progress, error))
        return false;
    double kl_of_weights = *kl;
    *kl = *kl + e->added_kl < 0 ? 0 : *kl + e->added_kl;
    if (!s->sampled_inputs || *kl == 0)
        return true;
    double error_of_weights = ptq_preview_output_total(&e->sample, NULL);
    double whole_error = error_of_weights + e->added_error;
    double of_weights = whole_error > 0 ? error_of_weights / whole_error : kl_of_weights / *kl;
    *kl *= prediction_optimism(s, e->prepared, &preview->scheme, of_weights);
    return true;
}

static PreparedLayer *prepare(Study *study, size_t layer, const PtqScheme *scheme,
                              const Progress *progress, Error *error) {
    PreparedLayer *prepared =
        layer_session_prepared(study, &study->front, layer, scheme, true, progress, error);
    bool ok = prepared && prepared_layer_add_curvature(prepared, scheme, progress, error) &&
              prepared_layer_share_peak(prepared, scheme, (Rescaling){0}, error);
    return ok ? prepared : NULL;
}

bool study_preview(Study *study, size_t index, const PtqScheme *scheme, size_t rows,
                   Preview *preview, const Progress *progress, Error *error) {
    const Layer *layer = &study->model->layers[index];
    if (!original_at_hand(study, index, scheme) || !can_sample(layer, scheme))
        return error_set(error, "%s: this scheme cannot be previewed now", layer->name);
    if (!target_check(study->options.target, study->model, index, scheme, error))
        return false;
    Estimate e = {prepare(study, index, scheme, progress, error),
                  .sensitivity = &study->front.sensitivity};
    if (!e.prepared)
        return false;
    AUTO_FREE float *by_row = memory_new(2 * layer->rows, sizeof *by_row, error);
    AUTO_FREE double *errors = memory_new(rows, sizeof *errors, error);
    if (!by_row || !errors)
        return false;
    e.gains = by_row;
    e.emphasis = by_row + layer->rows;
    e.errors = errors;
    weigh_rows(&e);
    PtqProblem problem = prepared_layer_problem(e.prepared);
    PtqStatus status =
        ptq_preview(&problem, scheme, rows, e.emphasis, cancel_of(progress), &e.sample);
    bool ok = layer_check(layer, status, error) && estimate_inputs(&e, scheme, progress, error);
    if (ok) {
        double bits = layer_bits(layer, scheme);
        *preview = (Preview){.scheme = *scheme,
                             .rows = e.sample.count,
                             .bits_per_weight = bits / (double)layer->weight->elements,
                             .bytes = ceil(bits / 8)};
        undo_smoothing(&e);
        estimate_errors(&e, ptq_weights_energy(e.prepared->original->weights), preview);
        ok = estimate_kl(&e, preview, progress, error);
    }
    ptq_preview_free(&e.sample);
    return ok;
}
