#include "tui/reopen.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "hub/hub.h"
#include "plan/plan_file.h"
#include "study/planning.h"
#include "tui/app.h"

/* The history has absolute paths. */
static bool same_source(const char *recorded, const char *given) {
    Path absolute;
    return strcmp(recorded, given) == 0 ||
           (realpath(given, absolute.text) && strcmp(recorded, absolute.text) == 0);
}

static bool is_open(const App *app, const StudyOptions *wanted) {
    const StudyOptions *open = app->study_options;
    bool same = app->model && same_source(wanted->model, open->model) &&
                wanted->target == open->target && wanted->seed == open->seed &&
                wanted->sequential == open->sequential;
    if (!same || !model_can_run(app->model))
        return same;
    same = wanted->tokens == app->text.tokens && wanted->seq_len == app->text.seq_len &&
           wanted->bos == open->bos &&
           strcmp(wanted->field ? wanted->field : "", open->field ? open->field : "") == 0 &&
           wanted->calibration.count == open->calibration.count;
    for (size_t i = 0; same && i < wanted->calibration.count; i++)
        same = same_source(wanted->calibration.words[i], open->calibration.words[i]);
    return same;
}

static bool check_on_disk(const StudyOptions *options, Error *error) {
    const char *model = options->model;
    if (strcmp(model, "demo") != 0 && !hub_is_id(model) && !path_exists(model))
        return error_set(error, "%s: the model is no longer on disk", model);
    for (size_t i = 0; i < options->calibration.count; i++)
        if (strcmp(options->calibration.words[i], "-") == 0)
            return error_set(error, "this run was calibrated on standard input, which is gone");
        else if (!path_exists(options->calibration.words[i]))
            return error_set(error, "%s: the calibration text is no longer on disk",
                             options->calibration.words[i]);
    return true;
}

void reopen_begin(App *app, const json_t *entry, const json_t *trial) {
    StudyOptions wanted = *app->study_options;
    Error error;
    if (!trial && !json_object_get(entry, "plan")) {
        app_say(app, TONE_WARNING, "This run holds no trial and no plan.");
        return;
    }
    if (!study_options_reopen(&wanted, entry, &error) || !check_on_disk(&wanted, &error)) {
        app_say(app, TONE_ERROR, "%s", error.message);
        return;
    }
    /* A study has one draft, which a second plan would overwrite. */
    bool restarts = !is_open(app, &wanted) || (!trial && app->plan.unsaved);
    if (restarts && app->export.running) {
        app_say(app, TONE_WARNING, "An export is under way; Ctrl-C cancels it.");
        return;
    }
    json_decref(app->reopening);
    app->reopening = json_pack("{sO sO*}", "entry", entry, "trial", trial);
    if (!app->reopening)
        app_say(app, TONE_ERROR, "out of memory");
    else if (restarts)
        app->demands.restart = true;
    else
        reopen_finish(app);
}

static bool show_trial(App *app, const json_t *trial, Error *error) {
    size_t layer;
    PtqScheme scheme;
    if (!model_find_layer(app->model, json_text_or(trial, "layer", ""), &layer, error) ||
        !scheme_parse(&scheme, json_text_or(trial, "scheme", ""), error))
        return false;
    layer_open(app, layer, scheme);
    return true;
}

static bool show_plan(App *app, const json_t *object, Error *error) {
    Plan *plan = plan_from_json(object, app->model, error);
    if (!plan)
        return false;
    plan_adopt(app, plan);
    plan_free(plan);
    app_say(app, TONE_PLAIN, "Every layer is pinned as it was; P drops the pins to plan anew.");
    app_show(app, &plan_view);
    return true;
}

void reopen_finish(App *app) {
    const json_t *entry = json_object_get(app->reopening, "entry");
    const json_t *trial = json_object_get(app->reopening, "trial");
    Error error;
    if (!(trial ? show_trial(app, trial, &error)
                : show_plan(app, json_object_get(entry, "plan"), &error)))
        app_say(app, TONE_ERROR, "%s", error.message);
    json_t *origin =
        json_pack("{ss* s{ss*}}", "model_hash", json_text_or(entry, "model_hash", NULL),
                  "calibration", "hash", json_text_or(entry, "calibration_hash", NULL));
    app_send(app, &(Errand){.kind = ERRAND_VERIFY, .origin = origin});
    json_decref(app->reopening);
    app->reopening = NULL;
}
