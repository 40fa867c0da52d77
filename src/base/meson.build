sources += files('cache.c', 'error.c', 'file.c', 'hash.c', 'json.c', 'memory.c', 'path.c', 'progress.c', 'text.c')
