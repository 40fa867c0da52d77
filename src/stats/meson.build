sources += files(
  'profile.c',
  'summary.c',
)
