sources += files('calibration.c', 'changes.c', 'evaluate.c', 'labels.c', 'logits.c', 'sensitivity.c', 'measure.c', 'quantized.c', 'quantizer.c',
                 'smoothing.c', 'stream.c', 'subject.c', 'windows.c')
