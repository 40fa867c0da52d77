sources += files('history.c', 'record.c', 'result.c', 'schema.c', 'store.c')
