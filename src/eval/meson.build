sources += files('calibration.c', 'changes.c', 'evaluate.c', 'labels.c', 'logits.c', 'sensitivity.c', 'measure.c', 'prediction.c', 'token_sample.c', 'quantized.c', 'quantizer.c',
                 'smoothing.c', 'stream.c', 'subject.c', 'windows.c')
