#include "study/delivery.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "export/export.h"
#include "picture/gallery.h"
#include "report/model_card.h"
#include "report/recorded_model.h"
#include "staging/seal.h"
#include "store/rows.h"
#include "study/evaluation.h"
#include "study/exporting.h"
#include "study/guard.h"
#include "study/study_private.h"

/* Upper bounds in bytes. */
enum {
    CARD_TEXT = 2048,   /* without the front matter's values, the names and the command */
    FINDINGS = 4096,    /* in the plan's copy */
    SHARD_HEADER = 256, /* of each further file */
    SIZE_WORD = 16, /* counted for a shorter one too, so that the least size can be typed back */
};

/* No larger than a checkpoint's shards are by default. */
#define USUAL_SHARD 1e9

#define CARD_FILE "README.md"

/* The export comes first, so that its `amend` finds the rest. */
typedef struct {
    Export export;
    const Delivery *delivery;
    ModelCard card;
    Json *outcome, *pictures;
    const Json *picture; /* that is being written */
} Shipment;

static bool locate_card(const Delivery *delivery, Path *card, Error *error) {
    const char *path = delivery->destination.text;
    if (delivery->format->is_folder)
        return path_format(card, error, "%s%s" CARD_FILE, path,
                           text_ends_with(path, "/") ? "" : "/");
    return path_format(card, error, "%.*s.md", (int)(strrchr(path, '.') - path), path);
}

/* In the folder, or beside the file. */
static bool locate_picture(const Delivery *delivery, const char *name, Path *picture,
                           Error *error) {
    const char *path = delivery->destination.text;
    if (delivery->format->is_folder)
        return path_format(picture, error, "ptqlens-%s.svg", name);
    return path_format(picture, error, "%.*s-%s.svg", (int)(strrchr(path, '.') - path), path, name);
}

static bool guard_place(const Output *output, bool force, const StudyOptions *options,
                        Error *error) {
    struct stat status;
    return guard_output(output, options, error) &&
           (force || path_is_stream(output->path) || lstat(output->path, &status) != 0 ||
            error_set(error, "%s exists; --force replaces it", output->path));
}

bool delivery_guard(const Delivery *delivery, const StudyOptions *options, const char *plan_file,
                    const Json *plan_object, Error *error) {
    Path card;
    Output output = {.path = delivery->destination.text,
                     .is_folder = delivery->format->is_folder,
                     .plan_file = plan_file,
                     .record = plan_object};
    if (!guard_place(&output, delivery->options.force, options, error) ||
        !locate_card(delivery, &card, error))
        return false;
    if (output.is_folder)
        return true;
    output.path = card.text;
    bool ok = guard_place(&output, delivery->options.force, options, error);
    for (const char *const *name = picture_names; ok && *name; name++)
        ok = locate_picture(delivery, *name, &card, error) &&
             guard_place(&output, delivery->options.force, options, error);
    return ok || error_about(error, "the model card");
}

double delivery_reserve(const Delivery *delivery, const Plan *plan, const StudyOptions *options) {
    /* Two shards in a row hold more than one may. */
    double shard =
        delivery->options.shard_bytes ? (double)delivery->options.shard_bytes : USUAL_SHARD;
    bool splits = delivery->options.shard_bytes || delivery->format->is_folder;
    double shards = splits ? floor(2 * plan_size(plan).original_bytes / shard) : 0;
    if (!delivery->format->is_folder)
        return shards * SHARD_HEADER;
    Provenance source;
    provenance_read(plan->model, &source);
    size_t words = 2 * (strlen(delivery->destination.text) + strlen(options->model)) +
                   strlen(source.license) + strlen(source.license_name) +
                   strlen(source.license_link);
    for (size_t i = 0; i < source.base_model_count; i++)
        words += strlen(source.base_models[i]) + strlen("- ''\n");
    const char *before = "";
    for (size_t i = 0; i < json_item_count(delivery->request); i++) {
        const char *word = json_as_text(json_item(delivery->request, i));
        words += 2 * size_max(strlen(word), strcmp(before, "--size") == 0 ? SIZE_WORD : 0);
        before = word;
    }
    for (size_t i = 0; i < options->calibration.count; i++)
        words += 2 * strlen(options->calibration.words[i]);
    /* Quotes and escapes seldom double a word. */
    return shards * SHARD_HEADER + CARD_TEXT + FINDINGS + gallery_reserve(plan->model) +
           2 * (double)words;
}

