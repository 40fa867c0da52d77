#include "demo_study.h"

#include "support.h"

Study *small_study_open(const char *folder, Path calibration, size_t tokens, size_t seq_len) {
    static StudyOptions options;
    static Path model, cache, text;
    text = calibration;
    model = source_path(folder);
    cache = scratch_path("cache");
    options = study_options_default();
    options.model = model.text;
    options.cache = cache.text;
    options.calibration = (WordList){{text.text}, 1};
    options.tokens = tokens;
    options.seq_len = seq_len;
    Error error;
    Study *study = study_open(&options, NULL, &error);
    assert_ok(study != NULL, &error);
    return study;
}

Study *demo_study_open(size_t tokens, size_t seq_len) {
    return small_study_open("data/demo/model", source_path("data/text/calibration.txt"), tokens,
                            seq_len);
}

int demo_study_teardown(void **state) {
    study_close(*state);
    return 0;
}
