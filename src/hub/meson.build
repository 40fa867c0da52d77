sources += files(
  'hub.c',
  'remote.c',
  'repo.c',
)
