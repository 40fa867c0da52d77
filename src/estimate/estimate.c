/* Which pieces a job still has to do, given the cache and the history. */
#include "estimate/estimate.h"

#include <string.h>

#include "base/memory.h"
#include "estimate/costs.h"
#include "estimate/economy.h"
#include "study/corrections.h"
#include "study/sweep.h"

/* The program itself, with a tokenizer and the threads' buffers. */
#define BASE_MEMORY 15e6

typedef struct {
    Study *study;
    const Progress *progress;
    Costs costs;
    bool *wanted;          /* by layer: its input is needed */
    unsigned *needs;       /* by layer: what is needed of its gradients */
    PtqScheme *schemes;    /* by layer, for any use */
    double phases[PHASES]; /* operations */
} Estimator;

/* The wanted inputs, behind blocks that are quantized under `schemes`. */
static bool add_sequence(Estimator *f, const PtqScheme *schemes, Error *error) {
    Quantizer *quantizer = quantizer_new(&f->study->calibration, schemes, true, error);
    if (!quantizer)
        return false;
    if (cost_calibration(&f->costs, quantizer->blocks, f->wanted, 0))
        cost_forward(&f->costs, &quantizer->blocks->stream, 1);
    quantizer_free(quantizer);
    return true;
}

/* Calibrates every layer, as far as the cache has not. */
static void add_all_inputs(Estimator *f) {
    memset(f->wanted, true, f->study->model->layer_count);
    cost_calibration(&f->costs, &f->study->calibration, f->wanted, 0);
}

/* In sequence, each scheme has a calibration of its own, and factors of its own. */
static bool add_sequences(Estimator *f, const Candidates *candidates, const bool *pending,
                          Error *error) {
    const Model *model = candidates->model;
    f->costs.tentative = true; /* the layers' scheme lists may differ */
    for (size_t choice = 0; choice < SCHEME_LIST_LIMIT; choice++) {
        const PtqScheme *scheme = NULL;
        for (size_t i = 0; i < model->layer_count; i++) {
            f->wanted[i] =
                pending[i * SCHEME_LIST_LIMIT + choice] && !layer_is_table(&model->layers[i]);
            if (f->wanted[i])
                scheme = &candidates->layers[i].choices.schemes[choice];
        }
        if (!scheme)
            continue;
        for (size_t i = 0; i < model->layer_count; i++)
            f->schemes[i] = model->layers[i].role == ROLE_BLOCK ? *scheme : scheme_keep();
        if (!add_sequence(f, f->schemes, error))
            return false;
        cost_changes(&f->costs, &f->study->calibration, f->schemes, 1);
    }
    f->costs.tentative = false;
    return true;
}

/* The wanted inputs, and the backward pass over the same text for `fisher` and `coupled`. */
static void add_calibration(Estimator *f) {
    const Model *model = f->study->model;
    const Calibration *calibration = &f->study->calibration;
    size_t last = SIZE_MAX;
    double sums[BLOCK_LIMIT + 2] = {0};
    for (size_t i = 0; i < model->layer_count; i++)
        if (model_has_curvature(model, i) &&
            cost_curvature(&f->costs, calibration, i, f->needs[i], sums) && model_can_run(model))
            last = size_min(last, model->layers[i].stage);
    cost_calibration(&f->costs, calibration, f->wanted, last == SIZE_MAX ? 0 : model->stage_count);
    if (last != SIZE_MAX)
        cost_backward(&f->costs, &calibration->stream, last, true, sums);
}

/* The calibration and the backward pass for the wanted layers. */
static void add_shared_work(Estimator *f) {
    Study *study = f->study;
    const Model *model = study->model;
    size_t last = SIZE_MAX;
    for (size_t i = 0; i < model->layer_count; i++) {
        bool is_table = layer_is_table(&model->layers[i]);
        if (f->wanted[i] && model_can_run(model) && !study_has_gradients(study, i))
            last = size_min(last, is_table ? 0 : model->layers[i].stage);
        f->wanted[i] &= is_table || !study_is_sequential(study);
    }
    add_calibration(f);
    if (last == SIZE_MAX)
        return;
    f->costs.tentative = study->probe_is_fitted; /* then its states are the calibration's */
    cost_states(&f->costs, &study->probe);
    f->costs.tentative = false;
    cost_backward(&f->costs, &study->probe, last, study->probe_is_fitted, NULL);
}

