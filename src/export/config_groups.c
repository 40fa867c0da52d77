#include "export/config_groups.h"

#include "base/json.h"
#include "base/text.h"

static json_t *grid_new(int bits, bool symmetric, const char *strategy, size_t group,
                        bool dynamic) {
    return json_pack("{si ss sb ss so sb}", "num_bits", bits, "type", "int", "symmetric", symmetric,
                     "strategy", strategy, "group_size",
                     group ? json_integer((json_int_t)group) : json_null(), "dynamic", dynamic);
}

json_t *config_group_new(const PtqScheme *scheme) {
    const char *strategy = scheme->granularity == PTQ_GROUP ? "group"
                           : scheme->granularity == PTQ_ROW ? "channel"
                                                            : "tensor";
    json_t *weights = grid_new(scheme->bits, scheme->symmetric, strategy, scheme->group, false);
    if (!ptq_scheme_rounds_activations(scheme))
        return json_pack("{so}", "weights", weights);
    bool by_token = scheme->activation_scale == PTQ_ASCALE_TOKEN;
    return json_pack("{so so}", "weights", weights, "input_activations",
                     grid_new(scheme->activation_bits, scheme->activation_symmetric,
                              by_token ? "token" : "tensor", 0, by_token));
}

static json_t *find_group(json_t *groups, const json_t *wanted) {
    static const char *const grids[] = {"weights", "input_activations"};
    const char *name;
    json_t *group;
    json_object_foreach(groups, name, group) {
        bool same = true;
        for (size_t i = 0; i < 2; i++) {
            const json_t *a = json_object_get(group, grids[i]);
            const json_t *b = json_object_get(wanted, grids[i]);
            same = same && (a == b || json_equal(a, b));
        }
        if (same)
            return group;
    }
    return NULL;
}

/* Targets are whole names, not patterns, so nothing in them needs an escape. */
bool config_groups_add(json_t *groups, json_t *group, const char *layer, Error *error) {
    char name[32];
    text_format(name, sizeof name, "group_%zu", json_object_size(groups));
    json_t *found = find_group(groups, group);
    bool ok =
        (found || (json_put(group, "targets", json_array(), error) &&
                   json_put(groups, name, json_incref(group), error))) &&
        json_push(json_object_get(found ? found : group, "targets"), json_string(layer), error);
    json_decref(group);
    return ok;
}
