#include "study/evaluation.h"

#include "base/json.h"
#include "eval/evaluate.h"
#include "model/fold.h"
#include "study/study_private.h"

static bool check_schemes(const Model *model, const PtqScheme *schemes, Error *error) {
    for (size_t i = 0; i < model->layer_count; i++) {
        const char *problem = study_scheme_problem(model, i, &schemes[i]);
        if (problem)
            return error_set(error, "%s: %s", model->layers[i].name, problem);
        for (size_t other = 0; schemes[i].smooth > 0 && other < model->layer_count; other++)
            if (layers_share_input(model, i, other) && schemes[other].method != PTQ_KEEP &&
                schemes[other].smooth != schemes[i].smooth)
                return error_set(error, "%s and %s share an input, so they need the same smooth=",
                                 model->layers[i].name, model->layers[other].name);
    }
    return true;
}

static double bits_per_weight(const Study *study, const PtqScheme *schemes) {
    const Model *model = study->model;
    double bits = 0, weights = 0;
    for (size_t i = 0; i < model->layer_count; i++)
        if (model->layers[i].role == ROLE_BLOCK || study->options.embeddings ||
            schemes[i].method != PTQ_KEEP) {
            bits += layer_bits(&model->layers[i], &schemes[i]);
            weights += (double)model->layers[i].weight->elements;
        }
    return bits / weights;
}

static bool add_schemes(json_t *figures, const Model *model, const PtqScheme *schemes,
                        Error *error) {
    json_t *layers = json_object();
    bool ok = json_put(figures, "layers", layers, error);
    for (size_t i = 0; ok && i < model->layer_count; i++) {
        char text[PTQ_SCHEME_TEXT];
        if (schemes[i].method != PTQ_KEEP)
            ok = json_put(layers, model->layers[i].name,
                          json_string(ptq_scheme_format(&schemes[i], text)), error);
    }
    return ok;
}

static json_t *describe(const Study *study, const PtqScheme *schemes, const Evaluation *e) {
    const Text *text = &study->held_out_text;
    return json_pack("{sI so so so so so so so sO ss sI}", "tokens", (json_int_t)e->tokens,
                     "perplexity", json_figure(e->perplexity), "base_perplexity",
                     json_figure(e->base_perplexity), "kl", json_figure(e->kl), "kl_stderr",
                     json_figure(e->kl_stderr), "top1_agreement", json_figure(e->top1_agreement),
                     "bits_per_weight", json_figure(bits_per_weight(study, schemes)),
                     "headroom_bits", json_figure(e->headroom_bits), "text_files", text->files,
                     "text_hash", text->windows.hash.text, "seq_len",
                     (json_int_t)text->windows.length);
}

json_t *study_evaluate(Study *study, const PtqScheme *schemes, const Progress *progress,
                       Error *error) {
    Run run = {0};
    Evaluation evaluation;
    json_t *figures = NULL;
    bool ok =
        check_schemes(study->model, schemes, error) &&
        study_need_held_out(study, progress, error) &&
        study_describe_run(study, "eval", &run, progress, error) &&
        evaluate(&study->held_out, &study->calibration, schemes, &evaluation, progress, error);
    if (ok) {
        figures = describe(study, schemes, &evaluation);
        ok = add_schemes(figures, study->model, schemes, error) &&
             record_detail(study->store, &run, "evaluations", figures, error);
    }
    json_decref(run.row);
    if (ok)
        return figures;
    json_decref(figures);
    return NULL;
}
