/* The parts of the screen that need no terminal. */
#include "support.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "tui/dispatch.h"
#include "tui/scheme_steps.h"
#include "tui/widgets/chart.h"
#include "tui/widgets/figures.h"
#include "tui/widgets/table.h"

static int shared_area(Rect a, Rect b) {
    return int_max(0, int_min(a.x + a.width, b.x + b.width) - int_max(a.x, b.x)) *
           int_max(0, int_min(a.y + a.height, b.y + b.height) - int_max(a.y, b.y));
}

static void check_tiling(int width, int height, int results, int status_lines) {
    FrameLayout frame = frame_layout(width, height, status_lines);
    LayerLayout layer = layer_layout(frame.body, results, status_lines > 1 ? status_lines : 0);
    const Rect parts[] = {frame.header,   frame.status,   frame.footer,   layer.title,
                          layer.list,     layer.results,  layer.notes,    layer.tabs,
                          layer.panes[0], layer.panes[1], layer.panes[2], layer.panes[3]};
    int area = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        assert_true(parts[i].width >= 0 && parts[i].height >= 0);
        area += parts[i].width * parts[i].height;
        assert_int_equal(shared_area(parts[i], (Rect){0, 0, width, height}),
                         parts[i].width * parts[i].height);
        for (size_t j = 0; j < i; j++)
            assert_int_equal(shared_area(parts[i], parts[j]), 0);
    }
    assert_int_equal(area, width * height);
    assert_false(rect_is_empty(layer.results));
    if (width >= 80 && height >= 24 && status_lines == 1) {
        assert_true(layer.results.height > results);
        for (int i = 0; i < LAYER_PANES; i++)
            assert_true(layer.panes[i].width >= 40 && layer.panes[i].height >= 4);
    }
}

static void parts_tile_every_screen(void **state) {
    (void)state;
    for (int width = 1; width <= 200; width++)
        for (int height = 1; height <= 60; height++) {
            check_tiling(width, height, 1, 0);
            check_tiling(width, height, MAX_ROWS, 1);
            check_tiling(width, height, 3, 4);
        }
}

static void scrolling_keeps_the_cursor_in_view(void **state) {
    (void)state;
    for (int visible = 1; visible < 15; visible++)
        for (int cursor = 0; cursor < 10; cursor++) {
            int first = scroll_to_show(cursor, 10, visible);
            assert_in_range(cursor - first, 0, visible - 1);
            assert_true(first == 0 || first + visible <= 10);
        }
}

static void tables_drop_their_weakest_columns(void **state) {
    (void)state;
    const TableColumn columns[] = {
        {"name", 10, ALIGN_LEFT, 9}, {"a", 4, ALIGN_RIGHT, 1}, {"b", 4, ALIGN_RIGHT, 2}};
    Table table = {columns, .column_count = 3};
    const int expected[][4] = {{30, 18, 4, 4}, {21, 15, 0, 4}, {12, 6, 0, 4}, {8, 8, 0, 0}};
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        int widths[3];
        table_fit(&table, expected[i][0], widths);
        assert_memory_equal(widths, expected[i] + 1, sizeof widths);
    }
}

static void values_find_their_columns(void **state) {
    (void)state;
    assert_int_equal(chart_column(-1, -1, 1, 10), 0);
    assert_int_equal(chart_column(1, -1, 1, 10), 9);
    assert_int_equal(chart_column(1e30, -1, 1, 10), 10);
    assert_int_equal(chart_column(NAN, -1, 1, 10), -1);
}

