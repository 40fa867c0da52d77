cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

reference = static_library('ptq_reference', 'layer.c', 'reference.c',
                           dependencies: [libptq_dep, cmocka])

# The x86 BF16 kernels once more, for any CPU: they find stand_ins/immintrin.h before the compiler's.
stand_ins = static_library('ptq_stand_ins', '../src/bf16/amx.c', '../src/bf16/avx512bf16.c',
                           c_args: ['-Dptq_bf16_amx=stand_in_amx', '-Dptq_bf16_avx512=stand_in_avx512',
                                    '-Wno-psabi'],
                           include_directories: [include_directories('stand_ins'), includes])

foreach name : ['activations', 'bf16', 'floats', 'ggml', 'ggml_rounding', 'integer', 'kernels', 'obs',
                'preview', 'product', 'prune', 'quantize', 'scheme', 'steering', 'stored']
  program = executable('test_' + name, 'test_@0@.c'.format(name), link_with: [reference, stand_ins],
                       include_directories: includes, dependencies: [libptq_dep, cmocka])
  test(name, program, suite: 'unit', env: {'OMP_WAIT_POLICY': 'passive'}, timeout: 300)
endforeach
