sources += files(
  'history_edit.c',
  'history_entry.c',
  'history_list.c',
  'merge.c',
  'open.c',
  'recall.c',
  'record.c',
  'result.c',
  'schema.c',
  'snapshot.c',
  'store.c',
)
