sources += files(
  'checkpoint.c',
  'compressed_tensors.c',
  'config_groups.c',
  'dequantized.c',
  'export.c',
  'gguf.c',
  'gptqmodel.c',
  'llama_cpp.c',
  'llama_cpp_imatrix.c',
  'llm_compressor.c',
  'workshop.c',
  'yaml.c',
)
