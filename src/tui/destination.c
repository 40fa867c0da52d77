#include "tui/destination.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "tui/app.h"

bool answer_is_yes(const char *text) {
    return strcasecmp(text, "y") == 0 || strcasecmp(text, "yes") == 0;
}

static bool accept_replacement(App *app, const char *text) {
    if (answer_is_yes(text))
        app->destination.write(app);
    else
        app_say(app, TONE_PLAIN, "Not saved.");
    return true;
}

static bool expand(const char *text, Path *path, Error *error) {
    const char *home = text_starts_with(text, "~/") ? getenv("HOME") : "";
    if (!home)
        return error_set(error, "%s: HOME is not set", text);
    if (!path_format(path, error, "%s%s", home, text + (home[0] != '\0')))
        return false;
    for (size_t end = strlen(path->text); end > 1 && path->text[end - 1] == '/'; end--)
        path->text[end - 1] = '\0';
    return true;
}

static bool accept_path(App *app, const char *text) {
    static const Question question = {"replace it? (y/n) ", .accept = accept_replacement};
    Destination *destination = &app->destination;
    const char *path = destination->path.text;
    Error error;
    if (!text[0])
        return false;
    if (!expand(text, &destination->path, &error) ||
        (!path_exists(path) && !path_check_parent(path, &error))) {
        app_say(app, TONE_ERROR, "%s", error.message);
        return false;
    }
    destination->replace = path_exists(path);
    if (!destination->replace) {
        destination->write(app);
        return true;
    }
    app_say(app, TONE_WARNING, "%s exists%s.", path, path_is_folder(path) ? ", as a folder" : "");
    app_ask(app, &question, "");
    return false;
}

void destination_ask(App *app, const char *suggestion, void (*write)(App *app)) {
    static const Question question = {"save to: ", .accept = accept_path};
    app->destination.write = write;
    app_ask(app, &question, suggestion);
}
