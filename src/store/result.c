#include "store/result.h"

#include <math.h>

#include "store/fields.h"

#define FIELD(member) FIELD_OF(Result, member)

static const StructField result_fields[] = {FIELD(layer),
                                            FIELD(scheme),
                                            FIELD(arithmetic),
                                            FIELD(fold),
                                            FIELD(diagnosis),
                                            FIELD(bits_per_weight),
                                            FIELD(bytes),
                                            FIELD(weight_error),
                                            FIELD(output_error),
                                            FIELD(predicted_kl),
                                            FIELD(measured_kl),
                                            FIELD(from_weights),
                                            FIELD(from_activations),
                                            FIELD(headroom_bits),
                                            FIELD(kurtosis),
                                            FIELD(outlier_ratio),
                                            FIELD(expert_tokens),
                                            FIELD(sampled_rows),
                                            FIELD(damping),
                                            FIELD(factor_seconds),
                                            FIELD(solve_seconds),
                                            {0}};

Result result_empty(void) {
    return result_from_row(NULL);
}

double result_sqnr(double relative_error) {
    return -10 * log10(relative_error);
}

bool result_is_estimate(const Result *result) {
    PtqScheme scheme;
    char reason[64];
    return ptq_scheme_parse(&scheme, result->scheme, reason, sizeof reason) &&
           ptq_scheme_is_approximate(&scheme);
}

bool result_is_mispredicted(const Result *result) {
    const double factor = 3, noise = 1e-6; /* below this, a KL is float32's own rounding */
    return result->measured_kl > factor * result->predicted_kl + noise ||
           result->predicted_kl > factor * result->measured_kl + noise;
}

Result result_from_row(const Json *row) {
    Result result = {.id = json_member_integer(row, "id"), .run = json_member_integer(row, "run")};
    fields_from_json(result_fields, row, &result);
    return result;
}

Json *result_to_row(const Result *result) {
    return fields_to_json(result_fields, result);
}

Json *result_json(const Result *result) {
    bool is_compared = !isnan(result->measured_kl + result->predicted_kl);
    Json *object =
        JSON_OBJECT({"id", json_integer(result->id)}, {"run", json_integer(result->run)});
    Json *row = result_to_row(result);
    Json *derived = JSON_OBJECT(
        {"seconds", JSON_OBJECT({"factor", json_figure(result->factor_seconds)},
                                {"solve", json_figure(result->solve_seconds)})},
        {"bytes", json_integer((int64_t)result->bytes)},
        {"expert_tokens",
         isnan(result->expert_tokens) ? json_null() : json_integer((int64_t)result->expert_tokens)},
        {"estimate", json_flag(result_is_estimate(result))},
        {"mispredicted", is_compared ? json_flag(result_is_mispredicted(result)) : json_null()});
    json_remove(row, "factor_seconds");
    json_remove(row, "solve_seconds");
    bool ok = json_put_all(object, row, NULL) && json_put_all(object, derived, NULL);
    json_free(row);
    json_free(derived);
    if (ok)
        return object;
    json_free(object);
    return NULL;
}
