sources += files(
  'backward_pass.c',
  'calibration.c',
  'curvature.c',
  'expert_tokens.c',
  'labels.c',
  'matrices.c',
  'routed.c',
  'sensitivity.c',
  'stream.c',
  'text_ids.c',
  'windows.c',
)
