/* The History view's details: an entry's figures, settings and commands, or a comparison's totals.
 */
#include <inttypes.h>
#include <string.h>

#include "base/json.h"
#include "report/columns.h"
#include "report/review.h"
#include "tui/history/history_view.h"
#include "tui/widgets/box.h"
#include "tui/widgets/sheet.h"

static const Column brief_settings[] = {
    {"model", "model", CELL_TEXT},
    {"target", "target", CELL_TEXT},
    {"tokens", "tokens", CELL_COUNT},
    {"seq_len", "window", CELL_COUNT},
    {"bos", "BOS", CELL_TEXT},
    {"chat", "chat format", CELL_TEXT},
    {"seed", "seed", CELL_COUNT},
    {"sequential", "sequential", CELL_TEXT},
    {"precision", "precision", CELL_TEXT},
    {"format", "format", CELL_TEXT},
    {"path", "written to", CELL_TEXT},
    {0},
};

static const Column plan_figures[] = {
    {"bits_per_weight", "bits/w", CELL_FIXED},     {"bytes", "size", CELL_BYTES},
    {"predicted_kl", "predicted KL", CELL_FIGURE}, {"measured_kl", "measured KL", CELL_FIGURE},
    {"perplexity", "perplexity", CELL_FIXED},      {0},
};

static const Column change_schemes[] = {
    {"blocks", "blocks", CELL_TEXT},
    {"was", "from", CELL_TEXT},
    {"scheme", "to", CELL_TEXT},
    {0},
};

static const Column trial_figures[] = {
    {"layer", "layer", CELL_TEXT},
    {"scheme", "scheme", CELL_TEXT},
    {"bits_per_weight", "bits/w", CELL_FIXED},
    {"output_error", "SQNR", CELL_SQNR},
    {"weight_error", "weight SQNR", CELL_SQNR},
    {"predicted_kl", "predicted KL", CELL_FIGURE},
    {"measured_kl", "measured KL", CELL_FIGURE},
    {0},
};

bool row_is_estimate(const Json *row) {
    return json_as_flag(json_member(row, "estimate"));
}

static Cell marked_cell(const Json *row, const Column *column, bool estimate) {
    Cell cell = cell_format(row, column), marked;
    if (!estimate || column->format == CELL_KL || !text_ends_with(column->key, "kl") ||
        !cell_value(row, column))
        return cell;
    text_format(marked.text, sizeof marked.text, "≈%s", cell.text);
    return marked;
}

Cell history_cell(const Json *row, const Column *column) {
    const Json *owner = cell_owner(row, column);
    return marked_cell(row, column,
                       (column->format == CELL_FIGURE || column->format == CELL_FIGURE_CHANGE) &&
                           row_is_estimate(owner));
}

static void add_fields(Sheet *sheet, const Column *columns, const Json *row, bool estimate) {
    sheet_begin_fields(sheet);
    for (const Column *column = columns; column->key; column++)
        if (column->title && column->title[0] && cell_value(row, column))
            sheet_field(sheet, column->title, marked_cell(row, column, estimate).text);
}

static void add_figures(Sheet *sheet, const HistoryState *state) {
    const Json *entry = state->entry, *plan = json_member(entry, "plan");
    const Json *evaluation = json_member(entry, "evaluation");
    if (state->level == LEVEL_LAYERS || state->level == LEVEL_TRIALS) {
        const Json *trial = plan || evaluation ? history_row(state) : entry_subject(entry);
        add_fields(sheet, trial_figures, trial, row_is_estimate(trial));
        sheet_paragraph(sheet, STYLE_PLAIN, json_member_text(trial, "diagnosis", ""));
    } else if (evaluation) {
        add_fields(sheet, evaluation_columns + 2, evaluation, row_is_estimate(plan));
    } else if (plan) {
        add_fields(sheet, plan_figures, plan, row_is_estimate(plan));
    } else {
        char text[32];
        sheet_begin_fields(sheet);
        sheet_field(
            sheet, "trials",
            text_format(text, sizeof text, "%zu", json_item_count(json_member(entry, "results"))));
        sheet_field(
            sheet, "layers",
            text_format(text, sizeof text, "%zu", json_item_count(json_member(entry, "groups"))));
    }
}

static void add_entry(Sheet *sheet, const HistoryState *state) {
    const Json *entry = state->entry, *commands = json_member(entry, "commands");
    const Json *files = json_member(entry, "calibration_files");
    sheet_paragraph(sheet, STYLE_PIN, json_member_text(entry_subject(entry), "note", ""));
    add_figures(sheet, state);
    add_fields(sheet, state->details_open ? run_detail_columns : brief_settings, entry, false);
    if (json_is(files, JSON_KIND_ARRAY))
        sheet_field(sheet, "calibrated on", describe_files(files).text);
    /* A margin would be copied into the middle of a broken word. */
    sheet->rest.width += sheet->rest.x;
    sheet->rest.x = 0;
    for (size_t i = 0; i < json_item_count(commands); i++)
        sheet_command(sheet, json_as_text(json_item(commands, i)));
}

static void add_comparison(Sheet *sheet, const HistoryState *state) {
    const Json *warnings = json_member(state->comparison, "warnings");
    const Json *totals = json_member(state->comparison, "totals"), *row = history_row(state);
    char text[256];
    for (size_t i = 0; i < json_item_count(warnings); i++)
        sheet_paragraph(
            sheet, STYLE_WARNING,
            text_format(text, sizeof text, "! %s", json_as_text(json_item(warnings, i))));
    if (state->level == LEVEL_CHANGES)
        add_fields(sheet, change_schemes, row, false);
    for (size_t i = 0; i < json_item_count(totals); i++) {
        const Json *total = json_item(totals, i);
        const Json *side = json_member(row, i == 0 ? "a" : "b");
        text_format(text, sizeof text, "%s: %s %lld on %s", json_member_text(total, "side", ""),
                    json_member_text(total, "kind", ""), json_member_integer(total, "id"),
                    path_name(json_member_text(total, "model", "")));
        sheet_paragraph(sheet, STYLE_ACCENT, text);
        add_fields(sheet, plan_figures, total, row_is_estimate(total));
        add_fields(sheet, trial_figures + 1, side, row_is_estimate(side));
    }
}

int history_draw_details(const HistoryState *state, Rect rect) {
    Rect rule = rect_cut_top(&rect, 1);
    Sheet sheet = {.rest = rect_inset(rect, rect.width >= 40, 0),
                   .skip = state->details_open ? state->details_scroll : 0};
    char title[64] = "Both sides";
    if (history_compares(state)) {
        add_comparison(&sheet, state);
    } else if (state->entry) {
        text_format(title, sizeof title, "%s %" PRId64,
                    json_member(state->entry, "result") ? "Trial" : "Run", entry_id(state->entry));
        add_entry(&sheet, state);
    } else {
        return 0;
    }
    const char *more = state->details_open ? "↓ more" : "Tab shows more";
    box_rule(rule, title, sheet.overflows ? more : NULL);
    return sheet.items;
}
