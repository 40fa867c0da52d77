sources += files('export.c')
sources += files('gguf.c', 'llama_cpp.c', 'llama_cpp_imatrix.c')
