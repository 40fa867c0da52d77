sources += files('calibration.c', 'evaluate.c', 'logits.c', 'quantized.c', 'stream.c', 'subject.c',
                 'windows.c')
