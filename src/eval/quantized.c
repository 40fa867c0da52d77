#include "eval/quantized.h"

#include <stdlib.h>

#include "base/memory.h"

static bool forward(const Substitute *self, const float *x, size_t tokens, float *y,
                    const Progress *progress, Error *error) {
    const QuantizedLayer *layer = (const QuantizedLayer *)self;
    Linear linear = {layer->result.values, layer->bias, layer->rows, layer->columns};
    return linear_forward(linear, x, tokens, y, progress, error);
}

QuantizedLayer *quantized_layer_new(Calibration *calibration, size_t index, const PtqScheme *scheme,
                                    const Progress *progress, Error *error) {
    QuantizedLayer *layer = memory_new(1, sizeof *layer, error);
    Subject *subject = layer ? subject_open(calibration->stream.model, index, error) : NULL;
    if (subject &&
        (!ptq_scheme_needs_hessian(scheme) ||
         subject_calibrate(subject, calibration, progress, error)) &&
        subject_quantize(subject, scheme, PTQ_WANT_VALUES, &layer->result, progress, error)) {
        layer->substitute.forward = forward;
        layer->rows = subject->layer->rows;
        layer->columns = subject->layer->columns;
        layer->bias = subject->bias;
        subject->bias = NULL;
    } else {
        free(layer);
        layer = NULL;
    }
    subject_free(subject);
    return layer;
}

void quantized_layer_free(QuantizedLayer *layer) {
    if (!layer)
        return;
    ptq_result_free(&layer->result);
    free(layer->bias);
    free(layer);
}

bool quantized_stage_open(QuantizedStage *quantized, Calibration *calibration, size_t stage,
                          size_t length, const PtqScheme *schemes, const Progress *progress,
                          Error *error) {
    const Model *model = calibration->stream.model;
    const Program *program = &model->stages[stage];
    *quantized = (QuantizedStage){0};
    for (size_t i = 0; i < program->count; i++) {
        size_t layer = program->steps[i].layer;
        if (program->steps[i].operation == OP_LINEAR && schemes[layer].method != PTQ_KEEP &&
            !(quantized->layers[i] =
                  quantized_layer_new(calibration, layer, &schemes[layer], progress, error)))
            return false;
    }
    if (!(quantized->stage = stage_new(model, stage, length, error)))
        return false;
    for (size_t i = 0; i < program->count; i++)
        if (quantized->layers[i])
            quantized->stage->substitutes[i] = &quantized->layers[i]->substitute;
    return true;
}

void quantized_stage_close(QuantizedStage *quantized) {
    stage_free(quantized->stage);
    for (size_t i = 0; i < PROGRAM_MAX_STEPS; i++)
        quantized_layer_free(quantized->layers[i]);
    *quantized = (QuantizedStage){0};
}
