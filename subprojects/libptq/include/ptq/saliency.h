/* Optimal Brain Surgeon: what it costs to remove one weight once the others have made up for it. */
#pragma once

#include "ptq/quantize.h"

/* Fills factors[columns] with 1 / (2·[H⁻¹]_jj), H damped by the share `damp`, so that a weight's
 * saliency is w²·factors[j]. A channel that never fires gets 0. */
PtqStatus ptq_saliency_factors(PtqHessian *hessian, double damp, PtqCancel cancel, double *factors);
