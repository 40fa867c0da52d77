sources += files('columns.c', 'explain.c', 'plan_report.c', 'profile_report.c', 'table.c')
