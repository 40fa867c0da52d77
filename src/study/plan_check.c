/* A plan that is measured before it is offered. */
#include <math.h>

#include "base/memory.h"
#include "plan/uniform.h"
#include "store/history.h"
#include "study/corrections.h"
#include "study/evaluation.h"
#include "study/planning.h"

static bool has_a_choice(const Candidates *candidates) {
    for (size_t i = 0; i < candidates->model->layer_count; i++)
        if (candidates->layers[i].choices.count > 1)
            return true;
    return false;
}

/* From the predictions alone. */
static Plan *draft_plan(const Candidates *candidates, PlanGoal goal, double *gap, Error *error) {
    if (goal.max_kl == 0)
        return planner_solve(candidates, SPEND_BITS, goal.bits, gap, error);
    size_t count, corner = 0;
    AUTO_FREE Item *points = planner_frontier(candidates, goal.spending, &count, error);
    if (!points)
        return NULL;
    while (corner + 1 < count && points[corner].loss > goal.max_kl)
        corner++;
    return planner_solve(candidates, goal.spending, points[corner].size, gap, error);
}

static double room_for(const Plan *plan, const Candidates *candidates, PlanGoal goal) {
    return goal.max_kl > 0 ? plan_spent_bits(plan, candidates) : goal.bits + goal.uniform_slack;
}

static bool correct(Corrections *corrections, Candidates *candidates, PlanGoal goal,
                    const Progress *progress, Error *error) {
    if (!corrections_recall(corrections, candidates, error))
        return false;
    double gap;
    Plan *draft = draft_plan(candidates, goal, &gap, error), *uniform = NULL;
    bool ok =
        draft && uniform_best_plan(candidates, room_for(draft, candidates, goal), &uniform, error);
    ok = ok && corrections_measure(corrections, candidates, draft, uniform ? uniform : draft,
                                   progress, error);
    plan_free(draft);
    plan_free(uniform);
    return ok;
}

static bool compare_with_uniform(Corrections *corrections, const Plan *plan, Plan *uniform,
                                 PlanGoal goal, Json *findings, bool *uniform_wins,
                                 ProgressPart *part, Error *error) {
    Progress inner = progress_part(part);
    const Progress *progress = &inner;
    double mixed_kl, uniform_kl;
    if (!corrections_compare(corrections, plan, uniform, &mixed_kl, &uniform_kl, progress, error))
        return false;
    *uniform_wins = uniform_kl < mixed_kl;
    if (*uniform_wins && goal.max_kl > 0) {
        if (!study_measure_plan(corrections->study, uniform, progress, error))
            return false;
        *uniform_wins = uniform->measured_kl <= goal.max_kl;
    }
    if (*uniform_wins)
        progress_notice(part->whole,
                        "uniform rounding measures a KL of %.3g where the mixed plan measures "
                        "%.3g, so the plan is uniform",
                        uniform_kl, mixed_kl);
    return json_put(findings, "check",
                    JSON_OBJECT({"mixed_kl", json_figure(mixed_kl)},
                                {"uniform_kl", json_figure(uniform_kl)},
                                {"is_uniform", json_flag(*uniform_wins)}),
                    error);
}

/* Replaces *plan if uniform rounding of its size measures better. */
static bool challenge(Corrections *corrections, const Candidates *candidates, PlanGoal goal,
                      Plan **plan, double *gap, Json *findings, ProgressPart *part, Error *error) {
    Plan *uniform;
    if (!uniform_best_plan(candidates, room_for(*plan, candidates, goal), &uniform, error))
        return false;
    bool uniform_wins = false;
    bool ok = !uniform || plan_equal(uniform, *plan) ||
              compare_with_uniform(corrections, *plan, uniform, goal, findings, &uniform_wins, part,
                                   error);
    plan_free(uniform_wins ? *plan : uniform);
    if (uniform_wins) {
        *plan = uniform;
        *gap = NAN;
    }
    return ok;
}

/* It is rounded once, so its layers would only take room in the cache. It need not suit the target
 * of a plan that was made for another. */
static bool measure_baseline(Study *study, const Plan *baseline, Evaluation *evaluation,
                             const Progress *progress, Error *error) {
    Economy *economy = &study->calibration.economy, before = *economy;
    economy->keeps_rounded = false;
    bool ok = study_measure_once(study, &study->held_out, &study->base_logits, baseline, NULL,
                                 evaluation, progress, error);
    *economy = before;
    return ok;
}

static bool add_baseline(Study *study, Plan *plan, const PlanGoal *goal, const Progress *progress,
                         Error *error) {
    char name[PTQ_SCHEME_TEXT];
    Plan *baseline = goal->baseline ? uniform_stock(goal->baseline, plan->model, name, error)
                                    : uniform_baseline(plan, goal->preset, name, error);
    Evaluation theirs;
    bool ok = baseline && measure_baseline(study, baseline, &theirs, progress, error);
    if (ok) {
        PlanSize size = plan_size(baseline);
        ok = json_put(plan->findings, "baseline",
                      JSON_OBJECT({"name", json_text(name)}, {"bytes", json_integer(size.bytes)},
                                  {"bits_per_weight", json_figure(size.bits_per_weight)},
                                  {"kl", json_figure(theirs.kl)},
                                  {"kl_stderr", json_figure(theirs.kl_stderr)},
                                  {"perplexity", json_figure(theirs.perplexity)},
                                  {"top1_agreement", json_figure(theirs.top1_agreement)},
                                  {"routing_changed", json_figure(theirs.routing_changed)}),
                      error);
    }
    plan_free(baseline);
    return ok;
}

