/* What transformers loads through compressed-tensors. */
#include <string.h>

#include "base/memory.h"
#include "plan/target_rules.h"
#include "ptq/format.h"

static const char *activation_problem(const Layer *layer, const PtqScheme *scheme) {
    if (!ptq_scheme_rounds_activations(scheme))
        return NULL;
    if (layer_is_table(layer))
        return "it does not round the vectors that a table looks up";
    if (!ptq_scheme_rounds(scheme))
        return "activations are rounded only beside rounded weights";
    if (scheme->activation_format != scheme->format)
        return "weights and activations must be of one kind: integers, fp8 with afp8, nvfp4 with "
               "anvfp4, or mxfp4 with amxfp4";
    if (scheme->activation_scale == PTQ_ASCALE_GROUP && layer->columns % PTQ_FP8_BLOCK != 0)
        return "ascale=g128 needs rows that are a multiple of 128 long; ascale=token does not";
    if (scheme->activation_scale == PTQ_ASCALE_CHANNEL)
        return "activations take ascale=tensor or ascale=token";
    return scheme->integer_bias ? "it keeps biases in floating point" : NULL;
}

const char *compressed_tensors_problem(const Model *model, size_t index, const PtqScheme *scheme) {
    const Layer *layer = &model->layers[index];
    const char *problem = target_packing_problem(model, index, scheme);
    if (problem || (problem = activation_problem(layer, scheme)))
        return problem;
    if (ptq_scheme_has_floats(scheme) && !scheme->format->group && scheme->granularity == PTQ_GROUP)
        return "fp8 takes tensor, row or b128";
    if (ptq_scheme_rounds(scheme) && layer->transposed && !layer_is_expert(layer))
        return "compressed-tensors has no Conv1D layers";
    if (ptq_scheme_rounds(scheme) && layer_is_table(layer))
        return "it loads no packed tables, nor a head that is tied to one";
    return target_smoothing_problem(model, index, scheme);
}

bool transformers_unpacks_experts(const Model *model) {
    static const char *const families[] = {"mixtral", "qwen3_moe", "glm4_moe", "qwen3_5_moe"};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (strcmp(model->family->type, families[i]) == 0)
            return true;
    return false;
}

/* Experts are no linear modules there: they are expanded while they load. */
static const char *transformers_problem(const Model *model, size_t layer, const PtqScheme *scheme) {
    const char *problem = compressed_tensors_problem(model, layer, scheme);
    if (problem || !ptq_scheme_rounds(scheme) || !layer_is_expert(&model->layers[layer]))
        return problem;
    if (!transformers_unpacks_experts(model))
        return NO_PACKED_EXPERTS;
    if (ptq_scheme_rounds_activations(scheme))
        return "it does not round the activations of experts; --target vllm does";
    if (ptq_scheme_has_floats(scheme) &&
        (scheme->granularity == PTQ_SQUARE || ptq_format_has_global_scale(scheme->format)))
        return "it unpacks no experts of nvfp4 or b128; mxfp4 and fp8,row load, and --target vllm "
               "takes more";
    return scheme->symmetric ? NULL : "it reads no zero points for experts; add sym";
}

static SchemeList transformers_choices(const Model *model, size_t layer) {
    static const int widths[] = {2, 3, 4, 5, 6, 8, 0};
    return target_choices_of(&target_transformers, model, layer, widths);
}

const Target target_transformers = {.name = "transformers",
                                    .problem = transformers_problem,
                                    .choices = transformers_choices,
                                    .ties = TIE_ALL_EXPERTS};
