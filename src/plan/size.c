#include "plan/size.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "convert/conversion.h"

enum { FOLDER_NAME_BYTES = 256, GGUF_SCALE_ENTRY = 96 };

/* What a mixed plan's files may hold beyond a stock file's, beside the tensors' values: a GGUF's
 * further keys and its padding; a checkpoint's further groups and its zero points' entries. */
enum { GGUF_TEXT = 2048, GGUF_PADDING = 32, CHECKPOINT_TEXT = 8192, CHECKPOINT_ENTRY = 160 };

bool size_parse_bytes(const char *text, bool needs_unit, double *bytes) {
    static const struct {
        const char *name;
        double bytes;
    } units[] = {{"", 1},         {"B", 1},        {"k", 1e3},      {"kB", 1e3},    {"M", 1e6},
                 {"MB", 1e6},     {"G", 1e9},      {"GB", 1e9},     {"T", 1e12},    {"TB", 1e12},
                 {"TiB", 0x1p40}, {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}};
    char *unit;
    double number = strtod(text, &unit);
    unit += strspn(unit, " ");
    for (size_t i = needs_unit; i < COUNT_OF(units); i++)
        if (strcasecmp(unit, units[i].name) == 0 && number > 0 &&
            isfinite(number * units[i].bytes)) {
            *bytes = fmax(1, round(number * units[i].bytes));
            return true;
        }
    return false;
}

bool size_parse_preset(const char *text, const char *expected, const Preset **preset,
                       Error *error) {
    *preset = preset_find(text);
    char known[512] = "";
    for (size_t i = 0; preset_at(i); i++) {
        size_t used = strlen(known);
        text_format(known + used, sizeof known - used, "%s%s", i ? ", " : "", preset_at(i)->name);
    }
    return *preset || error_usage(error, "%s, not \"%s\" (presets: %s)", expected, text, known);
}

static double names_bytes(const WordList *files) {
    size_t bytes = 0;
    for (size_t i = 0; i < files->count; i++)
        bytes += strlen(files->words[i]) + FOLDER_NAME_BYTES;
    return (double)bytes;
}

bool size_of_preset(const Preset *preset, const Model *model, double *bytes, Error *error) {
    Plan *stock = model_check_can_run(model, error) ? preset_stock(preset, model, error) : NULL;
    if (!stock)
        return false;
    *bytes = plan_size(stock).bytes;
    plan_free(stock);
    return true;
}

/* Of one tensor, beyond what it has under the scheme `own`. */
static size_t fp4_reserve(const SchemeList *choices, const PtqScheme *own) {
    bool may_pad = false, may_add_scales = false;
    for (const PtqScheme *other = choices->schemes; other < choices->schemes + choices->count;
         other++) {
        bool differs =
            ptq_scheme_has_floats(other) && conversion_format(other) != conversion_format(own);
        may_pad |= differs;
        may_add_scales |= differs && conversion_adds_scales(other);
    }
    return (may_pad ? GGUF_PADDING : 0) + (may_add_scales ? GGUF_SCALE_ENTRY + GGUF_PADDING : 0);
}

double size_reserve_for_choices(const Candidates *candidates, const Plan *smallest) {
    size_t bytes = 0;
    for (size_t i = 0; smallest->target == &target_gguf && i < smallest->model->layer_count; i++)
        if (smallest->model->layers[i].expert == 0)
            bytes += fp4_reserve(&candidates->layers[i].choices, &smallest->schemes[i]);
    return (double)bytes;
}

bool size_find_room(const Size *size, const Plan *smallest, const WordList *calibration,
                    const WordList *held_out, double reserve, SizeRoom *room, Error *error) {
    double overhead, tensors = 0;
    if (!plan_overhead(smallest, &overhead, error))
        return false;
    if (size->preset && !size_of_preset(size->preset, smallest->model, &tensors, error))
        return false;
    if (smallest->target != &target_gguf && overhead > 0)
        overhead += names_bytes(calibration) + names_bytes(held_out);
    room->overhead = overhead + reserve;
    room->most = size->preset ? tensors + room->overhead : floor(size->bytes);
    room->spare = room->most - room->overhead - plan_size(smallest).bytes;
    double layers = (double)smallest->model->layer_count;
    double text = smallest->target->converts_to_gguf ? GGUF_TEXT + GGUF_PADDING * layers
                                                     : CHECKPOINT_TEXT + CHECKPOINT_ENTRY * layers;
    room->margin = size->preset ? fmin(room->spare, text) : 0;
    return true;
}
