/* Provisional figures against the final ones, their algebra against plain float64, and the order in
 * which a sweep takes the layers. */
#include "support.h"

#include <poll.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"
#include "inspect/error_feedback.h"
#include "inspect/provisional.h"
#include "study/sweep.h"
#include "worker/focus.h"
#include "worker/mailbox.h"
#include "worker/rounds.h"

enum { COLUMNS = 12, RANK = 3, ROWS = 19 };

static float draw(void) {
    static unsigned short seed[3] = {1, 2, 3};
    return (float)(2 * erand48(seed) - 1);
}

static double entry(const LowRankHessian *h, size_t i, size_t j) {
    double sum = i == j ? h->floors[i] : 0;
    for (size_t a = 0; a < h->rank; a++)
        sum += (double)h->directions[i * h->rank + a] * h->directions[j * h->rank + a];
    return sum;
}

/* Under the OBS step, each column's miss moves the later ones so that (H·Δ)_j is 0 for them all. */
static void feedback_takes_the_optimal_step(void **state) {
    (void)state;
    float directions[COLUMNS * RANK], floors[COLUMNS], errors[ROWS][COLUMNS] = {{0}};
    size_t order[COLUMNS];
    for (size_t i = 0; i < COUNT_OF(directions); i++)
        directions[i] = 3 * draw();
    for (size_t c = 0; c < COLUMNS; c++) {
        floors[c] = 0.6f + 0.5f * draw();
        order[c] = 5 * c % COLUMNS;
    }
    for (size_t r = 0; r < ROWS; r++)
        errors[r][order[r % COLUMNS]] = 1;
    LowRankHessian h = {COLUMNS, RANK, directions, floors, order};
    Error error;
    assert_ok(error_feedback_apply(&h, (float *)errors, ROWS, &error), &error);
    for (size_t r = 0; r < ROWS; r++)
        for (size_t place = 0; place < COLUMNS; place++) {
            double slope = 0;
            for (size_t c = 0; c < COLUMNS; c++)
                slope += entry(&h, order[place], c) * errors[r][c];
            if (place > r % COLUMNS)
                assert_near(slope, 0, 1e-3);
            else
                assert_near(errors[r][order[place]], place == r % COLUMNS, 0);
        }
}

static void a_hessian_of_low_rank_is_found_whole(void **state) {
    (void)state;
    enum { TOKENS = 90 };
    float basis[RANK][COLUMNS], x[TOKENS][COLUMNS] = {{0}};
    double h[COLUMNS][COLUMNS] = {{0}}, diagonal[COLUMNS], later[COLUMNS], unit = 0;
    TokenShare shares[TOKENS];
    for (size_t i = 0; i < (size_t)RANK * COLUMNS; i++)
        basis[i / COLUMNS][i % COLUMNS] = draw();
    for (size_t t = 0; t < TOKENS; t++) {
        shares[t] = (TokenShare){(1.5f + draw()) / TOKENS, t == 0};
        for (size_t a = 0; a < RANK; a++) {
            float amount = draw();
            for (size_t c = 0; c < COLUMNS; c++)
                x[t][c] += t == 0 ? 20 * draw() : amount * basis[a][c];
        }
        for (size_t i = 0; i < (size_t)COLUMNS * COLUMNS; i++)
            h[i / COLUMNS][i % COLUMNS] += shares[t].share * x[t][i / COLUMNS] * x[t][i % COLUMNS];
    }
    for (size_t c = 0; c < COLUMNS; c++) {
        diagonal[c] = h[c][c];
        later[c] = h[c][c] - shares[0].share * x[0][c] * x[0][c];
        unit += h[c][c] / COLUMNS;
    }
    PtqScheme scheme = ptq_scheme_default();
    scheme.shrink = 0.25;
    LowRankHessian found;
    Error error;
    InputTokens input = {(float *)x, shares, TOKENS, COLUMNS, diagonal, later};
    assert_ok(low_rank_fit(&found, &input, &scheme, NULL, &error), &error);
    for (size_t i = 0; i < COLUMNS; i++) {
        for (size_t j = 0; j < COLUMNS; j++)
            assert_near(entry(&found, i, j),
                        i == j ? h[i][j] / unit + scheme.damp : 0.75 * h[i][j] / unit, 1e-4);
        assert_true(i == 0 || diagonal[found.order[i - 1]] >= diagonal[found.order[i]]);
    }
    low_rank_free(&found);
}