static void add_scoring(Estimator *f, const Candidates *candidates, const bool *pending) {
    Study *study = f->study;
    bool is_shard = study->options.shard.count > 1, lacks = false;
    memset(f->wanted, false, candidates->model->layer_count);
    for (size_t i = 0; i < candidates->model->layer_count; i++) {
        const SchemeList *choices = &candidates->layers[i].choices;
        bool is_sampled = study_samples_layer(study, candidates, i);
        for (size_t choice = 0; choice < choices->count; choice++) {
            if (!pending[i * SCHEME_LIST_LIMIT + choice])
                continue;
            (is_sampled ? cost_sampling : cost_scoring)(&f->costs, &study->calibration, i,
                                                        &choices->schemes[choice], !f->wanted[i]);
            f->wanted[i] = true;
        }
        f->needs[i] = f->wanted[i] ? candidates_gradient_needs(candidates, i) : 0;
        if (f->wanted[i])
            lacks |= !study_has_gradients(study, i) ||
                     !study_has_curvature(study, i, f->needs[i]) ||
                     !(study_is_sequential(study) || study_is_ready(study, i));
    }
    /* The first shard to come calibrates for all, and this one may or may not be it. */
    for (size_t i = 0; is_shard && lacks && i < candidates->model->layer_count; i++) {
        f->wanted[i] = candidates->layers[i].choices.count > 0;
        f->needs[i] = candidates_gradient_needs(candidates, i);
    }
    double least_memory = f->costs.estimate.memory.least;
    add_shared_work(f);
    if (is_shard)
        f->costs.estimate.memory.least = least_memory;
}

/* Of the candidate set's results, those that the history has a measurement of. */
static bool count_measured(Estimator *f, const Candidates *candidates, size_t *count,
                           Error *error) {
    *count = 0;
    if (!store_exists(f->study->options.database))
        return true;
    for (size_t i = 0; i < candidates->model->layer_count; i++)
        for (size_t choice = 0; choice < candidates->layers[i].choices.count; choice++) {
            Result result = {.measured_kl = NAN};
            text_format(result.layer, sizeof result.layer, "%s", candidates->model->layers[i].name);
            ptq_scheme_format(&candidates->layers[i].choices.schemes[choice], result.scheme);
            if (!study_recall_measured(f->study, &result, f->progress, error))
                return false;
            *count += !isnan(result.measured_kl);
        }
    return true;
}

/* Each measurement quantizes one layer, and runs from its stage on: half the model, on average.
 * Neither which results are measured nor the plans that a search will try are known here. */
static bool add_measuring(Estimator *f, const Candidates *candidates, const Workload *workload,
                          Error *error) {
    size_t results = 0, layers = 0;
    for (size_t i = 0; i < candidates->model->layer_count; i++) {
        const SchemeList *choices = &candidates->layers[i].choices;
        results += choices->count;
        layers += choices->count > 0;
        f->schemes[i] = choices->count > 0 ? choices->schemes[0] : scheme_keep();
    }
    size_t share = size_divide_up(results, size_max(1, f->study->options.shard.count));
    double singles = (double)size_min(workload->measurements, share);
    double plans = (double)workload->evaluations;
    if (singles + plans == 0 || layers == 0)
        return true;
    size_t measured = 0;
    if (singles > 0 && !count_measured(f, candidates, &measured, error))
        return false;
    if (!study_need_held_out(f->study, f->progress, error))
        return false;
    f->costs.tentative = true;
    cost_changes(&f->costs, &f->study->calibration, f->schemes, plans + singles / (double)layers);
    /* The history may have all that is asked for, and a shard may get nothing. */
    f->costs.tentative =
        plans == 0 && ((double)measured >= singles || f->study->options.shard.count > 1);
    cost_comparison(&f->costs, &f->study->held_out, plans + singles / 2, plans + singles, true);
    f->costs.tentative = false;
    return true;
}

static bool add_candidates(Estimator *f, const Candidates *candidates, const Workload *workload,
                           Error *error) {
    AUTO_FREE bool *pending =
        study_sweep_pending(f->study, candidates, !workload->afresh, f->progress, error);
    if (!pending)
        return false;
    add_scoring(f, candidates, pending);
    if (study_is_sequential(f->study) && !add_sequences(f, candidates, pending, error))
        return false;
    return add_measuring(f, candidates, workload, error);
}

static bool add_changes(Estimator *f, const Plan *plan, double times, Error *error) {
    const Model *model = plan->model;
    bool in_sequence = study_is_sequential(f->study);
    for (size_t i = 0; i < model->layer_count; i++) {
        f->wanted[i] = ptq_scheme_needs_inputs(&plan->schemes[i]) &&
                       (!in_sequence || layer_is_table(&model->layers[i]));
        f->needs[i] = ptq_scheme_needs_gradients(&plan->schemes[i]);
    }
    add_calibration(f);
    cost_changes(&f->costs, &f->study->calibration, plan->schemes, times);
    for (size_t i = 0; i < model->layer_count; i++)
        f->wanted[i] =
            ptq_scheme_needs_inputs(&plan->schemes[i]) && !layer_is_table(&model->layers[i]);
    return !in_sequence || add_sequence(f, plan->schemes, error);
}