/* A split file goes by the name of its first part. */
static bool guard_splits(const Study *study, const Plan *plan, const Delivery *delivery,
                         Path *first, Error *error) {
    Output output = {.path = delivery->destination.text, .is_folder = delivery->format->is_folder};
    return study_guard_splits(study, plan, delivery->format, delivery->options, output, first,
                              error);
}

bool study_check_delivery(Study *study, const Plan *plan, const Delivery *delivery,
                          const Progress *progress, Error *error) {
    Path first;
    return study_check_export(study, plan, delivery->format, delivery->destination.text,
                              delivery->options, progress, error) &&
           guard_splits(study, plan, delivery, &first, error);
}

/* The baseline is never written, so it is given as much beside its tensors as we have. */
static bool state_size(const Shipment *s, double bytes, Error *error) {
    const Plan *plan = s->export.plan;
    const Json *measured = json_member(plan->findings, "baseline");
    if (!json_put(s->outcome, "bytes", json_integer(bytes), error) ||
        !json_put(s->outcome, "baseline", measured ? json_copy(measured) : json_null(), error))
        return false;
    double theirs = json_as_number(json_member(measured, "bytes")) + bytes - plan_size(plan).bytes;
    return !measured ||
           json_put(json_member(s->outcome, "baseline"), "bytes", json_integer(theirs), error);
}

static bool write_card(const Shipment *s, const char *path, Error *error) {
    AtomicFile file;
    if (!atomic_begin(&file, path, error))
        return false;
    if (model_card_write(file.stream, &s->card, error))
        return atomic_commit(&file, error);
    atomic_abandon(&file);
    return false;
}

static bool write_picture(const Json *picture, const char *path, Error *error) {
    const char *svg = json_member_text(picture, "svg", "");
    return file_write(path, svg, strlen(svg), error);
}

/* Sealed once here, so that the plan's copy is counted. The card's size leaves itself out. */
static bool add_card(const Shipment *s, Error *error) {
    const Export *export = &s->export;
    Path card;
    size_t bytes;
    if (!path_format(&card, error, "%s/" CARD_FILE, export->path) ||
        !file_write(card.text, "", 0, error))
        return false;
    for (size_t i = 0; i < json_item_count(s->pictures); i++) {
        const Json *picture = json_item(s->pictures, i);
        Path path;
        if (!path_format(&path, error, "%s/%s", export->path,
                         json_member_text(picture, "file", "")) ||
            !write_picture(picture, path.text, error))
            return false;
    }
    if (!seal_folder(export->path, export->plan_object, error) ||
        !export_measure(export->path, &bytes, error))
        return false;
    return state_size(s, (double)bytes, error) && write_card(s, card.text, error);
}

static bool finish_model(const Export *export, Error *error) {
    const Shipment *s = (const Shipment *)export;
    const Delivery *delivery = s->delivery;
    size_t bytes;
    if (delivery->format->is_folder && !add_card(s, error))
        return false;
    if (!export_measure(export->path, &bytes, error))
        return false;
    if ((double)bytes > delivery->most_bytes)
        return error_set(error,
                         "%s would take %zu bytes, and --size allows %.0f, so it is not written; "
                         "ask for a slightly smaller size",
                         export->destination, bytes, delivery->most_bytes);
    return state_size(s, (double)bytes, error);
}

static bool write_lone_card(const Export *export, Error *error) {
    return write_card((const Shipment *)export, export->path, error);
}

