#include "report/command.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "report/table.h"
#include "store/settings.h"

static void add_word(FILE *out, const char *word) {
    fputc(' ', out);
    text_write_shell_word(out, word);
}

static void add_words(FILE *out, const char *option, const Json *words) {
    for (size_t i = 0; i < json_item_count(words); i++) {
        const char *word = json_as_text(json_item(words, i));
        if (option && i == 0)
            add_word(out, option);
        add_word(out, word ? word : "");
    }
}

/* Each that differs from its default. */
static void add_settings(FILE *out, const Json *entry) {
    add_words(out, "--calib", json_member(entry, "calibration_files"));
    RunSettings settings, usual = run_settings_default();
    fields_from_json(run_settings_fields, entry, &settings);
    for (const StructField *field = run_settings_fields; field->name; field++) {
        const Json *value = json_member(entry, field->name);
        if (!value || field_equal(field, &settings, &usual))
            continue;
        fputs(" --", out);
        for (const char *c = field->name; *c; c++)
            fputc(*c == '_' ? '-' : *c, out);
        if (field->kind == FIELD_COUNT)
            fprintf(out, " %lld", json_integer_or_zero(value));
        else if (field->kind != FIELD_FLAG)
            add_word(out, json_member_text(entry, field->name, ""));
    }
    /* That command has defaults of its own. */
    if (strcmp(json_member_text(entry, "kind", ""), "quantize") != 0)
        return;
    if (!settings.chat)
        fputs(" --chat none", out);
    if (strcmp(json_member_text(entry, "precision", usual.precision), usual.precision) == 0)
        fprintf(out, " --precision %s", usual.precision);
}

static void add_held_out(FILE *out, const Json *measured) {
    add_words(out, "--text", json_member(measured, "text_files"));
    fprintf(out, " --eval-tokens %lld", json_member_integer(measured, "tokens"));
    if (json_member(measured, "assistant_tokens"))
        fputs(" --assistant-only", out);
}

static void begin(FILE *out, const char *command, const Json *entry) {
    fprintf(out, "ptqlens %s", command);
    add_word(out, json_member_text(entry, "model", ""));
}

/* A line ends with a NUL, since a word may hold a line break. */
static void end(FILE *out) {
    fputc('\0', out);
}

static void write_trials(FILE *out, const Json *entry, const Json *by_layer, const char *layer) {
    const Json *results = json_member(by_layer, layer), *measured = NULL;
    begin(out, "try", entry);
    add_word(out, layer);
    add_word(out, "--scheme");
    for (size_t i = 0; i < json_item_count(results); i++) {
        const Json *result = json_item(results, i);
        add_word(out, json_member_text(result, "scheme", ""));
        measured = measured ? measured : json_member(result, "measurement");
    }
    if (measured) {
        add_word(out, "--measure");
        add_held_out(out, measured);
    }
    add_settings(out, entry);
    end(out);
}

/* A plan that was made by hand, or read from a file, comes back from the history itself. */
static void write_from_stored_plan(FILE *out, const Json *entry, const char *database,
                                   const char *plan_file) {
    fprintf(out, "ptqlens history show %lld --no-clobber -o %s", json_member_integer(entry, "id"),
            plan_file);
    if (database) {
        add_word(out, "--db");
        add_word(out, database);
    }
    end(out);
    const Json *evaluation = json_member(entry, "evaluation");
    const char *format = json_member_text(entry, "format", NULL);
    if (!evaluation && !format)
        return;
    begin(out, !format ? "eval" : evaluation ? "quantize" : "export", entry);
    fprintf(out, " --plan %s", plan_file);
    if (evaluation) {
        add_held_out(out, evaluation);
    } else {
        add_word(out, "--format");
        add_word(out, format);
    }
    if (format) {
        fputs(json_as_flag(json_member(entry, "old_packing")) ? " --old-packing -o" : " -o", out);
        add_word(out, json_member_text(entry, "path", "export"));
    }
    end(out);
}

static void write_commands(FILE *out, const Json *entry, const Json *by_layer, const char *database,
                           const char *plan_file) {
    const Json *request = json_member(entry, "request"), *groups = json_member(entry, "groups");
    const char *kind = json_member_text(entry, "kind", "");
    if (json_is(request, JSON_KIND_ARRAY) && !json_member(entry, "result")) {
        fputs("ptqlens", out);
        add_word(out, kind);
        add_word(out, json_member_text(entry, "model", ""));
        add_words(out, NULL, request);
        add_settings(out, entry);
        if (strcmp(kind, "plan") == 0)
            fprintf(out, " --no-clobber -o %s", plan_file);
        end(out);
    } else if (json_member(entry, "plan")) {
        write_from_stored_plan(out, entry, database, plan_file);
    } else {
        for (size_t i = 0; i < json_item_count(groups); i++)
            write_trials(out, entry, by_layer, json_member_text(json_item(groups, i), "layer", ""));
    }
}

Json *entry_commands(const Json *entry, const char *database, Error *error) {
    char stem[32];
    Path plan_file;
    text_format(stem, sizeof stem, "plan-%lld", json_member_integer(entry, "id"));
    if (!path_unused(&plan_file, stem, ".json", error))
        return NULL;
    Json *by_layer = table_group(json_member(entry, "results"), "layer", error);
    if (!by_layer)
        return NULL;
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (out)
        write_commands(out, entry, by_layer, database, plan_file.text);
    json_free(by_layer);
    Json *lines = json_new_array();
    bool ok = (out && text_close_stream(out, &text) && lines) || error_set(error, "out of memory");
    for (size_t at = 0; ok && at < size; at += strlen(text + at) + 1)
        ok = json_push(lines, json_text(text + at), error);
    free(text);
    if (ok)
        return lines;
    json_free(lines);
    return NULL;
}

const char *entry_option(const Json *entry, const char *option, const char *absent) {
    const Json *request = json_member(entry, "request");
    for (size_t i = json_item_count(request); i-- > 0;) {
        const char *word = json_as_text(json_item(request, i));
        const char *value = json_as_text(json_item(request, i + 1));
        if (word && strcmp(word, option) == 0)
            return value ? value : "";
    }
    return absent;
}
