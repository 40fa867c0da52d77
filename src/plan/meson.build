sources += files('knapsack.c', 'ladder.c', 'menu.c', 'plan.c', 'plan_file.c', 'planner.c', 'rules.c', 'target.c')
sources += files('target_llama_cpp.c')
