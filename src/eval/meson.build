sources += files('calibration.c', 'changes.c', 'evaluate.c', 'logits.c', 'measure.c', 'quantized.c',
                 'smoothing.c', 'stream.c', 'subject.c', 'windows.c')
