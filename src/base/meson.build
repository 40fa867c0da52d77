sources += files('error.c', 'file.c', 'json.c', 'memory.c', 'path.c', 'progress.c', 'text.c')
