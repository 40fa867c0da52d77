#include "study/corrections.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "store/recall.h"
#include "study/planning.h"

/* A KL below this is mostly the rounding of floats, and tells nothing about a prediction. */
#define LEAST_TELLING_KL 1e-7

bool corrections_open(Corrections *c, Study *study, Error *error) {
    *c = (Corrections){.study = study, .measurements = json_new_array()};
    c->is_measured = memory_new(study->model->layer_count, sizeof *c->is_measured, error);
    if (!c->is_measured ||
        !windows_thin(&c->windows, study->probe.windows, check_tokens(study), error))
        return false;
    c->stream = study_stream(study, &c->windows, PRECISION_F32, "other text", "checking the plan");
    return c->measurements || error_set(error, "out of memory");
}

void corrections_close(Corrections *c) {
    windows_free(&c->windows);
    blob_close(&c->base_logits);
    free(c->is_measured);
    json_free(c->measurements);
}

static void scale_predictions(LayerCandidates *entry, double factor) {
    for (size_t choice = 0; choice < entry->choices.count; choice++)
        entry->kl[choice] *= factor;
}

static bool is_telling(double predicted, double measured) {
    return predicted > 0 && measured > LEAST_TELLING_KL;
}

/* Another count of tokens from the same file is still that text. */
static bool is_on_held_out(const Text *held_out, const Json *row) {
    const Json *files = json_member(row, "text_files");
    bool shares = json_item_count(files) + json_item_count(held_out->files) == 0;
    for (size_t i = 0; i < json_item_count(files); i++)
        for (size_t j = 0; j < json_item_count(held_out->files); j++)
            shares |= json_equal(json_item(files, i), json_item(held_out->files, j));
    return shares ||
           strcmp(json_member_text(row, "text_hash", ""), held_out->windows.hash.text) == 0;
}

static bool recall_layer(Corrections *c, Candidates *candidates, size_t layer, const Json *rows,
                         Error *error) {
    LayerCandidates *entry = &candidates->layers[layer];
    double logarithms = 0, count = 0, measured[SCHEME_LIST_LIMIT] = {0};
    for (size_t i = 0; i < json_item_count(rows); i++) {
        Json *row = json_item(rows, i);
        double predicted = json_as_number(json_member(row, "predicted_kl")),
               kl = json_as_number(json_member(row, "measured_kl"));
        if (strcmp(json_member_text(row, "layer", ""), candidates->model->layers[layer].name) !=
                0 ||
            !is_telling(predicted, kl) || is_on_held_out(&c->study->held_out_text, row))
            continue;
        PtqScheme scheme;
        if (!scheme_parse(&scheme, json_member_text(row, "scheme", ""), error))
            return false;
        size_t choice = scheme_list_find(&entry->choices, &scheme);
        if (choice < entry->choices.count)
            measured[choice] = kl;
        logarithms += log(kl / predicted);
        count++;
        if (!json_put(row, "source", json_text("history"), error) ||
            !json_push(c->measurements, json_share(row), error))
            return false;
    }
    c->is_measured[layer] = count > 0;
    scale_predictions(entry, count > 0 ? exp(logarithms / count) : 1);
    for (size_t choice = 0; choice < entry->choices.count; choice++)
        entry->kl[choice] = measured[choice] > 0 ? measured[choice] : entry->kl[choice];
    return true;
}

bool corrections_recall(Corrections *c, Candidates *candidates, Error *error) {
    Json *rows = recall_measurements(c->study->store, c->study->identity, error);
    bool ok = rows != NULL;
    for (size_t i = 0; ok && i < candidates->model->layer_count; i++)
        if (candidates->layers[i].choices.count > 0 &&
            !layer_is_expert(&candidates->model->layers[i]))
            ok = recall_layer(c, candidates, i, rows, error);
    json_free(rows);
    return ok;
}

/* `part` may be NULL. */
static bool score_part(Corrections *c, const Plan *plan, const PtqScheme *part, double *kl,
                       const Progress *progress, Error *error) {
    Evaluation evaluation;
    if (!study_measure_once(c->study, &c->stream, &c->base_logits, plan, part, &evaluation,
                            progress, error))
        return false;
    *kl = evaluation.kl;
    return true;
}

bool corrections_compare(Corrections *c, const Plan *first, const Plan *second, double *first_kl,
                         double *second_kl, const Progress *progress, Error *error) {
    size_t layers = first->model->layer_count;
    AUTO_FREE PtqScheme *both = memory_new(2 * layers, sizeof *both, error);
    if (!both)
        return false;
    memcpy(both, first->schemes, layers * sizeof *both);
    memcpy(both + layers, second->schemes, layers * sizeof *both);
    return study_prepare_measurements(c->study, &c->stream, both, 2, progress, error) &&
           score_part(c, first, NULL, first_kl, progress, error) &&
           score_part(c, second, NULL, second_kl, progress, error);
}

/* Layers that are measured together, as one plan rounds them. */
typedef struct {
    const Plan *plan;
    char name[TENSOR_MAX_NAME + 1]; /* for more than one layer */
} Group;

/* No layer is in two. Which they are does not depend on what they measure. */
typedef struct {
    Group *groups;
    PtqScheme *parts; /* [count, layers]: keep for all but the members */
    size_t *group_of; /* by layer: its group, from 1; or 0 */
    size_t count, group_room, part_room;
} Groups;