static void figures_keep_their_shape(void **state) {
    (void)state;
    const struct {
        Figure figure;
        const char *text;
    } cases[] = {
        {figure_value(9.996), "10.0"},
        {figure_value(-0.01234), "-0.0123"},
        {figure_value(2940.4), "2940"},
        {figure_value(3e-7), "3.0e-07"},
        {figure_value(NAN), "-"},
        {figure_sqnr(0.001), "30.0 dB"},
        {figure_sqnr(0), "exact"},
        {figure_change(0.62, 1), "×0.62"},
        {figure_change(12, 1), "×12.0"},
        {figure_change(1, 0), "-"},
        {figure_duration(0.0071), "7.1 ms"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(cases[i].figure.text, cases[i].text);
}

static void a_narrow_figure_is_rounded_and_never_cut(void **state) {
    (void)state;
    const struct {
        Figure full;
        int width;
        const char *text;
    } cases[] = {
        {{"0.00126"}, 7, "0.00126"}, {{"0.00126"}, 6, "0.0013"},   {{"0.00126"}, 4, "1e-3"},
        {{"3.4e-07"}, 6, "3.4e-7"},  {{"≈0.0456*"}, 7, "≈0.046*"}, {{"21.4 dB"}, 5, "21.4"},
        {{"36.9 kB"}, 4, "37kB"},    {{"exact"}, 3, "exact"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(figure_within(cases[i].full, cases[i].width).text, cases[i].text);
}

static void text_is_cut_between_numbers(void **state) {
    (void)state;
    const char *text = "KL 3.4e-07 at 21.4 dB.";
    for (size_t at = 0; at <= strlen(text); at++) {
        size_t expected = at > 3 && at < 10 ? 3 : at > 14 && at < 21 ? 14 : at;
        assert_int_equal(figure_cut(text, at), expected);
    }
}

static void the_prompt_edits_whole_characters(void **state) {
    (void)state;
    Prompt prompt;
    prompt_set(&prompt, "a,é層");
    const Key keys[] = {K_LEFT, K_BACKSPACE, 0x1F600, K_DELETE, K_DELETE, K_UP, K_HOME, 'x'};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        prompt_edit(&prompt, keys[i]);
    assert_string_equal(prompt.text, "xa,😀");
    prompt_edit(&prompt, K_END);
    prompt_edit(&prompt, CONTROL('W'));
    assert_string_equal(prompt.text, "xa,");
    for (int i = 0; i < 300; i++)
        prompt_edit(&prompt, 0xE9);
    assert_int_equal(strlen(prompt.text), sizeof prompt.text - 1);
}

static void steps_stay_valid_and_can_be_taken_back(void **state) {
    (void)state;
    SchemeStep *const steps[] = {step_bits, step_group_size, step_damping,  step_granularity,
                                 step_clip, step_method,     step_symmetry, step_order};
    PtqScheme start = ptq_scheme_default();
    step_granularity(&start, -1);
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        PtqScheme scheme = start;
        steps[i](&scheme, 1);
        assert_false(ptq_scheme_equal(&scheme, &start));
        steps[i](&scheme, -1);
        assert_true(ptq_scheme_equal(&scheme, &start));
        for (int press = 0; press < 40; press++) {
            steps[i](&scheme, press < 15 ? 1 : -1);
            assert_null(ptq_scheme_problem(&scheme));
        }
    }
}

/* An application with no worker. */
static int open_on(void **state, Path source) {
    static TuiOptions options;
    static StudyOptions study_options;
    static Path model;
    static App app;
    model = source;
    study_options = study_options_default();
    study_options.model = model.text;
    options.scheme = ptq_scheme_default();
    Event event = {.kind = EVENT_OPENED};
    event.study = study_open(&study_options, NULL, &event.error);
    assert_ok(event.study != NULL, &event.error);
    app_init(&app, &study_options, &options);
    app_receive(&app, &event);
    *state = &app;
    return 0;
}

static int open_app(void **state) {
    return open_on(state, source_path("data/demo/model"));
}

static int open_on_layer_file(void **state) {
    struct {
        uint64_t header_size;
        char header[256];
        float values[3];
    } file = {256, "", {1, 2, 3}};
    const char header[] =
        "{\"a.weight\":{\"dtype\":\"F32\",\"shape\":[1,1],\"data_offsets\":[0,4]},"
        "\"a.input\":{\"dtype\":\"F32\",\"shape\":[1,1],\"data_offsets\":[4,8]},"
        "\"b.weight\":{\"dtype\":\"F32\",\"shape\":[1,1],\"data_offsets\":[8,12]}}";
    memset(file.header, ' ', sizeof file.header);
    memcpy(file.header, header, sizeof header - 1);
    size_t size = sizeof file.header_size + sizeof file.header + sizeof file.values;
    return open_on(state, scratch_file("layers.safetensors", &file, size));
}

static int close_app(void **state) {
    App *app = *state;
    Study *study = (Study *)app->study;
    app_finish(app);
    study_close(study);
    return 0;
}

static void type(App *app, const char *keys) {
    while (*keys)
        app_press(app, *keys++);
}

static void check_request(App *app, const char *expected) {
    Request request;
    assert_true(app_take_request(app, &request));
    char all[1024] = "", text[PTQ_SCHEME_TEXT];
    for (size_t i = 0, used = 0; i < request.scheme_count; i++)
        used += (size_t)snprintf(all + used, sizeof all - used, "%s%s", i ? " " : "",
                                 ptq_scheme_format(&request.schemes[i], text));
    assert_string_equal(all, expected);
    assert_false(app_take_request(app, &request));
}

static void check_keys_are_distinct(const App *app) {
    Key seen[512];
    size_t count = 0;
    const ActionGroup *group;
    for (size_t g = 0; (group = app_action_group(app, g)); g++)
        for (size_t i = 0; group_applies(group, app) && i < group->count * ACTION_KEYS; i++) {
            seen[count++] = group->actions[i / ACTION_KEYS].forward[i % ACTION_KEYS];
            seen[count++] = group->actions[i / ACTION_KEYS].back[i % ACTION_KEYS];
        }
    for (size_t i = 0; i < count; i++) {
        bool table_takes_it =
            app->layer.page >= PAGE_CURVES && seen[i] >= K_UP && seen[i] <= K_RIGHT;
        for (size_t j = 0; j < i; j++)
            assert_true(seen[i] == K_NONE || table_takes_it || seen[i] != seen[j]);
    }
}

static void no_key_is_bound_twice(void **state) {
    for (int page = 0; page < PAGE_COUNT; page++) {
        check_keys_are_distinct(*state);
        app_press(*state, K_TAB);
    }
    for (int tab = 1; views[tab]; tab++) {
        app_press(*state, '1' + tab);
        check_keys_are_distinct(*state);
    }
}

static void check_scheme(App *app, const char *keys, const char *expected) {
    char text[PTQ_SCHEME_TEXT];
    type(app, keys);
    assert_string_equal(ptq_scheme_format(&app->layer.rows[0].scheme, text), expected);
}

static void activation_words_go_with_their_bits(void **state) {
    check_scheme(*state, "t", "gptq,w4,row,asym");
    check_scheme(*state, "a(vzw", "gptq,w4,row,asym,a7,aclip=mse,azero=off,smooth=0.5");
    check_scheme(*state, "a", "gptq,w4,row,asym,smooth=0.5");
    check_scheme(*state, "Wa", "gptq,w4,row,asym,a8");
}

static void check_label(App *app, const char *keys, const char *expected) {
    char text[PTQ_SCHEME_TEXT];
    type(app, keys);
    assert_string_equal(effort_label(app, app->layer.index, &app->layer.rows[0].scheme, text),
                        expected);
}

static void rounding_words_have_keys(void **state) {
    check_scheme(*state, "Fx", "gptq,w4,row,asym,fisher,awq=0.25");
    check_scheme(*state, "FxSO", "gptq,w4,row,asym,awq=0.5,shrink=0.1,coupled");
    check_scheme(*state, "xSO", "gptq,w4,row,asym");
    check_label(*state, "E", "gptq,w4,row,asym+tuned");
    check_label(*state, "E", "gptq,w4,row,asym+best");
    check_scheme(*state, "E", "gptq,w4,row,asym");
}

static void a_word_that_is_switched_off_stays_off(void **state) {
    App *app = *state;
    check_label(app, "EF", "gptq,w4,row,asym+tuned-fisher");
    check_label(app, "-]E", "gptq,w3,row,asym+best-fisher");
    check_label(app, "e", "gptq,w3,row,asym+best-fisher");
    assert_string_equal(app->prompt.text, "gptq,w3,row,asym,fisher=off");
    app_press(app, K_ENTER);
    check_label(app, "\t\t\t", "gptq,w3,row,asym+best-fisher");
    app_press(app, K_DOWN);
    check_label(app, "EE", "gptq,w4,row,asym+tuned-fisher");
    check_label(app, "F", "gptq,w4,row,asym+tuned");
    check_label(app, "u", "gptq,w4,row,asym+tuned-fisher");
    check_label(app, "UCC", "gptq,w4,row,asym+tuned-clip");
}

static void changes_can_be_undone_and_redone(void **state) {
    App *app = *state;
    check_scheme(app, "-suuu", "gptq,w4,row,asym");
    check_scheme(app, "UUU", "gptq,w3,row,sym");
    check_scheme(app, "umU", "rtn,w3,row,asym");
    for (int i = 0; i < UNDO_DEPTH; i++)
        type(app, "ss");
    check_scheme(app, "+uu", "rtn,w3,row,sym");
}

static void keys_never_reach_a_refused_scheme(void **state) {
    App *app = *state;
    const char keys[] = "+++-gG<>cCmsodrRa()tTvVzbwWuUEFxXSO[[]\t,.";
    uint32_t seed = 1;
    for (int press = 0; press < 5000; press++) {
        seed = seed * 1664525 + 1013904223;
        app_press(app, keys[(seed >> 16) % (sizeof keys - 1)]);
        assert_null(scheme_problem(app->model, app->layer.index, &app->layer.rows[0].scheme));
    }
}

static size_t count_looks(App *app, InspectionKind kind) {
    Request request;
    assert_true(app_take_request(app, &request));
    size_t count = 0;
    for (size_t i = 0; i < request.inspection_count; i++)
        count += request.inspections[i].kind == kind;
    return count;
}

static void pages_ask_once_and_only_while_shown(void **state) {
    App *app = *state;
    assert_int_equal(count_looks(app, INSPECT_WEIGHT_MAP), 0);
    type(app, "\t");
    assert_int_equal(count_looks(app, INSPECT_WEIGHT_MAP), 1);
    Event event = {EVENT_INSPECTION, app->layer.visit,
                   .inspection = {.kind = INSPECT_WEIGHT_MAP, .scheme = ptq_scheme_default()}};
    event.data.map = memory_new(1, sizeof(HeatMap), &event.error);
    app_receive(app, &event);
    type(app, "-");
    assert_int_equal(count_looks(app, INSPECT_WEIGHT_MAP), 0);
    type(app, "w");
    assert_int_equal(count_looks(app, INSPECT_WEIGHT_MAP), 1);
    type(app, "\t\t");
    assert_int_equal(count_looks(app, INSPECT_PROBE), CURVE_POINTS + GRID_ROWS * GRID_COLUMNS);
}

static RemedyDemand demand_after(App *app, const char *keys) {
    Request request;
    type(app, keys);
    assert_true(app_take_request(app, &request));
    return request.remedies;
}

static void costly_remedies_wait_for_their_page(void **state) {
    App *app = *state;
    assert_int_equal(demand_after(app, "-"), REMEDIES_AT_HAND);
    Layer *layer = &app->model->layers[app->layer.index];
    layer->rows <<= 12;
    assert_int_equal(demand_after(app, "+"), REMEDIES_NONE);
    assert_int_equal(demand_after(app, "\t\t\t\t"), REMEDIES_ALL);
    layer->rows >>= 12;
}

static void zooming_stays_within_the_range(void **state) {
    (void)state;
    Zoom zoom = {.level = 2};
    const double expected[][2] = {{-2, 2}, {8, 12}, {-4, 0}};
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        double range[] = {-4, 12};
        zoom_apply(zoom, &range[0], &range[1]);
        assert_memory_equal(range, expected[i], sizeof range);
        for (int press = 0; press < 20; press++)
            zoom_pan(&zoom, i == 0 ? 1 : -1);
    }
}

static void requests_ask_only_for_what_is_missing(void **state) {
    App *app = *state;
    check_request(app, "gptq,w4,row,asym rtn,w4,row,asym");
    Event event = {EVENT_TRIAL, app->layer.visit,
                   .trial = {.scheme = ptq_scheme_default(), .complete = true}};
    app_receive(app, &event);
    type(app, "p-G");
    check_request(app, "gptq,w3,g64,asym rtn,w3,g64,asym");
    type(app, "]");
    app_receive(app, &event); /* late, and for the layer before */
    check_request(app, "gptq,w3,g64,asym rtn,w3,g64,asym gptq,w4,row,asym");
}

static void a_preview_only_fills_the_wait(void **state) {
    App *app = *state;
    const SchemeRow *row = &app->layer.rows[0];
    Event event = {EVENT_PREVIEW, app->layer.visit, .preview = {ptq_scheme_default(), .rows = 16}};
    app_receive(app, &event);
    type(app, "p");
    assert_true(row_shows_preview(row));
    Request request;
    assert_true(app_take_request(app, &request));
    assert_int_equal(request.scheme_count, 2);
    assert_true(!request.previews[0] && request.previews[1] && !request.current.complete);
    app_receive(app, &(Event){EVENT_TRIAL, app->layer.visit,
                              .trial = {.scheme = ptq_scheme_default(), .complete = true}});
    app_receive(app, &event);
    assert_false(row_shows_preview(row));
}

static void a_provisional_figure_only_ranks_until_the_final_one(void **state) {
    enum { LAYER = 5 };
    App *app = *state;
    const ModelRow *row = &app->map.layers[LAYER];
    type(app, "2");
    assert_non_null(app->tasks.slots[TASK_SWEEP].shown);
    assert_int_equal(model_view.focus(app).end, 0);
    PtqScheme scheme = model_view_scheme(app, LAYER);
    Event early = {EVENT_PROVISIONAL, .layer = LAYER, .provisional = {scheme, 0.5, 512}};
    app_receive(app, &early);
    model_view.update(app);
    assert_near(app->map.rows[0].figures[FIGURE_PREDICTED], 0.5, 0);
    assert_int_equal(app->map.provisional_tokens, 512);
    assert_int_equal(model_view.focus(app).first, LAYER);
    assert_true(isnan(scores_kl(app, LAYER, &scheme))); /* which is what plans read */
    type(app, "-");
    assert_true(isnan(row->figures[FIGURE_PREDICTED]));
    type(app, "+");

    Event final = {EVENT_SCORE, .layer = LAYER, .result = result_empty()};
    final.result.predicted_kl = 0.25;
    ptq_scheme_format(&scheme, final.result.scheme);
    app_receive(app, &final);
    app_receive(app, &early);
    model_view.update(app);
    assert_near(row->figures[FIGURE_PREDICTED], 0.25, 0);
    assert_int_equal(app->map.provisional_count, 0);
    type(app, "3");
    assert_null(app->tasks.slots[TASK_SWEEP].shown);
}

static void a_layer_with_no_input_gets_rtn(void **state) {
    App *app = *state;
    type(app, "]ccm");
    assert_true(app->message[0]);
    check_request(app, "rtn,w4,row,asym,clip=0.9");
    type(app, "[");
    check_request(app, "gptq,w4,row,asym,clip=0.9 rtn,w4,row,asym,clip=0.9");
}

static void search_moves_as_it_is_typed(void **state) {
    App *app = *state;
    const Layer *layers = app->model->layers;
    type(app, "/DOWN 3");
    assert_contains(layers[app->layer.index].name, "3.mlp.down_proj");
    app_press(app, K_ESCAPE);
    assert_contains(layers[app->layer.index].name, "0.self_attn.q_proj");
    type(app, "/down_q\r");
    assert_contains(layers[app->layer.index].name, "0.self_attn.q_proj");
    type(app, "/up_\rnNN");
    assert_contains(layers[app->layer.index].name, "5.mlp.up_proj");
    app_press(app, K_LEFT);
    assert_contains(layers[app->layer.index].name, "4.mlp.up_proj");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parts_tile_every_screen),
        cmocka_unit_test(scrolling_keeps_the_cursor_in_view),
        cmocka_unit_test(tables_drop_their_weakest_columns),
        cmocka_unit_test(values_find_their_columns),
        cmocka_unit_test(figures_keep_their_shape),
        cmocka_unit_test(a_narrow_figure_is_rounded_and_never_cut),
        cmocka_unit_test(text_is_cut_between_numbers),
        cmocka_unit_test(the_prompt_edits_whole_characters),
        cmocka_unit_test(steps_stay_valid_and_can_be_taken_back),
        cmocka_unit_test_setup_teardown(no_key_is_bound_twice, open_app, close_app),
        cmocka_unit_test(zooming_stays_within_the_range),
        cmocka_unit_test_setup_teardown(activation_words_go_with_their_bits, open_app, close_app),
        cmocka_unit_test_setup_teardown(rounding_words_have_keys, open_app, close_app),
        cmocka_unit_test_setup_teardown(a_word_that_is_switched_off_stays_off, open_app, close_app),
        cmocka_unit_test_setup_teardown(changes_can_be_undone_and_redone, open_app, close_app),
        cmocka_unit_test_setup_teardown(keys_never_reach_a_refused_scheme, open_app, close_app),
        cmocka_unit_test_setup_teardown(pages_ask_once_and_only_while_shown, open_app, close_app),
        cmocka_unit_test_setup_teardown(costly_remedies_wait_for_their_page, open_app, close_app),
        cmocka_unit_test_setup_teardown(requests_ask_only_for_what_is_missing, open_app, close_app),
        cmocka_unit_test_setup_teardown(a_preview_only_fills_the_wait, open_app, close_app),
        cmocka_unit_test_setup_teardown(a_provisional_figure_only_ranks_until_the_final_one,
                                        open_app, close_app),
        cmocka_unit_test_setup_teardown(a_layer_with_no_input_gets_rtn, open_on_layer_file,
                                        close_app),
        cmocka_unit_test_setup_teardown(search_moves_as_it_is_typed, open_app, close_app),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
