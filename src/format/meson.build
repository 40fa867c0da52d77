sources += files('config.c', 'corpus.c', 'safetensors.c', 'tensor.c', 'tensor_writer.c')
