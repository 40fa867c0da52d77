/* `ptqlens __complete WORD...` serves the shells' completion: the last word is the one being typed.
 */
#include <stdlib.h>
#include <string.h>

#include "chat/formats.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "export/formats.h"
#include "model/model.h"
#include "ptq/format.h"

enum { EXIT_PATHS_FIT = 3 };

typedef struct {
    const char *current;
    const Command *command;
    const char *group; /* "history", while its second word is still to come */
    const char *model; /* the first operand */
    size_t operands;
    const Option *option; /* whose value is due, or whose list may go on */
    bool value_is_due;
} Place;

/* A layer's name comes from a file, and must not put a shell's own signs on the command line. */
static void offer(const Place *place, const char *word) {
    if (text_starts_with(word, place->current) && text_is_plain_word(word))
        puts(word);
}

/* Each of `words`, parted by `separator`, after the first `kept` bytes of what is typed. */
static void offer_each(const Place *place, size_t kept, const char *words, const char *separator) {
    for (size_t length; *words; words += length + strspn(words + length, separator)) {
        char word[PTQ_SCHEME_TEXT];
        length = strcspn(words, separator);
        offer(place, text_format(word, sizeof word, "%.*s%.*s", (int)kept, place->current,
                                 (int)length, words));
    }
}

static void offer_scheme_words(const Place *place) {
    const char *comma = strrchr(place->current, ',');
    size_t kept = comma ? (size_t)(comma + 1 - place->current) : 0;
    const char *usage, *words;
    char formats[PTQ_SCHEME_TEXT];
    for (size_t i = 0; ptq_scheme_setting(i, &usage, &words); i++)
        offer_each(place, kept, words, " ");
    offer_each(place, kept, ptq_format_names(true, formats, sizeof formats, " "), " ");
    offer_each(place, kept, ptq_format_names(false, formats, sizeof formats, " "), " ");
}

static void offer_layers(const Place *place) {
    Error ignored;
    setenv("HF_HUB_OFFLINE", "1", true);
    Model *model = place->model ? model_open(place->model, false, NULL, &ignored) : NULL;
    for (size_t i = 0; model && i < model->layer_count; i++)
        offer(place, model->layers[i].name);
    model_free(model);
}

/* Gives whether a path fits, here and below. */
static bool offer_values(const Place *place) {
    const Option *option = place->option;
    if (option_is_among(option, " --scheme --base "))
        offer_scheme_words(place);
    else if (option_is_among(option, " --layer --except --pin "))
        offer_layers(place);
    else if (option_is_among(option, " --kind "))
        offer_each(place, 0, "tui try sweep plan eval export quantize audit", " ");
    else if (option->takes == TAKES_BOS || option->takes == TAKES_EFFORT ||
             option_is_among(option, " --positions --precision "))
        offer_each(place, 0, option->value, "|");
    for (size_t i = 0; option_is_among(option, " --size --preset --baseline ") && preset_at(i); i++)
        offer(place, preset_at(i)->name);
    if (option->takes == TAKES_CHAT)
        offer_each(place, 0, "none " CHAT_AUTO, " ");
    for (size_t i = 0; option->takes == TAKES_CHAT && chat_formats[i].name; i++)
        offer(place, chat_formats[i].name);
    for (size_t i = 0; option->takes == TAKES_TARGET && targets[i]; i++)
        offer(place, targets[i]->name);
    for (size_t i = 0; option_is_among(option, " --format ") && export_formats[i]; i++)
        offer(place, export_formats[i]->name);
    return option_is_among(option,
                           " --calib --text --plan --from --output --db --cache --against ");
}

static void offer_commands(const Place *place, const Command *commands) {
    char name[32] = "", last[sizeof name] = "";
    for (const Command *command = commands + 1; command->name; command++) {
        if (place->group && !text_starts_with(command->name, place->group))
            continue;
        const char *word = place->group ? strchr(command->name, ' ') + 1 : command->name;
        text_format(name, sizeof name, "%.*s", (int)strcspn(word, " "), word);
        if (strcmp(name, last) != 0)
            offer(place, name);
        memcpy(last, name, sizeof name);
    }
}

static bool offer_words(const Place *place, const Command *commands) {
    const Command *command = place->command;
    if (place->value_is_due)
        return offer_values(place);
    if (place->current[0] == '-') {
        for (const Option *option = option_table; option->name; option++)
            if (option_suits(option, command))
                offer(place, option->name);
        return false;
    }
    if (command == commands && place->operands == 0)
        offer_commands(place, commands);
    if (place->operands >= command->most)
        return place->option && offer_values(place);
    if (place->group || !strstr(command->operands, "MODEL"))
        return text_starts_with(command->operands, "DB");
    if (place->operands > 0 && strstr(command->operands, "FILE"))
        return true;
    if (place->operands == 0)
        offer(place, "demo");
    else
        offer_layers(place);
    return place->operands == 0;
}

static bool take_command(Place *place, const Command *commands, const char *word) {
    char name[64], group[64];
    text_format(name, sizeof name, "%s%s%s", place->group ? place->group : "",
                place->group ? " " : "", word);
    text_format(group, sizeof group, "%s ", name);
    for (const Command *command = commands + 1; command->name; command++) {
        bool is_whole = strcmp(command->name, name) == 0;
        if (is_whole || text_starts_with(command->name, group)) {
            place->command = is_whole ? command : commands;
            place->group = is_whole ? NULL : word;
            return true;
        }
    }
    return false;
}

int print_completions(const Command *commands, char **words) {
    Place place = {.command = commands};
    for (; words[0] && words[1]; words++) {
        if (place.value_is_due) {
            place.value_is_due = false;
            place.option = option_goes_on(place.option, place.command) ? place.option : NULL;
        } else if (words[0][0] == '-' && words[0][1]) {
            const Option *option = option_find(*words, strlen(*words));
            place.value_is_due = option && option->takes != TAKES_NOTHING;
            place.option = place.value_is_due ? option : NULL;
        } else if (place.command != commands || place.operands > 0 ||
                   !take_command(&place, commands, *words)) {
            place.model = place.operands++ ? place.model : *words;
        }
    }
    place.current = *words ? *words : "";
    return offer_words(&place, commands) ? EXIT_PATHS_FIT : EXIT_SUCCESS;
}
