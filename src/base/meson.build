sources += files('cache.c', 'error.c', 'file.c', 'hash.c', 'json.c', 'memory.c', 'path.c', 'progress.c', 'text.c')
sources += files('cache_folder.c', 'cache_lock.c', 'cache_use.c')
sources += files('room.c')
