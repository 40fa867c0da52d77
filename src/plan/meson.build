sources += files('knapsack.c', 'ladder.c', 'menu.c', 'plan.c', 'plan_file.c', 'planner.c', 'rules.c', 'target.c')
sources += files('target_llama_cpp.c')
sources += files('target_gptqmodel.c', 'target_rules.c', 'target_transformers.c', 'target_vllm.c')
