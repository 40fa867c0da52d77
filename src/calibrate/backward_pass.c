#include "calibrate/backward_pass.h"

#include "base/memory.h"
#include "base/text.h"
#include "calibrate/labels.h"

typedef struct {
    const BackwardPass *pass;
    const Progress *progress;
    size_t stage; /* whose input `gradient` is of; at stage_count, the head's */
    Blob *gradient, next;
} Descent;

EntryName seeded_entry(const char *kind, size_t seed, size_t number) {
    EntryName name;
    text_format(name.text, sizeof name.text, "%s-%zu-%zu", kind, seed, number);
    return name;
}

static bool begin_next(Descent *d, Error *error) {
    return cache_set_create(&d->pass->stream->cache_set, stream_hidden_size(d->pass->stream),
                            &d->next, error);
}

static bool step_to(Descent *d, size_t stage, Error *error) {
    const BackwardPass *pass = d->pass;
    if (!cache_set_keep(&pass->stream->cache_set, seeded_entry(pass->name, pass->seed, stage).text,
                        &d->next, error))
        return false;
    cache_set_remove(&pass->stream->cache_set,
                     seeded_entry(pass->name, pass->seed, stage + 1).text);
    if (pass->stream->is_used_once)
        stream_forget(pass->stream, stage);
    blob_close(d->gradient);
    *d->gradient = d->next;
    d->next = (Blob){0};
    d->stage = stage;
    return true;
}

static bool start_at_head(Descent *d, Error *error) {
    const BackwardPass *pass = d->pass;
    const Model *model = pass->stream->model;
    Cursor cursor = {.stream = pass->stream};
    AUTO_FREE double *squares = memory_new(model->architecture.vocabulary, sizeof *squares, error);
    bool ok = squares && cursor_seek(&cursor, model->stage_count, d->progress, error) &&
              begin_next(d, error);
    ok = ok && labels_backward(model, pass->stream->precision, cursor.hidden.data,
                               windows_tokens(pass->stream->windows), pass->seed, d->next.data,
                               squares, d->progress, error);
    cursor_close(&cursor);
    if (ok && pass->head)
        ok = pass->head(pass->observer.context, squares, error);
    return ok && step_to(d, model->stage_count, error);
}

static bool backward_batch(void *context, Stage *stage, size_t first_token,
                           const Progress *progress, Error *error) {
    const Descent *d = context;
    const Program *program = &d->pass->stream->model->stages[stage_index(stage)];
    const float *d_output =
        (const float *)d->gradient->data + first_token * program_width(program, program->count);
    if (!stage_backward(stage, d_output, progress, error))
        return false;
    stage_copy_gradient(stage, 0, (float *)d->next.data + first_token * program->input_width);
    return d->pass->observer.batch(d->pass->observer.context, stage, first_token, progress, error);
}

/* A stream's progress counts stages forwards. */
static bool report_reversed(void *context, const char *stage, double done, double total) {
    const Descent *d = context;
    Error ignored;
    return progress_step(d->progress, stage ? d->pass->activity : NULL,
                         total + 1 + done - 2 * (double)d->stage, total, &ignored);
}

static bool descend(Descent *d, Error *error) {
    const BackwardPass *pass = d->pass;
    size_t index = d->stage - 1;
    Progress reversed = {.report = report_reversed, .context = d};
    bool ok = pass->begin(pass->observer.context, index, error) && begin_next(d, error);
    ok = ok && stream_observe(pass->stream, index, stage_backward_needs(pass->stream->model, index),
                              NULL, &(Observer){backward_batch, d}, &reversed, error);
    return pass->end(pass->observer.context, index, ok, error) && step_to(d, index, error);
}

bool backward_pass_run(const BackwardPass *pass, size_t resume, size_t goal, Blob *gradient,
                       const Progress *progress, Error *error) {
    const Stream *stream = pass->stream;
    Descent d = {pass, progress, resume, .gradient = gradient};
    *gradient = (Blob){0};
    while (d.stage <= stream->model->stage_count &&
           !cache_set_get(&stream->cache_set, seeded_entry(pass->name, pass->seed, d.stage).text,
                          stream_hidden_size(stream), gradient))
        d.stage++;
    bool ok = gradient->data || start_at_head(&d, error);
    while (ok && d.stage > goal)
        ok = descend(&d, error);
    blob_close(&d.next);
    return ok;
}
