sources += files(
  'advice.c',
  'costs.c',
  'economy.c',
  'estimate.c',
  'pace.c',
  'schedule.c',
)
