sources += files('columns.c', 'explain.c', 'formats.c', 'markdown.c', 'plan_report.c', 'profile_report.c', 'table.c')