static StudyOptions options_for(const char *source, Path text, size_t tokens, size_t seq_len) {
    static Path model, cache, database, kept_text;
    model = source_path(source);
    cache = scratch_path("cache");
    database = scratch_path("history.db");
    kept_text = text;
    StudyOptions options = study_options_default();
    options.model = model.text;
    options.cache = cache.text;
    options.database = database.text;
    options.calibration = options.held_out = (WordList){{kept_text.text}, 1};
    options.tokens = tokens;
    options.seq_len = seq_len;
    options.kind = "tui";
    return options;
}

static StudyOptions family_options(const char *family) {
    char row[8192] = "{\"input_ids\": [0", source[64];
    unsigned short seed[3] = {4, 5, 6};
    size_t used = strlen(row);
    for (size_t t = 1; t < 1536; t++)
        used += (size_t)snprintf(row + used, sizeof row - used, ",%ld", nrand48(seed) % 53);
    used += (size_t)snprintf(row + used, sizeof row - used, "]}\n");
    text_format(source, sizeof source, "tests/data/family/%s", family);
    return options_for(source, scratch_file("ids.jsonl", row, used), 1024, 16);
}

static Candidates *all_layers(const Model *model, const char *text) {
    PtqScheme scheme;
    Error error;
    Candidates *candidates = candidates_new(model, &error);
    assert_ok(candidates && scheme_parse(&scheme, text, &error), &error);
    for (size_t i = 0; i < model->layer_count; i++)
        candidates->layers[i].choices = (SchemeList){{scheme_fit(model, i, &scheme)}, 1};
    return candidates;
}

static void keep_figure(void *context, size_t layer, double kl, size_t tokens) {
    double *figures = context;
    assert_true(tokens > 0 && figures[layer] == 0);
    figures[layer] = kl;
}

/* The root mean square of log₂(provisional / final), with each stack of experts as one layer. */
static double miss(Study *study, const char *text) {
    const Model *model = study_model(study);
    Error error;
    AUTO_FREE Candidates *candidates = all_layers(model, text);
    AUTO_FREE PtqScheme *schemes = memory_new(model->layer_count, sizeof *schemes, &error);
    AUTO_FREE double *figures = memory_new(model->layer_count, sizeof *figures, &error);
    for (size_t i = 0; i < model->layer_count; i++)
        schemes[i] = candidates->layers[i].choices.schemes[0];
    assert_ok(study_provisional_round(study, schemes, 0,
                                      &(ProvisionalObserver){keep_figure, figures}, NULL, &error),
              &error);
    assert_ok(study_sweep(study, candidates, NULL, NULL, &error), &error);
    double squares = 0, count = 0;
    for (size_t first = 0; first < model->layer_count; first = layer_stack_end(model, first)) {
        double early = 0, final = 0;
        for (size_t i = first; i < layer_stack_end(model, first); i++) {
            early += figures[i];
            final += candidates->layers[i].kl[0];
        }
        squares += early == final ? 0 : pow(log2(early / final), 2);
        count++;
    }
    return sqrt(squares / count);
}

static Study *open_study(StudyOptions options) {
    Error error;
    Study *study = study_open(&options, NULL, &error);
    assert_ok(study != NULL, &error);
    return study;
}

static void every_kind_of_scheme_is_near_its_final_figures(void **state) {
    (void)state;
    const char *const schemes[] = {
        "gptq,w4,row,asym",     "rtn,w3,tensor", "gptq,w4,g64,clip=act,awq=0.25,shrink=0.1",
        "rtn,w8,a6,smooth=0.5", "q4_k",          "rtn,nvfp4",
        "gptq,w16,prune=2:4"};
    Study *study = open_study(
        options_for("data/demo/model", source_path("data/text/calibration.txt"), 1024, 128));
    for (size_t i = 0; i < COUNT_OF(schemes); i++)
        assert_near(miss(study, schemes[i]), 0, 0.75);
    study_close(study);
}

