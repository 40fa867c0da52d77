#include "report/columns.h"

const Column layer_columns[] = {
    {"name", "layer", CELL_TEXT},
    {"kind", "kind", CELL_TEXT},
    {"rows", "rows", CELL_COUNT},
    {"columns", "columns", CELL_COUNT},
    {"dtype", "type", CELL_TEXT},
    {"bytes", "size", CELL_BYTES},
    {0},
};

const Column result_columns[] = {
    {"id", "id", CELL_COUNT},
    {"layer", "layer", CELL_TEXT},
    {"scheme", "scheme", CELL_TEXT},
    {"bits_per_weight", "bits/w", CELL_FIXED},
    {"bytes", NULL, CELL_BYTES},
    {"weight_error", "weight SQNR", CELL_SQNR},
    {"output_error", "output SQNR", CELL_SQNR},
    {"from_weights", NULL, CELL_SQNR},
    {"from_activations", NULL, CELL_SQNR},
    {"arithmetic", NULL, CELL_TEXT},
    {"headroom_bits", NULL, CELL_FIXED},
    {"fold", NULL, CELL_TEXT},
    {"diagnosis", NULL, CELL_TEXT},
    {"predicted_kl", "predicted KL", CELL_KL},
    {"measured_kl", "measured KL", CELL_KL},
    {"estimate", NULL, CELL_TEXT},
    {"mispredicted", NULL, CELL_TEXT},
    {"kurtosis", NULL, CELL_FIGURE},
    {"outlier_ratio", NULL, CELL_FIGURE},
    {"damping", NULL, CELL_FIGURE},
    {"seconds.factor", NULL, CELL_SECONDS},
    {"seconds.solve", "time", CELL_SECONDS},
    {"starred", "", CELL_STARS},
    {"note", "note", CELL_TEXT},
    {0},
};

const Column evaluation_columns[] = {
    {"run", "run", CELL_COUNT},
    {"tokens", "tokens", CELL_COUNT},
    {"bits_per_weight", "bits per weight", CELL_FIXED},
    {"perplexity", "perplexity", CELL_FIXED},
    {"base_perplexity", "base perplexity", CELL_FIXED},
    {"kl", "KL (nats)", CELL_KL},
    {"kl_stderr", "its standard error", CELL_FIGURE},
    {"estimate", NULL, CELL_TEXT},
    {"top1_agreement", "top-1 agreement", CELL_PERCENT},
    {"headroom_bits", "INT32 headroom (bits)", CELL_FIXED},
    {"routing_changed", "tokens with other experts", CELL_PERCENT},
    {"kl_median", "median KL", CELL_KL},
    {"kl_p99", "99th percentile", CELL_KL},
    {"kl_p999", "99.9th percentile", CELL_KL},
    {"assistant_tokens", "assistant's tokens", CELL_COUNT},
    {"file", NULL, CELL_TEXT},
    {0},
};

const Column plan_columns[] = {
    {"target", "target", CELL_TEXT},
    {"bits_per_weight", "bits per weight", CELL_FIXED},
    {"bytes", "size", CELL_BYTES},
    {"bytes_by_part.blocks", "  blocks", CELL_BYTES},
    {"bytes_by_part.tables", "  tables and head", CELL_BYTES},
    {"bytes_by_part.other", "  norms and biases", CELL_BYTES},
    {"predicted_kl", "predicted KL", CELL_KL},
    {"gap", "  gap to the optimum", CELL_FIGURE},
    {"measured_kl", "measured KL", CELL_KL},
    {"measured_kl_stderr", "  its standard error", CELL_FIGURE},
    {"baseline.name", "baseline", CELL_TEXT},
    {"baseline.bytes", "  its size", CELL_BYTES},
    {"baseline.kl", "  its measured KL", CELL_KL},
    {"baseline.kl_stderr", "  its standard error", CELL_FIGURE},
    {0},
};

const Column plan_layer_columns[] = {
    {"layer", "layer", CELL_TEXT},
    {"scheme", "scheme", CELL_TEXT},
    {0},
};

const Column sensitivity_columns[] = {
    {"layer", "layer", CELL_TEXT},
    {"scheme", "scheme", CELL_TEXT},
    {"bits_per_weight", "bits/w", CELL_FIXED},
    {"bytes", "size", CELL_BYTES},
    {"output_error", "output SQNR", CELL_SQNR},
    {"predicted_kl", "predicted KL", CELL_KL},
    {"estimate", NULL, CELL_TEXT},
    {"kurtosis", "kurtosis", CELL_FIGURE},
    {"outlier_ratio", "outlier ratio", CELL_FIGURE},
    {0},
};

const Column export_columns[] = {
    {"run", "run", CELL_COUNT},
    {"format", "format", CELL_TEXT},
    {"path", "written to", CELL_TEXT},
    {"bytes", "size", CELL_BYTES},
    {0},
};

const Column run_columns[] = {
    {"id", "id", CELL_COUNT},
    {"stars", "", CELL_STARS},
    {"time", "time", CELL_TEXT},
    {"kind", "kind", CELL_TEXT},
    {"result_count", "results", CELL_COUNT},
    {"bits_per_weight", "bits/w", CELL_FIXED},
    {"kl", "KL", CELL_KL},
    {"model", "model", CELL_TEXT},
    {"note", "note", CELL_TEXT},
    {0},
};

const Column group_columns[] = {
    {"layer", "layer", CELL_TEXT},
    {"trials", "trials", CELL_COUNT},
    {"stars", "", CELL_STARS},
    {"id", "id", CELL_COUNT},
    {"scheme", "starred or last", CELL_TEXT},
    {0},
};

const Column run_detail_columns[] = {
    {"id", "run", CELL_COUNT},
    {"time", "time", CELL_TEXT},
    {"kind", "kind", CELL_TEXT},
    {"note", "note", CELL_TEXT},
    {"model", "model", CELL_TEXT},
    {"model_hash", "model hash", CELL_TEXT},
    {"field", "field", CELL_TEXT},
    {"calibration_hash", "calibration hash", CELL_TEXT},
    {"tokens", "calibration tokens", CELL_COUNT},
    {"seq_len", "window length", CELL_COUNT},
    {"bos", "BOS", CELL_TEXT},
    {"chat", "chat format", CELL_TEXT},
    {"chat_date", "chat date", CELL_TEXT},
    {"seed", "seed", CELL_COUNT},
    {"sequential", "sequential", CELL_TEXT},
    {"precision", "precision", CELL_TEXT},
    {"target", "target", CELL_TEXT},
    {"format", "format", CELL_TEXT},
    {"path", "written to", CELL_TEXT},
    {"version", "ptqlens version", CELL_TEXT},
    {"kernel", "kernel", CELL_TEXT},
    {"threads", "threads", CELL_COUNT},
    {0},
};

const Column cache_columns[] = {
    {"key", NULL, CELL_TEXT},
    {"bytes", "size", CELL_BYTES},
    {"files", "files", CELL_COUNT},
    {"label", "holds", CELL_TEXT},
    {0},
};
