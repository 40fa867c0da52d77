sources += files('evaluation.c', 'study.c', 'texts.c', 'trial.c')
sources += files('worker.c', 'worker_jobs.c')
