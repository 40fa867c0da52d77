sources += files('history.c', 'recall.c', 'record.c', 'result.c', 'schema.c', 'store.c')
