/* The main loop: keys and events change the state, then the state is drawn. */
#include "tui/tui.h"

#include "tui/frame.h"
#include "tui/terminal.h"

static void meet_demands(App *app, Worker *worker) {
    Request request;
    if (app_take_request(app, &request))
        worker_submit(worker, &request);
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
            if (event.kind == EVENT_OPEN_FAILED) {
                *error = event.error;
                return false;
            }
            app_receive(app, &event);
        }
        for (Key key; !app->demands.quit && terminal_read_key(&key);)
            app_press(app, key);
        if (app->demands.quit)
            break;
        meet_demands(app, worker);
        app->help_scroll_limit = frame_draw(app);
    } while (terminal_wait(worker_descriptor(worker)));
    return true;
}

bool tui_run(const StudyOptions *study, const TuiOptions *options, Error *error) {
    if (!terminal_open(options->ascii, error))
        return false;
    App app;
    app_init(&app, study->model, options);
    Worker *worker = worker_start(study, error);
    bool succeeded = worker && run_loop(&app, worker, error);
    terminal_close();
    worker_stop(worker);
    app_finish(&app);
    terminal_pass_on_signal();
    return succeeded;
}
