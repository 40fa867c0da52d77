sources += files(
  'agenda.c',
  'background.c',
  'focus.c',
  'foreground.c',
  'mailbox.c',
  'ranking.c',
  'remedy_search.c',
  'rounds.c',
  'scheduler.c',
  'task.c',
  'task_runner.c',
  'worker.c',
)
