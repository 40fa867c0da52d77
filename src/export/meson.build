sources += files('export.c')
