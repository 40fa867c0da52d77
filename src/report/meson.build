sources += files('columns.c', 'profile_report.c', 'table.c')
