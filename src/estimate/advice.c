/* An estimate held against the machine, and put into words. */
#include "estimate/estimate.h"

#include <stdlib.h>
#include <string.h>

#include "base/resources.h"
#include "estimate/economy.h"
#include "estimate/pace.h"
#include "study/study_private.h"

typedef struct {
    char text[32];
} Amount;

static Amount amount(double bytes) {
    Amount made;
    text_bytes(made.text, sizeof made.text, bytes);
    return made;
}

static bool check_memory(const Study *study, Need need, const Progress *progress, Error *error) {
    FreeMemory room = resources_free_memory("");
    if (need.least > room.bytes)
        return error_set(
            error,
            "%s: this job needs at least %s of memory (about %s), more than the %s %s; "
            "the layers' widths set that, so give it more memory or swap",
            study->model->name, amount(need.least).text, amount(need.expected).text,
            amount(room.bytes).text, room.bound);
    if (need.expected > room.bytes)
        progress_notice(progress, "this job may need %s of memory, more than the %s %s",
                        amount(need.expected).text, amount(room.bytes).text, room.bound);
    return true;
}

static bool check_disk(const char *path, Need need, double room, const char *remedy,
                       const Progress *progress, Error *error) {
    if (need.least > room)
        return error_set(error,
                         "%s: this job needs at least %s of disk (about %s), and there is room for "
                         "%s; %s",
                         path, amount(need.least).text, amount(need.expected).text,
                         amount(room).text, remedy);
    if (need.expected > room)
        progress_notice(progress, "%s: this job may need %s of disk, and there is room for %s",
                        path, amount(need.expected).text, amount(room).text);
    return true;
}

static bool check_disks(const Study *study, const JobEstimate *estimate, const char *destination,
                        const Progress *progress, Error *error) {
    const char *folder = study->cache_folder.text;
    FreeDisk cache = resources_free_disk(folder),
             output = destination ? resources_free_disk(destination) : cache;
    Need both = estimate->cache;
    bool is_shared = destination && output.device == cache.device;
    if (is_shared)
        both =
            (Need){both.expected + estimate->output.expected, both.least + estimate->output.least};
    CacheRoom room = {0};
    if (both.expected > cache.bytes && !cache_room(folder, &room, error))
        return false;
    cache.bytes += (double)room.evictable;
    if (destination &&
        !check_disk(destination, estimate->output, is_shared ? cache.bytes : output.bytes,
                    "free some, or name another disk with -o", progress, error))
        return false;
    const char *remedy =
        "free some, name another disk with --cache, or use fewer --tokens or --eval-tokens";
    return both.expected == 0 || check_disk(folder, both, cache.bytes, remedy, progress, error);
}

static bool check_file_size(const Study *study, Need need, const Progress *progress, Error *error) {
    double room = resources_largest_file();
    if (need.least > room)
        return error_set(error,
                         "%s: this job needs a file of %s in the cache, too large for the %s that "
                         "ulimit -f allows; raise that, or use fewer --tokens or --eval-tokens",
                         study->cache_folder.text, amount(need.least).text, amount(room).text);
    if (need.expected > room)
        progress_notice(progress, "this job may need a file of %s, and ulimit -f allows %s",
                        amount(need.expected).text, amount(room).text);
    return true;
}

bool study_check_room(const Study *study, const JobEstimate *estimate, const char *destination,
                      const Progress *progress, Error *error) {
    double limit = (double)study_cache_limit(&study->options);
    if (estimate->cache.expected > limit)
        progress_notice(progress,
                        "this job adds %s to the cache, more than its limit of %s, so all that is "
                        "not in use is evicted",
                        amount(estimate->cache.expected).text, amount(limit).text);
    if (!check_memory(study, estimate->memory, progress, error))
        return false;
    if (!check_file_size(study, estimate->largest_file, progress, error))
        return false;
    return check_disks(study, estimate, destination, progress, error);
}

