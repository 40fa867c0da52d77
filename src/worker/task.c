#include "worker/task.h"

#include <stdlib.h>

void task_clear(Task *task) {
    free(task->candidates);
    free(task->shown);
    plan_free(task->plan);
    *task = (Task){0};
}

static void drop(Tasks *tasks, TaskKind kind) {
    task_clear(&tasks->slots[kind]);
    tasks->due[kind] = false;
}

void tasks_put(Tasks *tasks, const Task *task) {
    if (task->kind == TASK_SAVE)
        drop(tasks, TASK_DRAFT);
    if (task->kind == TASK_EXPORT || task->kind == TASK_CANCEL_EXPORT)
        drop(tasks, task->kind == TASK_EXPORT ? TASK_CANCEL_EXPORT : TASK_EXPORT);
    drop(tasks, task->kind);
    tasks->slots[task->kind] = *task;
    tasks->due[task->kind] = true;
}

void tasks_put_back(Tasks *tasks, Task *task) {
    if (tasks->due[task->kind] || (task->kind == TASK_EXPORT && tasks->due[TASK_CANCEL_EXPORT]))
        task_clear(task);
    else
        tasks_put(tasks, task);
}

bool tasks_take(Tasks *tasks, TaskKind kind, Task *task) {
    if (!tasks->due[kind])
        return false;
    *task = tasks->slots[kind];
    tasks->slots[kind] = (Task){0};
    tasks->due[kind] = false;
    return true;
}

void tasks_clear(Tasks *tasks) {
    for (TaskKind kind = 0; kind < TASK_KINDS; kind++)
        drop(tasks, kind);
}