static bool add_evaluation(Estimator *f, const Plan *plan, Error *error) {
    bool changes = !plan_keeps_all(plan);
    if (!target_check_all(f->study->options.target, plan->model, plan->schemes, error) ||
        !study_need_held_out(f->study, f->progress, error))
        return false;
    cost_comparison(&f->costs, &f->study->held_out, changes, changes, false);
    return add_changes(f, plan, 1, error);
}

/* The lower bound counts the layers' codes or values alone. */
static void add_checkpoint(Estimator *f, const Plan *plan, bool widens) {
    double least = 0;
    for (size_t i = 0; i < plan->model->layer_count; i++) {
        const Tensor *weight = plan->model->layers[i].weight;
        double bits = ptq_scheme_rounds(&plan->schemes[i]) ? plan->schemes[i].bits : 16;
        least += (double)weight->elements * (widens ? sizeof(float) : bits / 8);
    }
    cost_add(&f->costs, (Work){.output = widens ? least : plan_size(plan).bytes});
    f->costs.estimate.output.least = least;
}

static bool add_export(Estimator *f, const Plan *plan, const ExportFormat *format, Error *error) {
    if (format->weights != EXPORTS_NO_WEIGHTS) {
        add_checkpoint(f, plan, format->weights == EXPORTS_FLOATS);
        return add_changes(f, plan, 1, error);
    }
    if (format->wants_inputs)
        add_all_inputs(f);
    if (!format->wants_results)
        return true;
    AUTO_FREE Candidates *candidates = candidates_of_plan(plan, error);
    return candidates && add_candidates(f, candidates, &(Workload){0}, error);
}

/* How often a phase after the first does each thing to the whole model. */
typedef struct {
    double roundings, recalls;
    double passes;   /* over the held-out text, or as many tokens */
    double descents; /* under a lean economy: backward passes, to round */
} Times;

static void count_times(const Study *study, const Workload *workload, Times times[PHASES]) {
    const double new_layers = 0.5;  /* of a corrected plan, against its draft */
    const double single_pass = 0.6; /* a lone layer is measured from its own block on */
    const double baseline = 0.5;    /* its rounding is plain */
    double files = (double)workload->deliveries, searches = (double)workload->evaluations;
    double checks = workload->is_checked, chooses = workload->candidates != NULL;
    double share = (double)size_min(check_tokens(study), windows_tokens(study->probe.windows)) /
                   (double)windows_tokens(study->held_out.windows);
    double groups =
        single_pass * MEASURED_ALONE + USUAL_GROUPS + study->options.target->covers_tables;
    double unrounded = checks || searches ? 0 : files;
    times[PHASE_SCORING] = (Times){0};
    times[PHASE_CHECKING] = (Times){checks, 0, checks * share * groups, checks};
    times[PHASE_COMPARING] =
        (Times){new_layers * (2 * checks * files + searches), checks * files + searches,
                2 * checks * files * share + searches, checks * files + searches};
    times[PHASE_MEASURING] =
        (Times){unrounded + baseline * files, files - unrounded, 2 * files, chooses * unrounded};
    times[PHASE_EXPORTING] = (Times){.recalls = files};
}

static void add_later_phases(Estimator *f, const Workload *workload) {
    const Study *study = f->study;
    const Calibration *calibration = &study->calibration;
    const PtqScheme *schemes = workload->plan->schemes;
    bool changes = !plan_keeps_all(workload->plan), is_lean = calibration->economy.is_lean;
    Times times[PHASES];
    count_times(study, workload, times);
    double all_passes = 0, copies = 0;
    f->costs.tentative = true; /* the cache may have the measurements */
    for (size_t i = 0; i < PHASES; i++) {
        double before = f->costs.operations;
        cost_changes(&f->costs, calibration, schemes, times[i].roundings);
        cost_recalling_rounded(&f->costs, calibration, schemes, times[i].recalls);
        cost_curvature_again(&f->costs, calibration, schemes, is_lean * times[i].descents);
        if (is_lean && i == PHASE_MEASURING && workload_needs_hessians(study, workload))
            cost_hessians_again(&f->costs, calibration);
        f->phases[i] += f->costs.operations - before;
        all_passes += times[i].passes;
        copies += floor(times[i].roundings);
    }
    double file_bytes = fmax(workload->output_bytes / (double)workload->deliveries,
                             plan_size(workload->plan).bytes);
    cost_keeping_rounded(&f->costs, calibration, schemes,
                         file_bytes * (is_lean ? fmin(copies, 1.5) : copies));
    double before = f->costs.operations;
    if (workload->is_checked)
        cost_check(&f->costs, &study->probe, check_tokens(study));
    cost_comparison(&f->costs, &study->held_out, changes * all_passes, changes * all_passes,
                    changes);
    f->costs.tentative = false;
    for (size_t i = 0; i < PHASES; i++)
        f->phases[i] += (f->costs.operations - before) * times[i].passes / all_passes;
}

