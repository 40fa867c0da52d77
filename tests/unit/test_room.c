#include "support.h"

#include "base/file.h"
#include "base/resources.h"
#include "estimate/estimate.h"
#include "estimate/pace.h"

static void put(const char *leaf, const char *text) {
    Error error;
    Path path = scratch_path(leaf);
    assert_ok(path_make_parent(path.text, &error), &error);
    assert_ok(file_write(path.text, text, strlen(text), &error), &error);
}

static void the_tightest_bound_on_memory_holds(void **state) {
    (void)state;
    Path root = scratch_path("root");
    put("root/proc/meminfo", "MemFree: 1 kB\nMemAvailable:  900 kB\nSwapFree:  100 kB\n");
    assert_near(resources_free_memory(root.text).bytes, 1024000, 0);

    put("root/proc/self/cgroup", "4:memory:/old\n0::/job/step\n");
    put("root/sys/fs/cgroup/job/step/memory.max", "max\n");
    put("root/sys/fs/cgroup/job/memory.max", "500000\n");
    assert_near(resources_free_memory(root.text).bytes, 500000 + 102400, 0);
    put("root/sys/fs/cgroup/job/step/memory.swap.max", "0\n");
    assert_near(resources_free_memory(root.text).bytes, 500000, 0);
    assert_contains(resources_free_memory(root.text).bound, "cgroup");

    put("root/sys/fs/cgroup/memory/old/memory.limit_in_bytes", "1000\n");
    assert_near(resources_free_memory(root.text).bytes, 1000 + 102400, 0);
}

static void count_notice(void *context, const char *line) {
    assert_contains(line, "may need");
    ++*(int *)context;
}

static void only_a_lower_bound_refuses(void **state) {
    (void)state;
    Error error;
    Path model = source_path("data/demo/model"), cache = scratch_path("cache"),
         out = scratch_path("not/yet/made");
    StudyOptions options = study_options_default();
    options.model = model.text;
    options.cache = cache.text;
    options.cache_limit = INFINITY;
    Study *study = study_open(&options, NULL, &error);
    assert_ok(study != NULL, &error);

    const Need sure = {1e18, 1e18}, unsure = {1e18, 1};
    assert_false(study_check_room(study, &(JobEstimate){.memory = sure}, NULL, NULL, &error));
    assert_contains(error.message, "of memory");
    assert_false(study_check_room(study, &(JobEstimate){.cache = sure}, NULL, NULL, &error));
    assert_contains(error.message, "--cache");
    assert_false(study_check_room(study, &(JobEstimate){.output = sure}, out.text, NULL, &error));
    assert_contains(error.message, out.text);

    int notices = 0;
    Progress progress = {.notice = count_notice, .context = &notices};
    JobEstimate forecast = {.memory = unsure, .cache = unsure};
    assert_ok(study_check_room(study, &forecast, NULL, &progress, &error), &error);
    assert_int_equal(notices, 2);
    study_close(study);
}

/* Set-up takes 500 s, and each of 32 blocks then takes 15 s: 965 s in all. */
static size_t corrections(double estimated, char line[256]) {
    Pace pace = {.estimated = estimated};
    size_t count = 0;
    for (int block = 0; block <= 32; block++) {
        double now = block ? 485 + 15 * block : 0;
        count += pace_correct(&pace, "sweeping", block, 32, now, line, 256) != NULL;
    }
    return count;
}

static void an_estimate_far_too_low_is_corrected_once(void **state) {
    (void)state;
    char line[256];
    assert_int_equal(corrections(490, line), 0);
    assert_int_equal(corrections(480, line), 1);
    assert_string_equal(line, "estimate: at this pace, sweeping takes about 8 min more");
}

/* Blocks 3 and 4 are the first that the cache lacks. */
static void the_first_block_corrects_the_whole_estimate(void **state) {
    (void)state;
    Pace pace = {.estimated = 600, .block_estimated = 4};
    assert_near(pace_of_first_block(&pace, "hashing", 1, 5), 0, 0);
    assert_near(pace_of_first_block(&pace, "calibrating", 3, 10), 0, 0);
    assert_near(pace_of_first_block(&pace, "calibrating", 3.5, 15), 0, 0);
    assert_near(pace_of_first_block(&pace, "calibrating", 4, 20), 2.5, 1e-12);
    assert_near(pace.estimated, 1500, 1e-9);
    assert_near(pace_of_first_block(&pace, "calibrating", 5, 90), 0, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_estimate_far_too_low_is_corrected_once),
        cmocka_unit_test(the_first_block_corrects_the_whole_estimate),
        cmocka_unit_test(the_tightest_bound_on_memory_holds),
        cmocka_unit_test(only_a_lower_bound_refuses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
