/* A stage under one scheme per layer: its quantized layers, and its smoothing folded into the
 * modules before them. Evaluation runs these and exports write them, so the two cannot differ. */
#pragma once

#include "eval/quantized.h"

/* What a fold makes of a norm's or a router's tensors, as they are stored. NULL for one that stays
 * as it is. */
typedef struct {
    float *weight, *bias;
} StepChange;

typedef struct {
    size_t stage;
    const Program *program;
    StepChange *steps;
    QuantizedLayer **layers; /* by layer of the program, and then the head, if it follows */
} StageChanges;

/* The place of one of the stage's layers, or of the head; NULL there if it stays as it is. */
QuantizedLayer **stage_changes_layer(const StageChanges *changes, size_t layer);

/* In all of these, `schemes` has one for each layer of the model. */
bool schemes_change_stage(const Model *model, const PtqScheme *schemes, size_t stage);

/* With every step as it is. */
bool stage_changes_init(StageChanges *changes, const Model *model, size_t stage, Error *error);
/* `want` is PTQ_WANT_ flags beside the values. Free the changes even after a failure. */
bool stage_changes_make(StageChanges *changes, Calibration *calibration, const PtqScheme *schemes,
                        size_t stage, unsigned want, const Progress *progress, Error *error);
void stage_changes_free(StageChanges *changes);

/* Rounds the stage into the cache under each of schemes[count, layers], while its matrices are at
 * hand. If a lean economy has to round anything, the stage's other roundings make way. */
bool stage_round_ahead(Calibration *calibration, const PtqScheme *schemes, size_t count,
                       size_t stage, const Progress *progress, Error *error);

/* A stage that runs with the changes, which must outlive it. */
Stage *stage_changes_open(const StageChanges *changes, const Model *model, size_t length,
                          Error *error);

/* A table under its scheme; tables belong to no stage. */
QuantizedLayer *changed_table(Calibration *calibration, size_t layer, const PtqScheme *scheme,
                              unsigned want, const Progress *progress, Error *error);
