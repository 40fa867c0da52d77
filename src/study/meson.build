sources += files('evaluation.c', 'study.c', 'texts.c', 'trial.c')
