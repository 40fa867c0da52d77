sources += files('diagnosis.c', 'evaluation.c', 'inspect.c', 'profiles.c', 'study.c', 'texts.c', 'trial.c')
sources += files('worker.c', 'worker_jobs.c', 'worker_looks.c')