static bool add_deliveries(Estimator *f, const Workload *workload, Error *error) {
    bool is_shard = f->study->options.shard.count > 0;
    double share = is_shard ? 1 / (double)f->study->options.shard.count : 0;
    if (!study_need_held_out(f->study, f->progress, error))
        return false;
    if (workload->candidates ? !add_candidates(f, workload->candidates, &(Workload){0}, error)
                             : !add_changes(f, workload->plan, share, error))
        return false;
    if (is_shard && !workload->candidates)
        cost_keeping_rounded(&f->costs, &f->study->calibration, workload->plan->schemes,
                             share * plan_size(workload->plan).bytes);
    if (is_shard)
        return true;
    f->phases[PHASE_SCORING] = f->costs.operations;
    add_later_phases(f, workload);
    add_checkpoint(f, workload->plan, workload->format->weights == EXPORTS_FLOATS);
    Need *output = &f->costs.estimate.output;
    output->expected = fmax(output->expected, workload->output_bytes);
    return true;
}

/* As the TUI scores its first scheme; where the history has results, no key waits for them. */
static void add_first_ranking(Estimator *f) {
    Study *study = f->study;
    PtqScheme usual = ptq_scheme_default();
    for (size_t i = 0; i < study->model->layer_count; i++) {
        f->wanted[i] = study->model->layers[i].role == ROLE_BLOCK;
        if (f->wanted[i] && !(study_is_ready(study, i) && study_has_gradients(study, i)))
            cost_scoring(&f->costs, &study->calibration, i, &usual, true);
    }
    add_shared_work(f);
}

/* Some of a block's work is no matmul. */
static bool measure_rates(Estimator *f, double *rate, Error *error) {
    const double other_work = 0.2;
    double bf16_rate = 1;
    bool is_bf16 = f->study->options.precision == PRECISION_BF16;
    if (!measure_rate(PRECISION_F32, rate, error) ||
        (is_bf16 && !measure_rate(PRECISION_BF16, &bf16_rate, error)))
        return false;
    f->costs.bf16_time = other_work + (1 - other_work) * *rate / bf16_rate;
    return true;
}

static bool add_workload(Estimator *f, const Workload *workload, Error *error) {
    const Layer *profiled = workload->profiled;
    size_t index = profiled ? (size_t)(profiled - f->study->model->layers) : 0;
    if (profiled)
        cost_profile(&f->costs, profiled);
    /* Weights alone need neither the text nor the checkpoint's hash. */
    if (profiled && !model_has_input(f->study->model, index))
        return true;
    if (!study_need_calibration(f->study, f->progress, error))
        return false;
    if (workload->deliveries)
        return add_deliveries(f, workload, error);
    if (workload->candidates)
        return add_candidates(f, workload->candidates, workload, error);
    if (workload->format)
        return add_export(f, workload->plan, workload->format, error);
    if (workload->plan)
        return add_evaluation(f, workload->plan, error);
    f->wanted[index] = true;
    if (profiled)
        cost_calibration(&f->costs, &f->study->calibration, f->wanted, 0);
    else
        add_first_ranking(f);
    return true;
}

bool study_estimate(Study *study, const Workload *workload, JobEstimate *estimate,
                    const Progress *progress, Error *error) {
    AUTO_FREE bool *wanted = memory_new(study->model->layer_count, sizeof *wanted, error);
    AUTO_FREE PtqScheme *schemes = memory_new(study->model->layer_count, sizeof *schemes, error);
    AUTO_FREE unsigned *needs = memory_new(study->model->layer_count, sizeof *needs, error);
    Estimator f = {
        .study = study, .progress = progress, .wanted = wanted, .needs = needs, .schemes = schemes};
    double rate;
    if (!wanted || !schemes || !needs || !measure_rates(&f, &rate, error) ||
        !add_workload(&f, workload, error))
        return false;
    *estimate = f.costs.estimate;
    estimate->seconds = f.costs.operations / rate;
    estimate->first_block_seconds = f.costs.first_block / rate;
    for (size_t i = 0; i < PHASES; i++)
        estimate->phase_seconds[i] = f.phases[i] / rate;
    estimate->memory.expected += BASE_MEMORY;
    /* Another program may be writing an entry, which is then both lacking and taking up room. */
    estimate->cache.least = fmax(0, estimate->cache.least - f.costs.largest_entry);
    return true;
}
