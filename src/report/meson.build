sources += files('columns.c', 'command.c', 'comparison.c', 'explain.c', 'review.c', 'formats.c', 'markdown.c', 'plan_report.c', 'profile_report.c', 'table.c')