static bool write_lone_picture(const Export *export, Error *error) {
    return write_picture(((const Shipment *)export)->picture, export->path, error);
}

static bool ship(Study *study, Shipment *s, ExportSummary *summary, Error *error) {
    static const ExportFormat lone_card = {
        .name = "model card", .target = &target_any, .write = write_lone_card};
    static const ExportFormat lone_picture = {
        .name = "picture", .target = &target_any, .write = write_lone_picture};
    const ExportFormat *format = s->delivery->format;
    Export *export = &s->export;
    export->amend = finish_model;
    export->quantizer =
        quantizer_new(&study->calibration, export->plan->schemes, study->options.sequential, error);
    bool ok = export->quantizer && export_write(format, export, &summary->bytes, error);
    quantizer_free(export->quantizer);
    if (!ok || format->is_folder)
        return ok;
    size_t card_bytes;
    export->amend = NULL;
    for (size_t i = 0; i < json_item_count(s->pictures); i++) {
        s->picture = json_item(s->pictures, i);
        export->destination = json_member_text(s->picture, "path", "");
        if (!export_write(&lone_picture, export, &card_bytes, error))
            return false;
    }
    export->destination = json_member_text(s->outcome, "card", "");
    return export_write(&lone_card, export, &card_bytes, error);
}

/* A card is public, so its frontier has only this model and its baseline. */
static Json *card_points(const Shipment *s) {
    const Json *plan = s->export.plan_object, *baseline = json_member(plan, "baseline");
    const Json *figures = s->card.evaluation, *files = json_member(figures, "text_files");
    Json *points = JSON_ARRAY(JSON_OBJECT({"kind", json_text("this model")},
                                          {"bytes", json_share(json_member(plan, "bytes"))},
                                          {"kl", json_share(json_member(figures, "kl"))}),
                              JSON_OBJECT({"kind", json_text("baseline")},
                                          {"what", json_share(json_member(baseline, "name"))},
                                          {"bytes", json_share(json_member(baseline, "bytes"))},
                                          {"kl", json_share(json_member(baseline, "kl"))}));
    Json *text = JSON_OBJECT({"text", json_share(json_member(figures, "text_hash"))},
                             {"first_file", json_share(json_item(files, 0))},
                             {"file_count", json_integer(json_item_count(files))});
    bool ok = text && json_put_all(json_item(points, 0), text, NULL) &&
              json_put_all(json_item(points, 1), text, NULL);
    json_free(text);
    if (ok)
        return points;
    json_free(points);
    return NULL;
}

/* Keeps those that could be drawn, each with its `path` and `file`. */
static bool place_pictures(Shipment *s, Error *error) {
    for (size_t i = json_item_count(s->pictures); i-- > 0;) {
        Json *picture = json_item(s->pictures, i);
        Path path;
        if (!json_member(picture, "svg"))
            json_remove_item(s->pictures, i);
        else if (!locate_picture(s->delivery, json_member_text(picture, "name", ""), &path,
                                 error) ||
                 !gallery_place(picture, path.text, error))
            return false;
    }
    s->card.pictures = s->pictures;
    return true;
}

static bool draw_pictures(Study *study, Shipment *s, Error *error) {
    if (plan_keeps_all(s->export.plan))
        return true;
    Json *entry = json_copy(s->card.run), *points = card_points(s);
    bool ok = points ? json_put(entry, "plan", json_share(s->export.plan_object), error)
                     : error_set(error, "out of memory");
    ok = ok && history_add_plan_layers(study->store, entry, error);
    ok = ok && entry_take_sizes(entry, s->export.plan, error);
    if (ok)
        s->pictures =
            gallery_draw(study->store, &(GallerySource){entry, points, study->model, NULL}, error);
    json_free(points);
    json_free(entry);
    return s->pictures && place_pictures(s, error);
}