static bool overflows_cache(const Study *study, const JobEstimate *estimate, bool *overflows,
                            Error *error) {
    CacheRoom room;
    if (!cache_room(study->cache_folder.text, &room, error))
        return false;
    double added = estimate->cache.expected;
    *overflows = added + (double)(room.used - room.evictable) > (double)room.limit ||
                 added + estimate->output.expected > (double)(room.free + room.evictable);
    return true;
}

bool study_plan_job(Study *study, const Workload *workload, JobEstimate *estimate,
                    const Progress *progress, Error *error) {
    if (workload->profiled || !model_can_run(study->model))
        return study_estimate(study, workload, estimate, progress, error);
    if (!study_need_calibration(study, progress, error))
        return false;
    Economy economy = workload_economy(study, workload);
    study_set_economy(study, economy);
    if (!study_estimate(study, workload, estimate, progress, error))
        return false;
    /* Shards share their matrices, and a sequence has a calibration for each plan. */
    if (!workload->deliveries || study->options.shard.count || study->options.sequential)
        return true;
    if (!overflows_cache(study, estimate, &economy.is_lean, error))
        return false;
    if (!economy.is_lean)
        return true;
    char bytes[32];
    progress_notice(
        progress,
        "the cache has no room for %s more, so it holds one block's matrices at a time; "
        "that takes longer, and gives the same result",
        text_bytes(bytes, sizeof bytes, estimate->cache.expected));
    economy.defers_hessians = economy.thins_states = true;
    study_set_economy(study, economy);
    return study_estimate(study, workload, estimate, progress, error);
}

bool study_advise_calibration(Study *study, const Progress *progress, Error *error) {
    if (study->advised)
        return true;
    JobEstimate estimate;
    char line[512];
    if (!study_estimate(study, &(Workload){0}, &estimate, progress, error))
        return false;
    /* The screen has one line for these, so the gravest comes last. */
    if (estimate.seconds > LONG_JOB_SECONDS) {
        progress_notice(progress, "Final figures for all layers take %s",
                        estimate_text(&estimate, line, sizeof line));
        if (blas_advice(line, sizeof line))
            progress_notice(progress, "%s", line);
    }
    /* A disk that cannot hold every block still holds the first ones. */
    estimate.cache.least = estimate.largest_file.least = 0;
    study->advised = study_check_room(study, &estimate, NULL, progress, error);
    return study->advised;
}

char *estimate_text(const JobEstimate *estimate, char *out, size_t capacity) {
    char time[32], output[64] = "";
    duration_text(estimate->seconds, time, sizeof time);
    if (estimate->output.expected > 0)
        text_format(output, sizeof output, ", %s of output",
                    amount(estimate->output.expected).text);
    return text_format(out, capacity, "about %s, %s of memory%s and %s more in the cache", time,
                       amount(estimate->memory.expected).text, output,
                       amount(estimate->cache.expected).text);
}

Json *estimate_json(const JobEstimate *f) {
    return JSON_OBJECT({"seconds", json_figure(f->seconds)},
                       {"memory_bytes", json_integer(f->memory.expected)},
                       {"cache_bytes", json_integer(f->cache.expected)},
                       {"output_bytes", json_integer(f->output.expected)},
                       {"least_memory_bytes", json_integer(f->memory.least)},
                       {"least_cache_bytes", json_integer(f->cache.least)},
                       {"least_output_bytes", json_integer(f->output.least)});
}

char *blas_advice(char *out, size_t capacity) {
    PtqBlasChoice choice = ptq_blas_choice();
    if (!choice.better)
        return NULL;
    const char *forced = getenv("OPENBLAS_CORETYPE");
    if (forced && forced[0])
        return text_format(out, capacity,
                           "BLAS uses its %s kernel, far below what this CPU offers; unset "
                           "OPENBLAS_CORETYPE, or set it to %s",
                           choice.chosen, choice.better);
    return text_format(out, capacity,
                       "BLAS uses its %s kernel, far below what this CPU offers, as its %s kernel "
                       "did not pass a trial; install a newer OpenBLAS",
                       choice.chosen, choice.better);
}
