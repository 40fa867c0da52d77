sources += files(
  'config.c',
  'corpus.c',
  'corpus_row.c',
  'safetensors.c',
  'tensor.c',
  'tensor_writer.c',
)