static Runtime runtime_for(const Plan *plan, const Delivery *delivery) {
    Error unloadable;
    if (!delivery->format->is_folder)
        return RUNTIME_LLAMA_CPP;
    return plan->target != &target_transformers &&
                   target_check_all(&target_vllm, plan->model, plan->schemes, &unloadable)
               ? RUNTIME_VLLM
               : RUNTIME_TRANSFORMERS;
}

static Json *new_outcome(const Plan *plan, const Delivery *delivery, const char *path,
                         const Evaluation *evaluation, Error *error) {
    Path card;
    if (!locate_card(delivery, &card, error))
        return NULL;
    PlanSize size = plan_size(plan);
    Json *outcome = JSON_OBJECT(
        {"output", json_text(path)}, {"format", json_text(delivery->format->name)},
        {"bytes", json_null()}, {"original_bytes", json_integer(size.original_bytes)},
        {"bits_per_weight", json_figure(size.bits_per_weight)}, {"kl", json_figure(evaluation->kl)},
        {"kl_stderr", json_figure(evaluation->kl_stderr)},
        {"estimate", json_flag(plan_is_approximate(plan))},
        {"perplexity", json_figure(evaluation->perplexity)},
        {"base_perplexity", json_figure(evaluation->base_perplexity)},
        {"top1_agreement", json_figure(evaluation->top1_agreement)},
        {"routing_changed", json_figure(evaluation->routing_changed)}, {"baseline", json_null()},
        {"card", json_text(card.text)},
        {"command", outcome_run_command(runtime_for(plan, delivery), path)});
    if (!outcome)
        error_set(error, "out of memory");
    return outcome;
}

static bool record_delivery(Study *study, Run *run, const Shipment *s, Json *figures,
                            ExportSummary *summary, Error *error) {
    bool ok = record_detail(study->store, run, "evaluations", figures, error);
    ok = ok &&
         study_record_export(study, run, s->export.plan_object, s->card.first_file, summary, error);
    return ok && json_put(s->outcome, "run", json_integer(run->id), error);
}

Json *study_deliver(Study *study, Plan *plan, const Delivery *delivery, const Progress *progress,
                    Error *error) {
    Run run = {0};
    Evaluation evaluation;
    Path first;
    /* Guarded again, as the work may have taken hours. */
    if (!delivery_guard(delivery, &study->options, NULL, NULL, error) ||
        !guard_splits(study, plan, delivery, &first, error))
        return NULL;
    if (!study_score_plan(study, plan, &evaluation, progress, error) ||
        !study_describe_run(study, "quantize", &run, progress, error))
        return NULL;
    if (!study_round_ahead(study, plan->schemes, 1, progress, error) ||
        !study_note_experts(study, plan->schemes, progress, error))
        return NULL;
    Provenance provenance;
    provenance_read(study->model, &provenance);
    Json *object = study_plan_object(study, plan, error), *asked = json_copy(run.row);
    Json *figures = study_evaluation_row(study, plan, &evaluation, error);
    Shipment s = {.export = {.plan = plan,
                             .plan_object = object,
                             .options = delivery->options,
                             .destination = delivery->destination.text,
                             .progress = progress},
                  .delivery = delivery,
                  .outcome = new_outcome(plan, delivery, first.text, &evaluation, error)};
    s.card = (ModelCard){s.outcome,  asked, figures, &provenance, runtime_for(plan, delivery),
                         first.text, NULL};
    ExportSummary summary = {.format = delivery->format->name};
    bool ok = object && figures && s.outcome &&
              json_put(asked, "request", json_share(delivery->request), error);
    ok = ok && study_put_damage(study, &evaluation, s.outcome, error);
    ok = ok && export_check(delivery->format, &s.export, error);
    ok = ok && draw_pictures(study, &s, error);
    ok = ok && ship(study, &s, &summary, error);
    ok = ok && record_delivery(study, &run, &s, figures, &summary, error);
    json_free(s.pictures);
    json_free(figures);
    json_free(asked);
    json_free(object);
    json_free(run.row);
    if (ok)
        return s.outcome;
    json_free(s.outcome);
    return NULL;
}
