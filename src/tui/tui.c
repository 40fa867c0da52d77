/* The main loop: keys and events change the state, then the state is drawn. */
#include "tui/tui.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/json.h"
#include "base/text.h"
#include "study/planning.h"
#include "tui/frame.h"
#include "tui/reopen.h"
#include "tui/widgets/terminal.h"

static void post_tasks(App *app, Worker *worker) {
    Task task;
    for (TaskKind kind = 0; kind < TASK_KINDS; kind++)
        if (tasks_take(&app->tasks, kind, &task))
            worker_post(worker, &task);
}

static void tell_focus(const App *app, Worker *worker) {
    worker_focus(worker, app->model && app->view->focus ? app->view->focus(app) : (LayerSpan){0});
}

static void meet_demands(App *app, Worker *worker) {
    Request request;
    tell_focus(app, worker);
    if (app_take_request(app, &request))
        worker_submit(worker, &request);
    post_tasks(app, worker);
    if (app->demands.pause && app->paused)
        worker_pause(worker);
    if (app->demands.repaint)
        terminal_repaint();
    if (app->demands.suspend)
        terminal_suspend();
    app->demands = (Demands){0};
}

static bool run_loop(App *app, Worker *worker, Error *error) {
    do {
        for (Event event; worker_next_event(worker, &event);) {
            if (!app_receive(app, &event)) {
                *error = event.error;
                return false;
            }
        }
        for (Key key; !app->demands.quit && !app->demands.restart && terminal_read_key(&key);)
            app_press(app, key);
        if (app->demands.quit || app->demands.restart) {
            post_tasks(app, worker);
            break;
        }
        meet_demands(app, worker);
        if (app->view->update && app_view_is_live(app))
            app->view->update(app);
        tell_focus(app, worker); /* which that may have moved */
        app->help_scroll_limit = frame_draw(app);
    } while (terminal_wait(worker_descriptor(worker)));
    return true;
}

static void tell_of_draft(const Draft *draft, const char *database) {
    char reason[2 * sizeof draft->error.message];
    if (draft->failed)
        fprintf(stderr, "ptqlens: the plan was not saved: %s\n",
                text_printable(reason, sizeof reason, draft->error.message));
    if (!draft->run)
        return;
    Path file;
    Error error;
    fprintf(stderr,
            "The plan is kept; to save it: ptqlens history show %" PRId64 " -o %s --no-clobber",
            draft->run, path_unused(&file, "plan", ".json", &error) ? file.text : "FILE");
    if (database) {
        Path printable;
        fputs(" --db ", stderr);
        text_write_shell_word(stderr,
                              text_printable(printable.text, sizeof printable.text, database));
    }
    fputc('\n', stderr);
}

/* The study that is open, which reopening an entry of the history may replace. */
typedef struct {
    Worker *worker;
    StudyOptions options;
    StudyOptions previous; /* to go back to if a reopened model fails */
    Json *entries;         /* whose strings the options borrow */
    Draft draft;           /* the latest that a stopped worker kept */
} Sitting;

static Draft stop_worker(Sitting *sitting) {
    Draft draft = worker_stop(sitting->worker);
    sitting->worker = NULL;
    if (draft.run || draft.failed)
        sitting->draft = draft;
    return draft;
}

static bool take_reopened_options(Sitting *sitting, App *app, Error *error) {
    bool was_open = app->model != NULL;
    Draft draft = stop_worker(sitting);
    app_close_model(app);
    if (draft.failed)
        app_say(app, TONE_ERROR, "The plan was not kept: %s", draft.error.message);
    else if (draft.run)
        app_say(app, TONE_WARNING, "The unsaved plan is kept as run %" PRId64 ".", draft.run);
    if (was_open)
        sitting->previous = sitting->options;
    sitting->options.request = NULL;
    Json *entry = json_member(app->reopening, "entry");
    return json_push(sitting->entries, json_share(entry), error) &&
           reopen_options(&sitting->options, entry, error);
}

static void give_up_reopening(Sitting *sitting, App *app, const Error *error) {
    stop_worker(sitting);
    json_free(app->reopening);
    app->reopening = NULL;
    app_close_model(app);
    app_say(app, TONE_ERROR, "%s", error->message);
    sitting->options = sitting->previous;
}

static bool run_studies(Sitting *sitting, App *app, Error *error) {
    while ((sitting->worker = worker_start(&sitting->options, error))) {
        bool ok = run_loop(app, sitting->worker, error);
        if (ok && !app->demands.restart)
            return true;
        if (ok && take_reopened_options(sitting, app, error))
            continue;
        if (!app->reopening)
            return false;
        give_up_reopening(sitting, app, error);
    }
    return false;
}

bool tui_run(const StudyOptions *study, const TuiOptions *options, Error *error) {
    if (!terminal_open(options->ascii, error))
        return false;
    App app;
    Sitting sitting = {.options = *study, .previous = *study, .entries = json_new_array()};
    app_init(&app, &sitting.options, options);
    bool succeeded = run_studies(&sitting, &app, error);
    /* While a plan may be on its way to the history, the terminal's handlers go on catching
     * signals: a closed terminal sends more than one. */
    if (!app.plan.touched)
        terminal_close();
    stop_worker(&sitting);
    if (app.plan.touched)
        terminal_close();
    tell_of_draft(&sitting.draft, study->database);
    app_finish(&app);
    json_free(sitting.entries);
    terminal_pass_on_signal();
    return succeeded;
}
