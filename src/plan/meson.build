sources += files('knapsack.c', 'menu.c', 'plan.c', 'plan_file.c', 'planner.c', 'rules.c')
