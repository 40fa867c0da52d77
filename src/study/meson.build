sources += files('bench.c', 'diagnosis.c', 'evaluation.c', 'exporting.c', 'inspect.c', 'planning.c', 'profiles.c',
                 'study.c', 'sweep.c', 'texts.c', 'trial.c')
sources += files('shard.c')
sources += files('preview.c')
sources += files('worker.c', 'worker_errand.c', 'worker_jobs.c', 'worker_looks.c', 'worker_runs.c')
sources += files('advice.c', 'costs.c', 'forecast.c')
