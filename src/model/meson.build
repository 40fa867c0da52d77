sources += files(
  'assemble.c',
  'attention.c',
  'backward.c',
  'embed.c',
  'families.c',
  'fold.c',
  'identity.c',
  'layers.c',
  'matrix.c',
  'model.c',
  'pointwise.c',
  'stage.c',
)
