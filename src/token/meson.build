sources += files('added.c', 'bpe.c', 'pipeline.c', 'setting.c', 'tokenizer.c', 'vocabulary.c')