static void every_kind_of_layer_is_near_its_final_figure(void **state) {
    (void)state;
    const char *const families[] = {"gpt2",       "opt-projected", "gemma4-experts",
                                    "granitemoe", "qwen3_5",       "fp8"};
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        Study *study = open_study(family_options(families[i]));
        assert_near(miss(study, "gptq,w4,row,asym"), 0, 0.75);
        study_close(study);
    }
}

static void rounds_are_taken_only_where_they_come_much_sooner(void **state) {
    (void)state;
    assert_int_equal(rounds_worth_taking(2, 0.01), 0);
    assert_int_equal(rounds_worth_taking(50, 20), 0);
    assert_int_equal(rounds_worth_taking(70, 20), 1);
    assert_int_equal(rounds_worth_taking(450, 20), 2);
    assert_int_equal(rounds_worth_taking(9000, 20), 4);
}

static Event next_event(Worker *worker) {
    Event event;
    while (!worker_next_event(worker, &event))
        poll(&(struct pollfd){worker_descriptor(worker), POLLIN, 0}, 1, -1);
    event_release(&event);
    assert_ok(!event.failed && event.kind != EVENT_OPEN_FAILED, &event.error);
    return event;
}

static void the_layer_in_view_is_swept_first(void **state) {
    (void)state;
    enum { IN_VIEW = 3 };
    StudyOptions options = family_options("llama");
    Error error;
    Worker *worker = worker_start(&options, &error);
    assert_ok(worker != NULL, &error);
    Event event;
    while ((event = next_event(worker)).kind != EVENT_OPENED) {
    }
    const Model *model = study_model(event.study);
    worker_focus(worker, (LayerSpan){IN_VIEW, IN_VIEW + 1});
    worker_post(worker, &(Task){TASK_SWEEP, .candidates = all_layers(model, "rtn,w5")});
    worker_submit(worker, &(Request){.visit = 1});
    AUTO_FREE bool *scored = memory_new(model->layer_count, sizeof *scored, &error);
    while ((event = next_event(worker)).kind != EVENT_SWEPT)
        if (event.kind == EVENT_SCORE) {
            scored[event.layer] = true;
            assert_true(scored[IN_VIEW]);
        }
    for (size_t i = 0; i < model->layer_count; i++)
        assert_true(scored[i]);
    worker_stop(worker);
}

typedef struct {
    Worker worker;
    size_t layers[3], count;
} Watcher;

/* The user turns to layer 1 as the first result comes. */
static void watch(void *context, size_t layer, size_t choice, const Result *result) {
    (void)choice, (void)result;
    Watcher *watcher = context;
    if (watcher->count < COUNT_OF(watcher->layers))
        watcher->layers[watcher->count] = layer;
    watcher->count++;
    worker_focus(&watcher->worker, (LayerSpan){1, 2});
}

static void a_sweep_turns_to_a_new_focus_after_its_next_result(void **state) {
    (void)state;
    static Watcher watcher = {.worker.lock = PTHREAD_MUTEX_INITIALIZER};
    Study *study = open_study(family_options("llama"));
    size_t layers = study_model(study)->layer_count;
    AUTO_FREE Candidates *candidates = all_layers(study_model(study), "rtn,w6");
    Error error;
    assert_ok(sweep_focus_first(&watcher.worker, study, candidates,
                                &(SweepObserver){watch, &watcher}, &(Progress){0}, &error),
              &error);
    assert_int_equal(watcher.layers[0], layers - 1);
    assert_int_equal(watcher.layers[1], 1);
    assert_int_equal(watcher.count, layers + 2); /* those two come again, from the history */
    study_close(study);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(feedback_takes_the_optimal_step),
        cmocka_unit_test(a_hessian_of_low_rank_is_found_whole),
        cmocka_unit_test(every_kind_of_scheme_is_near_its_final_figures),
        cmocka_unit_test(every_kind_of_layer_is_near_its_final_figure),
        cmocka_unit_test(rounds_are_taken_only_where_they_come_much_sooner),
        cmocka_unit_test(the_layer_in_view_is_swept_first),
        cmocka_unit_test(a_sweep_turns_to_a_new_focus_after_its_next_result),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
