sources += files('export.c')
sources += files('gguf.c', 'llama_cpp.c', 'llama_cpp_imatrix.c')
sources += files('checkpoint.c', 'compressed_tensors.c', 'config_groups.c', 'dequantized.c',
                 'gptqmodel.c', 'llm_compressor.c', 'yaml.c')
