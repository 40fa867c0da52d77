/* The main loop: keys and events change the state, then the state is drawn. */
#include "tui/tui.h"

#include <inttypes.h>
#include <stdio.h>

#include "tui/frame.h"
#include "tui/terminal.h"

static void post_errands(App *app, Worker *worker) {
    Errand errand;
    for (ErrandKind kind = 0; kind < ERRAND_KINDS; kind++)
        if (errands_take(&app->errands, kind, &errand))
            worker_post(worker, &errand);
}

static void meet_demands(App *app, Worker *worker) {
    Request request;
    if (app_take_request(app, &request))
        worker_submit(worker, &request);
    post_errands(app, worker);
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
        for (Key key; !app->demands.quit && terminal_read_key(&key);)
            app_press(app, key);
        if (app->demands.quit) {
            post_errands(app, worker);
            break;
        }
        meet_demands(app, worker);
        if (app->view->update)
            app->view->update(app);
        app->help_scroll_limit = frame_draw(app);
    } while (terminal_wait(worker_descriptor(worker)));
    return true;
}

static void print_quoted(const char *word) {
    char printable[sizeof(Path)];
    fputc('\'', stderr);
    for (const char *at = text_printable(printable, sizeof printable, word); *at; at++)
        if (*at == '\'')
            fputs("'\\''", stderr);
        else
            fputc(*at, stderr);
    fputc('\'', stderr);
}

static void tell_of_draft(const Draft *draft, const char *database) {
    char reason[2 * sizeof draft->error.message];
    if (draft->failed)
        fprintf(stderr, "ptqlens: the plan was not saved: %s\n",
                text_printable(reason, sizeof reason, draft->error.message));
    if (!draft->run)
        return;
    fprintf(stderr, "The plan is kept; to save it: ptqlens history show %" PRId64 " -o plan.json",
            draft->run);
    if (database) {
        fputs(" --db ", stderr);
        print_quoted(database);
    }
    fputc('\n', stderr);
}

bool tui_run(const StudyOptions *study, const TuiOptions *options, Error *error) {
    if (!terminal_open(options->ascii, error))
        return false;
    App app;
    app_init(&app, study, options);
    Worker *worker = worker_start(study, error);
    bool succeeded = worker && run_loop(&app, worker, error);
    /* While a plan may be on its way to the history, the terminal's handlers go on catching
     * signals: a closed terminal sends more than one. */
    if (!app.plan.touched)
        terminal_close();
    Draft draft = worker_stop(worker);
    if (app.plan.touched)
        terminal_close();
    tell_of_draft(&draft, study->database);
    app_finish(&app);
    terminal_pass_on_signal();
    return succeeded;
}
