project('libptq', 'c', version: '0.2.0', license: 'GPL-3.0-or-later', meson_version: '>=1.0',
        default_options: ['c_std=c11', 'warning_level=2', 'buildtype=release'])

cc = meson.get_compiler('c')
x86 = get_option('simd') and host_machine.cpu_family() == 'x86_64'
neon = get_option('simd') and host_machine.cpu_family() == 'aarch64'

# Multiply-adds fuse only where the code asks for it, so every kernel chooses the same scales.
add_project_arguments('-D_GNU_SOURCE', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes',
                      '-Wvla', '-fno-math-errno', '-fno-trapping-math', '-ffp-contract=off',
                      '-DPTQ_X86=@0@'.format(x86.to_int()), '-DPTQ_NEON=@0@'.format(neon.to_int()),
                      language: 'c')

# GCC 12 crashes as it vectorizes some loops over fmax or fmin for Arm.
if host_machine.cpu_family() == 'aarch64' and cc.get_id() == 'gcc' and cc.version().version_compare('<13')
  add_project_arguments('-fno-builtin-fmax', '-fno-builtin-fmin', '-fno-builtin-fmaxf',
                        '-fno-builtin-fminf', language: 'c')
endif

if cc.get_id() == 'clang' # it warns of each `omp simd` hint that it does not take
  add_project_arguments('-Wno-pass-failed', language: 'c')
endif

libraries = [
  dependency('openblas'),
  dependency('lapacke'),
  dependency('openmp'),
  cc.find_library('m'),
]
includes = include_directories('include', 'src')

kernel_flags = {'kernels/portable': []}
if x86
  avx512 = ['-mavx512f', '-mavx512bw', '-mfma']
  kernel_flags += {'kernels/avx2': ['-mavx2', '-mfma'], 'kernels/avx512': avx512,
                   'kernels/avx512narrow': avx512, 'kernels/avx512vnni': avx512 + ['-mavx512vnni'],
                   'bf16/avx512bf16': avx512 + ['-mavx512bf16'],
                   'bf16/amx': avx512 + ['-mamx-tile', '-mamx-bf16']}
elif neon
  # GCC's early scheduling moves loads up until a tile no longer fits the registers.
  unscheduled = cc.get_id() == 'gcc' ? ['-fno-schedule-insns'] : []
  kernel_flags += {'kernels/neon': unscheduled,
                   'kernels/neoni8mm': unscheduled + ['-march=armv8.2-a+i8mm']}
endif
kernels = []
foreach path, flags : kernel_flags
  name = path.split('/')[1]
  # These checks keep a tile out of the registers, which makes it four times as slow again. The
  # portable kernel, from the same templates, has them.
  if name != 'portable' and get_option('b_sanitize').contains('address')
    flags += ['-fno-sanitize=undefined', '-fno-sanitize-address-use-after-scope']
  endif
  kernels += static_library('ptq_' + name, 'src/@0@.c'.format(path), c_args: flags,
                            include_directories: includes)
endforeach

sources = files(
  'src/activations/activations.c',
  'src/activations/clip_limit.c',
  'src/activations/float_inputs.c',
  'src/activations/integer.c',
  'src/activations/ranges.c',
  'src/activations/rule.c',
  'src/bf16/choice.c',
  'src/bf16/operand.c',
  'src/bf16/portable.c',
  'src/bf16/product.c',
  'src/bf16/trial.c',
  'src/blas_kernel.c',
  'src/formats/block_grids.c',
  'src/formats/block_quantize.c',
  'src/formats/blocks.c',
  'src/formats/clipping.c',
  'src/formats/float_formats.c',
  'src/formats/floats.c',
  'src/formats/ggml_types.c',
  'src/formats/grids.c',
  'src/formats/integer_grid.c',
  'src/formats/pack.c',
  'src/formats/shared_grids.c',
  'src/formats/stock_rounding.c',
  'src/formats/stored.c',
  'src/formats/table.c',
  'src/preview/forecast.c',
  'src/preview/forecast_grids.c',
  'src/preview/outline.c',
  'src/preview/preview.c',
  'src/preview/sampling.c',
  'src/product.c',
  'src/runtime.c',
  'src/scheme/scheme.c',
  'src/scheme/text.c',
  'src/scheme/words.c',
  'src/solver/by_sweep.c',
  'src/solver/cholesky.c',
  'src/solver/coupling.c',
  'src/solver/factor.c',
  'src/solver/hessian.c',
  'src/solver/lower.c',
  'src/solver/output_error.c',
  'src/solver/prune.c',
  'src/solver/quantize.c',
  'src/solver/rows.c',
  'src/solver/saliency.c',
  'src/solver/sweep.c',
  'src/solver/weights.c',
)
libptq = static_library('ptq', sources, link_whole: kernels, include_directories: includes,
                        dependencies: libraries)
libptq_dep = declare_dependency(link_with: libptq, include_directories: 'include',
                                dependencies: libraries)

subdir('tests')
subdir('bench')
