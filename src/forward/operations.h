/* The table of operations, and a stage as they see it. Private to this folder. */
#pragma once

#include "forward/experts.h"
#include "forward/fold.h"
#include "forward/loaded_linear.h"
#include "forward/stage.h"

/* As the matmul operations that take as long. */
enum { PER_WIDENED_WEIGHT = 60, PER_VALUE = 80 };

/* A value, with what the step that defines it holds. */
typedef struct {
    const float *data; /* [windows · length, width] after a run */
    float *buffer;     /* the same, but NULL for the stage's input */
    float *gradient;   /* made by the first backward run */
    float *weight, *bias;
    LoadedLinear *linear; /* a matmul has this for its weight */
} Value;

struct Stage {
    const Model *model;
    size_t index;
    const Program *program;
    size_t length, windows; /* the latter of the batch that ran last */
    float *angles; /* [length, dimensions]; then those of queries that grow with their position */
    const Substitute **substitutes; /* by layer of the program */
    ExpertPass *expert_pass;        /* these two are for the experts' step */
    float *expert_values;
    Precision precision;
    PackedInput *input; /* of the latest matmul */
    Value values[];
};

/* A step's operands, for one token or from the batch's first on. */
typedef struct {
    const Stage *stage;
    const Step *step;
    const Value *own;
    size_t token;
    const float *x[3], *dy;
    float *y, *dx[3]; /* a backward pass adds to dx */
} Operands;

typedef bool BatchFunction(const Operands *operands, const Progress *progress, Error *error);

/* What must stand of the forward run when a step goes backward. */
typedef enum { NEEDS_INPUTS, NEEDS_OWN_RUN, NEEDS_NOTHING } BackwardNeeds;

/* An operation works on one token at a time, or else on the whole batch. */
typedef struct {
    size_t arity;
    void (*forward_token)(const Operands *operands), (*backward_token)(const Operands *operands);
    BatchFunction *forward, *backward;
    /* Per token, beyond writing the value; NULL for nothing. */
    double (*cost)(const Architecture *a, const Step *step, size_t length);
    /* Where a scaling of the output's channels can go: it sets fold->step, or gives the earlier
     * value to scale. NULL, or 0, where it cannot pass. */
    size_t (*fold)(const Program *program, const Step *step, Fold *fold);
    BackwardNeeds needs;
} OperationRow;

/* By Operation. */
extern const OperationRow operations[];