static bool record_stock(Study *study, const Plan *stock, const char *name,
                         const Evaluation *evaluation, Run *run, Error *error) {
    char note[PTQ_SCHEME_TEXT];
    Json *figures = study_evaluation_row(study, stock, evaluation, error), *row = json_new_object();
    bool ok = figures && json_put(run->row, "target", json_text(stock->target->name), error);
    ok = ok && json_put(run->row, "effort", json_text(effort_names[EFFORT_PLAIN]), error);
    ok = ok && json_put(row, "plan", study_plan_object(study, stock, error), error);
    ok = ok && record_detail(study->store, run, "evaluations", figures, error);
    ok = ok && record_detail(study->store, run, "plans", row, error);
    json_free(figures);
    json_free(row);
    return ok && history_note(study->store, run->id,
                              text_format(note, sizeof note, "stock %s", name), error);
}

bool study_evaluate_stock(Study *study, const Preset *preset, Evaluation *evaluation,
                          const Progress *progress, Error *error) {
    Run run = {0};
    char name[PTQ_SCHEME_TEXT];
    Plan *stock = uniform_stock(preset, study->model, name, error);
    bool ok = stock && study_describe_run(study, "eval", &run, progress, error);
    ok = ok && study_need_held_out(study, progress, error);
    ok = ok && measure_baseline(study, stock, evaluation, progress, error);
    if (ok)
        stock->measured_kl = evaluation->kl;
    ok = ok && record_stock(study, stock, name, evaluation, &run, error);
    json_free(run.row);
    plan_free(stock);
    return ok;
}

bool study_judge_plans(Study *study, const PlanGoal *goals, size_t count, Plan *const *plans,
                       const Progress *progress, Error *error) {
    ProgressPart part = {progress, ACTIVITY_MEASURING, 0, 2 * (double)count};
    Progress inner = progress_part(&part);
    for (size_t i = 0; i < count; i++) {
        Plan *plan = plans[i];
        Evaluation ours;
        plan->findings = plan->findings ? plan->findings : json_new_object();
        if (!study_score_plan(study, plan, &ours, &inner, error) ||
            !json_put(plan->findings, "measured_kl_stderr", json_figure(ours.kl_stderr), error))
            return false;
        part.done++;
        bool has_baseline = goals[i].baseline || !plan_keeps_all(plan);
        if (has_baseline && !add_baseline(study, plan, &goals[i], &inner, error))
            return false;
        part.done++;
    }
    /* The goals of one job name the same baseline, whose measurement is in the cache by now. */
    Evaluation theirs;
    return !goals->baseline || study_evaluate_stock(study, goals->baseline, &theirs, &inner, error);
}

/* The corrections are measured near this one, so that they hold best for all. */
static PlanGoal middle_goal(const PlanGoal *goals, size_t count) {
    double mean = 0;
    for (size_t i = 0; i < count; i++)
        mean += goals[i].bits / (double)count;
    size_t middle = 0;
    for (size_t i = 1; i < count; i++)
        middle = fabs(goals[i].bits - mean) < fabs(goals[middle].bits - mean) ? i : middle;
    return goals[middle];
}

static bool settle(Corrections *corrections, const Candidates *candidates, PlanGoal goal,
                   Plan **plan, double *gap, ProgressPart *part, Error *error) {
    Progress inner = progress_part(part);
    *plan = goal.max_kl > 0 ? study_plan_for_kl(corrections->study, candidates, goal.spending,
                                                goal.max_kl, &inner, error)
                            : planner_solve(candidates, SPEND_BITS, goal.bits, gap, error);
    if (!*plan)
        return false;
    Json *findings = json_new_object();
    bool ok = challenge(corrections, candidates, goal, plan, gap, findings, part, error);
    (*plan)->findings = findings;
    return ok && json_put(findings, "measurements", json_share(corrections->measurements), error);
}

bool study_checked_plans(Study *study, Candidates *candidates, const PlanGoal *goals, size_t count,
                         Plan **plans, double *gaps, const Progress *progress, Error *error) {
    Corrections corrections = {0};
    bool ok = study_need_held_out(study, progress, error) &&
              study_describe_run(study, "plan", &study->plan_run, progress, error);
    ok = ok && corrections_open(&corrections, study, error);
    if (ok && has_a_choice(candidates))
        ok = correct(&corrections, candidates, middle_goal(goals, count), progress, error);
    ProgressPart part = {progress, ACTIVITY_COMPARING, 0, (double)count};
    for (size_t i = 0; ok && i < count; i++, part.done++)
        ok = settle(&corrections, candidates, goals[i], &plans[i], &gaps[i], &part, error);
    corrections_close(&corrections);
    return ok && study_judge_plans(study, goals, count, plans, progress, error);
}

Plan *study_checked_plan(Study *study, Candidates *candidates, PlanGoal goal, double *gap,
                         const Progress *progress, Error *error) {
    Plan *plan = NULL;
    if (study_checked_plans(study, candidates, &goal, 1, &plan, gap, progress, error))
        return plan;
    plan_free(plan);
    return NULL;
}
