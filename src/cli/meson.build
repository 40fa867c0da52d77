cli_sources = files('arguments.c', 'command_cache.c', 'command_eval.c', 'command_history.c',
                    'command_inspect.c', 'command_export.c', 'command_merge.c', 'command_plan.c', 'command_sweep.c', 'plan_input.c', 'command_try.c', 'console.c', 'help.c', 'job.c', 'main.c',
                    'options.c')