/* `members` is by layer, and has at least one. */
static bool add_group(Corrections *c, Groups *all, const Plan *plan, const bool *members,
                      const char *name, Error *error) {
    size_t layers = plan->model->layer_count, place = all->count;
    if (!memory_reserve(&all->groups, &all->group_room, place + 1, sizeof(Group), error) ||
        !memory_reserve(&all->parts, &all->part_room, (place + 1) * layers, sizeof(PtqScheme),
                        error))
        return false;
    all->count++;
    all->groups[place].plan = plan;
    text_format(all->groups[place].name, sizeof all->groups[place].name, "%s", name);
    for (size_t i = 0; i < layers; i++) {
        all->parts[place * layers + i] = members[i] ? plan->schemes[i] : scheme_keep();
        all->group_of[i] = members[i] ? all->count : all->group_of[i];
        c->is_measured[i] |= members[i];
    }
    return true;
}

static bool measure_group(Corrections *c, Candidates *candidates, const Groups *all, size_t place,
                          const Progress *progress, Error *error) {
    const Model *model = candidates->model;
    const PtqScheme *part = all->parts + place * model->layer_count;
    const char *name = all->groups[place].name;
    double predicted = 0, measured;
    size_t count = 0, last = 0;
    for (size_t i = 0; i < model->layer_count; i++)
        if (all->group_of[i] == place + 1) {
            predicted += candidates_kl(candidates, i, &part[i]);
            count++;
            last = i;
        }
    if (!score_part(c, all->groups[place].plan, part, &measured, progress, error))
        return false;
    for (size_t i = 0; is_telling(predicted, measured) && i < model->layer_count; i++)
        if (all->group_of[i] == place + 1)
            scale_predictions(&candidates->layers[i], measured / predicted);
    char text[PTQ_SCHEME_TEXT];
    return json_push(
        c->measurements,
        JSON_OBJECT(
            {count == 1 ? "layer" : "group",
             json_text(count == 1 ? model->layers[last].name : name)},
            {count == 1 ? "scheme" : "layer_count",
             count == 1 ? json_text(ptq_scheme_format(&part[last], text)) : json_integer(count)},
            {"predicted_kl", json_figure(predicted)}, {"measured_kl", json_figure(measured)},
            {"tokens", json_integer(windows_tokens(&c->windows))}, {"source", json_text("check")}),
        error);
}

/* The first of the layers that are measured as one. One expert's KL is too small to measure. */
static size_t set_of(const Candidates *candidates, size_t layer) {
    const Model *model = candidates->model;
    return size_min(target_tie_id(candidates->target, model, layer), layer_stack_id(model, layer));
}

/* The unmeasured set whose extra bits are predicted to buy the most; NO_LAYER if none has any.
 * `saved` is room for a number for each layer. */
static size_t most_favoured(const Corrections *c, const Candidates *candidates, const Plan *plan,
                            const Plan *cheaper, double *saved) {
    size_t best = NO_LAYER;
    for (size_t i = 0; i < plan->model->layer_count; i++) {
        saved[i] = 0;
        if (!c->is_measured[i])
            saved[set_of(candidates, i)] += candidates_kl(candidates, i, &cheaper->schemes[i]) -
                                            candidates_kl(candidates, i, &plan->schemes[i]);
    }
    for (size_t i = 0; i < plan->model->layer_count; i++)
        if (saved[i] > (best == NO_LAYER ? 0 : saved[best]))
            best = i;
    return best;
}

static bool is_left(const Corrections *c, const Plan *plan, size_t layer) {
    return !c->is_measured[layer] && plan->schemes[layer].method != PTQ_KEEP;
}

static bool list_groups(Corrections *c, const Candidates *candidates, const Plan *plan,
                        const Plan *cheaper, Groups *all, Error *error) {
    const Model *model = plan->model;
    size_t layers = model->layer_count;
    AUTO_FREE bool *members = memory_new(layers, sizeof *members, error);
    AUTO_FREE double *saved = memory_new(layers, sizeof *saved, error);
    if (!members || !saved)
        return false;
    char name[TENSOR_MAX_NAME + 1];
    while (all->count < MEASURED_ALONE) {
        size_t set = most_favoured(c, candidates, plan, cheaper, saved);
        if (set == NO_LAYER)
            break;
        for (size_t i = 0; i < layers; i++)
            members[i] = !c->is_measured[i] && set_of(candidates, i) == set;
        layer_stack_name(&model->layers[set], name);
        if (!add_group(c, all, cheaper, members, name, error))
            return false;
    }
    for (size_t first = 0; first < layers; first++) {
        if (!is_left(c, plan, first))
            continue;
        const Layer *leader = &model->layers[first];
        Slot slot = model->layers[set_of(candidates, first)].slot;
        for (size_t i = 0; i < layers; i++)
            members[i] = is_left(c, plan, i) && model->layers[i].role == leader->role &&
                         model->layers[set_of(candidates, i)].slot == slot;
        layer_stack_name(leader, name);
        if (!add_group(c, all, plan, members, name + leader->projection, error))
            return false;
    }
    return true;
}

bool corrections_measure(Corrections *c, Candidates *candidates, const Plan *plan,
                         const Plan *cheaper, const Progress *progress, Error *error) {
    Groups all = {.group_of = memory_new(plan->model->layer_count, sizeof(size_t), error)};
    bool ok = all.group_of && list_groups(c, candidates, plan, cheaper, &all, error);
    ProgressPart part = {progress, ACTIVITY_CHECKING, 0, (double)all.count};
    Progress inner = progress_part(&part);
    ok =
        ok && study_prepare_measurements(c->study, &c->stream, all.parts, all.count, &inner, error);
    for (size_t place = 0; ok && place < all.count; place++, part.done++)
        ok = measure_group(c, candidates, &all, place, &inner, error);
    free(all.groups);
    free(all.parts);
    free(all.group_of);
    return ok;
}
