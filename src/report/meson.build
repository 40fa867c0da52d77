sources += files('columns.c', 'explain.c', 'profile_report.c', 'table.c')
