#include "eval/rounded.h"

#include "base/text.h"
#include "build_config.h"
#include "ptq/stored.h"

#define STAGE_PREFIX "rounded-%zu-"

/* A lean economy has no room for the tables, which need no backward pass to be rounded again. */
bool rounded_is_kept(const Calibration *calibration, size_t layer, const PtqScheme *scheme) {
    bool is_in_block = calibration->stream.model->layers[layer].role == ROLE_BLOCK;
    return calibration->economy.keeps_rounded && (is_in_block || !calibration->economy.is_lean) &&
           ptq_scheme_rounds(scheme) && ptq_scheme_needs_hessian(scheme);
}

static Hash with_divisors(Hash key, const float *divisors, size_t count) {
    return divisors ? hash_extend(key, divisors, count * sizeof *divisors)
                    : hash_extend_text(key, "none");
}

EntryName rounded_name(const PreparedLayer *prepared, const PtqScheme *scheme) {
    const Layer *layer = prepared->layer;
    char text[PTQ_SCHEME_TEXT];
    Hash key = hash_extend_text(prepared->calibration->stream.cache_set.key, "%s %zu %zu %s %a",
                                PTQLENS_VERSION, prepared->calibration->seed, prepared->index,
                                ptq_scheme_format(scheme, text), prepared->peak);
    key = with_divisors(key, prepared->divisors, layer->columns);
    key = with_divisors(key, prepared->output_divisors, layer->rows);
    EntryName name;
    text_format(name.text, sizeof name.text, STAGE_PREFIX "%s",
                layer->role == ROLE_BLOCK ? layer->stage : prepared->model->stage_count, key.text);
    return name;
}

bool rounded_recall(const PreparedLayer *prepared, const PtqScheme *scheme, EntryName name,
                    unsigned want, PtqResult *result, bool *is_found, Error *error) {
    const Layer *layer = prepared->layer;
    Blob blob;
    *is_found = cache_set_get(&prepared->calibration->stream.cache_set, name.text,
                              ptq_stored_size(scheme, layer->rows, layer->columns), &blob);
    if (!*is_found)
        return true;
    PtqStatus status = ptq_result_restore(result, scheme, prepared->weights, want, blob.data);
    blob_close(&blob);
    return layer_check(layer, status, error);
}

bool rounded_keep(const PreparedLayer *prepared, const PtqScheme *scheme, EntryName name,
                  const PtqResult *result, Error *error) {
    const CacheSet *cache_set = &prepared->calibration->stream.cache_set;
    const Layer *layer = prepared->layer;
    Blob blob;
    if (!cache_set_create(cache_set, ptq_stored_size(scheme, layer->rows, layer->columns), &blob,
                          error))
        return false;
    ptq_result_store(result, scheme, layer->rows, layer->columns, blob.data);
    bool ok = cache_set_keep(cache_set, name.text, &blob, error);
    blob_close(&blob);
    return ok;
}

bool rounded_keep_only(const Calibration *calibration, size_t stage, const EntryName *spared,
                       size_t count, Error *error) {
    EntryName prefix;
    text_format(prefix.text, sizeof prefix.text, STAGE_PREFIX, stage);
    return cache_set_remove_others(&calibration->stream.cache_set, prefix.text, spared, count,
                                   error);
}
