#include "targets.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <utf8proc.h>

#include "../unit/support.h"
#include "base/json.h"
#include "base/memory.h"
#include "chat/match.h"
#include "checkpoint.h"
#include "corpus/corpus.h"
#include "format/gguf_reader.h"
#include "forward/embed.h"
#include "forward/stage.h"
#include "plan/plan_file.h"
#include "plan/rules.h"
#include "plan/selection.h"
#include "plan/size.h"
#include "study/planning.h"
#include "token/tokenizer.h"

/* A refusal must come with its reason. */
static bool outcome(bool accepted, const Error *error) {
    require(accepted || error->message[0]);
    return accepted;
}

Path fuzz_put(const char *leaf, const uint8_t *bytes, size_t size) {
    Path path = scratch_path(leaf);
    Error error;
    require(path_make_parent(path.text, &error));
    unlink(path.text); /* ext4 would flush a file that is cut short and written again */
    FILE *file = fopen(path.text, "wbe");
    require(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
    return path;
}

static bool fuzz_safetensors(const uint8_t *bytes, size_t size) {
    Error error = {0};
    Model *model = model_open(fuzz_put("a.safetensors", bytes, size).text, false, NULL, &error);
    /* A sanitizer does not watch mapped files. */
    for (size_t i = 0; model && i < model->tensors.count; i++) {
        const Tensor *tensor = &model->tensors.tensors[i];
        size_t start = (size_t)(tensor->data - model->tensors.files[0].map.bytes);
        require(start <= size && tensor->bytes <= size - start);
    }
    for (size_t i = 0; model && i < model->layer_count; i++) {
        const Layer *layer = &model->layers[i];
        require(layer->rows * layer->columns == layer->weight->elements &&
                layer->weight->elements > 0);
        require(!layer->input || layer->input->shape[1] == layer->columns);
        require(!layer->gradient || layer->gradient->shape[1] == layer->rows);
        free(layer_load(layer, &error));
    }
    model_free(model);
    return outcome(model != NULL, &error);
}

/* Under a name that lets it be the first part of a split file too. */
static bool fuzz_gguf(const uint8_t *bytes, size_t size) {
    Error error = {0};
    GgufFile file = {0};
    bool accepted = gguf_open(&file, fuzz_put("a-00001-of-00002.gguf", bytes, size).text, &error);
    for (size_t i = 0; accepted && i < file.tensors.count; i++) {
        const Tensor *tensor = &file.tensors.tensors[i];
        size_t start = (size_t)(tensor->data - file.tensors.files[0].map.bytes);
        size_t columns = tensor->shape[tensor->rank - 1];
        require(start <= size && tensor->bytes <= size - start);
        require(tensor->elements > 0 && tensor->elements <= 4 * tensor->bytes);
        AUTO_FREE float *row = memory_floats(columns, 1, &error);
        require(row != NULL);
        gguf_read_row(tensor, tensor->elements / columns - 1, row);
        gguf_rows_have_nan_scale(tensor, 0, tensor->elements / columns);
    }
    tensors_free(&file.tensors);
    return outcome(accepted, &error);
}

static void run_first_block(const Model *model) {
    enum { TOKENS = 3 };
    const Architecture *architecture = &model->architecture;
    size_t tokens = size_min(TOKENS, architecture->context);
    int32_t ids[TOKENS] = {(int32_t)architecture->vocabulary - 1};
    Error error;
    float *x = memory_floats(tokens, state_layout(architecture).width, &error);
    Stage *stage = stage_new(model, 0, tokens, PRECISION_F32, &error);
    if (x && stage && embed(model, ids, tokens, tokens, x, &error))
        stage_forward(stage, x, 1, model->stages[0].count, NULL, &error);
    stage_free(stage);
    free(x);
}

/* Beside the weights of the family that it names, so that it can be accepted. */
static bool fuzz_config(const uint8_t *bytes, size_t size) {
    static const char *const families[] = {"gpt_neox", "gpt2", "mistral", "qwen2",
                                           "qwen3",    "opt",  "llama3",  "llama"};
    static bool linked[COUNT_OF(families)];
    size_t f = 0;
    while (f + 1 < COUNT_OF(families) && !memmem(bytes, size, families[f], strlen(families[f])))
        f++;
    char leaf[256];
    fuzz_put(text_format(leaf, sizeof leaf, "%s/config.json", families[f]), bytes, size);
    glob_t files = {0};
    text_format(leaf, sizeof leaf, "tests/data/family/%s/model*", families[f]);
    require(linked[f] || glob(source_path(leaf).text, 0, NULL, &files) == 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        text_format(leaf, sizeof leaf, "%s/%s", families[f], path_name(files.gl_pathv[i]));
        require(symlink(files.gl_pathv[i], scratch_path(leaf).text) == 0);
    }
    globfree(&files);
    linked[f] = true;

    Error error = {0};
    Model *model = model_open(scratch_path(families[f]).text, false, NULL, &error);
    if (model && model_can_run(model))
        run_first_block(model);
    model_free(model);
    return outcome(model != NULL, &error);
}

static bool fuzz_tokenizer(const uint8_t *bytes, size_t size) {
    static const char text[] = " <s>It's 2048 e\xCC\x81t\xC3\xA9s,\n\n  "
                               "the\tend\xE2\x96\x81\xF0\x9F\x99\x82<|endoftext|> ";
    fuzz_put("token/tokenizer.json", bytes, size);
    Error error = {0};
    Tokenizer *tokenizer = tokenizer_open(scratch_path("token").text, &error);
    TokenList list = {0};
    char decoded[64];
    if (tokenizer &&
        outcome(tokenizer_encode(tokenizer, text, sizeof text - 1, &list, &error), &error)) {
        for (size_t i = 0; i < list.count; i++)
            require(list.ids[i] >= 0);
        require(strlen(tokenizer_decode(tokenizer, list.ids, list.count, decoded, sizeof decoded)) <
                sizeof decoded);
    }
    free(list.ids);
    tokenizer_free(tokenizer);
    return outcome(tokenizer != NULL, &error);
}

/* The history and plans store a scheme as text, so that must mean the same scheme. */
static bool fuzz_scheme(const uint8_t *bytes, size_t size) {
    char *text = strndup((const char *)bytes, size), stored[PTQ_SCHEME_TEXT];
    require(text != NULL);
    PtqScheme scheme, again;
    Error error = {0};
    bool accepted = scheme_parse(&scheme, text, &error);
    free(text);
    require(!accepted || (scheme_parse(&again, ptq_scheme_format(&scheme, stored), &error) &&
                          ptq_scheme_equal(&scheme, &again)));
    return outcome(accepted, &error);
}

static bool fuzz_plan(const uint8_t *bytes, size_t size) {
    static Model *model;
    Error error = {0};
    model = model ? model : model_open(source_path("data/demo/model").text, false, NULL, &error);
    require(model != NULL);
    StudyOptions options = study_options_default();
    Json *object = plan_file_read(fuzz_put("plan.json", bytes, size).text, &error);
    bool ok = object &&
              study_options_inherit(&options, json_member(object, "calibration"), &error) &&
              target_find(json_member_text(object, "target", "any"), &error);
    Plan *plan = ok ? plan_from_json(object, model, NULL, &error) : NULL;
    if (plan) {
        require(plan_to_json(plan, object, &error));
        Plan *again = plan_from_json(object, model, NULL, &error);
        require(again && plan_equal(plan, again));
        plan_free(again);
    }
    plan_free(plan);
    json_free(object);
    return outcome(plan != NULL, &error);
}

static bool check_text(void *context, const char *text, size_t length, Error *error) {
    (void)context, (void)error;
    require(length > 0);
    for (size_t at = 0; at < length;) {
        utf8proc_int32_t code;
        utf8proc_ssize_t size =
            utf8proc_iterate((const uint8_t *)text + at, (utf8proc_ssize_t)(length - at), &code);
        require(size > 0);
        at += (size_t)size;
    }
    return true;
}

static bool check_id(void *context, double id, Error *error) {
    (void)context, (void)error;
    require(id >= 0 && id == floor(id));
    return true;
}

/* In every format; some refuse its order of turns. */
static bool check_conversation(void *context, const Conversation *conversation, Error *error) {
    (void)context, (void)error;
    require(conversation->count > 0);
    for (const ChatFormat *format = chat_formats; format->name; format++) {
        TextBuffer text = {0};
        Error cause = {0};
        ChatStyle style = {format, NULL, "<s>", "</s>", ""};
        outcome(chat_text(&style, conversation, &text, NULL, &cause), &cause);
        free(text.text);
    }
    return true;
}

static bool read_corpus(const char *name, const char *field, bool as_chats, const uint8_t *bytes,
                        size_t size) {
    Error error = {0};
    CorpusFile file = {name, memory_new(size + 1, 1, &error), size};
    require(file.bytes != NULL);
    memcpy(file.bytes, bytes, size);
    CorpusNote note;
    CorpusSink sink = {check_text, check_id, NULL, as_chats ? check_conversation : NULL};
    bool accepted = corpus_read(&file, field, &sink, &note, NULL, &error);
    free(file.bytes);
    return outcome(accepted, &error);
}

/* Under the name of its form, and under none. Each of the two also takes gzip and UTF-16. */
static bool read_corpus_every_way(const char *name, const uint8_t *bytes, size_t size) {
    read_corpus("a", NULL, false, bytes, size);
    read_corpus(name, "messages", false, bytes, size);
    read_corpus(name, NULL, true, bytes, size);
    return read_corpus(name, NULL, false, bytes, size);
}

static bool fuzz_rows(const uint8_t *bytes, size_t size) {
    return read_corpus_every_way("a.jsonl", bytes, size);
}

static bool fuzz_table(const uint8_t *bytes, size_t size) {
    return read_corpus_every_way("a.csv", bytes, size);
}

/* Accepted means recognized. */
static bool fuzz_template(const uint8_t *bytes, size_t size) {
    char *template = strndup((const char *)bytes, size);
    ChatMatch match;
    Error error;
    require(template && chat_match(template, NULL, &match, &error));
    free(template);
    free(match.prompt);
    return match.format != NULL;
}

/* It has every role of layer, and no size that divides evenly. */
static const Model *small_mixtral(void) {
    static Model *model;
    Error error;
    if (!model)
        model = model_open(source_path("tests/data/family/mixtral").text, false, NULL, &error);
    require(model != NULL);
    return model;
}

static bool fuzz_checkpoint(const uint8_t *bytes, size_t size) {
    Error error = {0};
    Json *input = NULL;
    bool accepted = json_parse((const char *)bytes, size, &input, &error) &&
                    fuzz_read_checkpoint(small_mixtral(), input, &error);
    json_free(input);
    return outcome(accepted, &error);
}

/* The layers of a pin or a filter. Inverting a single word must give just the others. */
static bool fuzz_selection(const uint8_t *bytes, size_t size) {
    const Model *model = small_mixtral();
    Error error = {0};
    AUTO_FREE char *inverted = memory_new(size + 2, 1, &error);
    AUTO_FREE bool *flags = memory_new(model->layer_count, sizeof *flags, &error);
    AUTO_FREE bool *others = memory_new(model->layer_count, sizeof *others, &error);
    require(inverted && flags && others);
    inverted[0] = '!';
    const char *text = memcpy(inverted + 1, bytes, size);
    bool accepted = selection_mark(model, text, flags, &error);
    if (accepted && text[0] && selection_is_one_name(model, text)) {
        require(selection_mark(model, inverted, others, &error));
        for (size_t i = 0; i < model->layer_count; i++)
            require(flags[i] != others[i]);
    }
    return outcome(accepted, &error);
}

/* A budget in bytes or by a preset, or a pin's floor. */
static bool fuzz_size(const uint8_t *bytes, size_t size) {
    Error error = {0};
    AUTO_FREE char *text = memory_new(size + 1, 1, &error);
    require(text != NULL);
    memcpy(text, bytes, size);
    const Preset *preset;
    double budget;
    int bits;
    if (floor_is_meant(text)) {
        bool accepted = floor_parse(text, &bits, &error);
        require(!accepted || (bits >= 2 && bits <= PTQ_UNROUNDED));
        return outcome(accepted, &error);
    }
    if (!size_parse_bytes(text, false, &budget))
        return outcome(size_parse_preset(text, "a size", &preset, &error), &error);
    require(budget >= 1 && isfinite(budget));
    return true;
}

const FuzzTarget fuzz_targets[] = {
    {"safetensors", fuzz_safetensors},
    {"gguf", fuzz_gguf},
    {"config", fuzz_config},
    {"tokenizer", fuzz_tokenizer},
    {"scheme", fuzz_scheme},
    {"plan", fuzz_plan},
    {"rows", fuzz_rows},
    {"table", fuzz_table},
    {"template", fuzz_template},
    {"checkpoint", fuzz_checkpoint},
    {"selection", fuzz_selection},
    {"size", fuzz_size},
    {0},
};
