sources += files(
  'added.c',
  'bpe.c',
  'files.c',
  'normalizer.c',
  'pattern.c',
  'pipeline.c',
  'setting.c',
  'tokenizer.c',
  'tokenizer_open.c',
  'vocabulary.c',
)
