project('ptqlens', 'c', version: '0.2.0', license: 'GPL-3.0-or-later', meson_version: '>=1.0',
        default_options: ['c_std=c11', 'warning_level=2', 'buildtype=release'])

cc = meson.get_compiler('c')
data_dir = get_option('prefix') / get_option('datadir') / 'ptqlens'

add_project_arguments('-D_GNU_SOURCE', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes',
                      '-Wvla', '-Werror=format-security', '-fno-math-errno', '-fno-trapping-math',
                      '-DPTQLENS_SIMD=@0@'.format(get_option('simd').to_int()), language: 'c')

# GCC 12 crashes as it vectorizes some loops over fmax or fmin for Arm.
if host_machine.cpu_family() == 'aarch64' and cc.get_id() == 'gcc' and cc.version().version_compare('<13')
  add_project_arguments('-fno-builtin-fmax', '-fno-builtin-fmin', '-fno-builtin-fmaxf',
                        '-fno-builtin-fminf', language: 'c')
endif

if cc.get_id() == 'clang' # it warns of each `omp simd` hint that it does not take
  add_project_arguments('-Wno-pass-failed', language: 'c')
endif

configure_file(output: 'build_config.h', configuration: {
  'PTQLENS_VERSION': '"@0@"'.format(meson.project_version()),
  'PTQLENS_DATA_DIR': '"@0@"'.format(data_dir),
})

# gsl.pc would also link GSL's own slow CBLAS, so only the library itself is taken.
libraries = [
  subproject('libptq').get_variable('libptq_dep'),
  dependency('openblas'),
  dependency('openmp'),
  dependency('threads'),
  cc.find_library('gsl', has_headers: 'gsl/gsl_histogram.h'),
  cc.find_library('m'),
  dependency('json-c', version: '>=0.16'),
  cc.find_library('csv', has_headers: 'csv.h'),
  dependency('zlib'),
  dependency('nettle'),
  dependency('libcurl', version: '>=7.85'),
  dependency('libpcre2-8', version: '>=10.40'),
  dependency('libutf8proc'),
  dependency('libxxhash'),
  dependency('ncursesw'),
  dependency('sqlite3', version: '>=3.38'),
]
includes = include_directories('.', 'src')

subdir('src')

# path_bundled finds the checkout's data through this link, beside the program.
run_command('ln', '-sfn', meson.current_source_dir() / 'data',
            meson.current_build_dir() / 'ptqlens-data', check: true)
ptqlens = executable('ptqlens', cli_sources, dependencies: core, install: true)
install_subdir('data/demo/model', install_dir: data_dir / 'demo')
install_data('data/capture.py', install_dir: data_dir)
install_subdir('data/text', install_dir: data_dir)

install_data('completion/ptqlens.bash', rename: 'ptqlens',
             install_dir: get_option('datadir') / 'bash-completion' / 'completions')
install_data('completion/ptqlens.zsh', rename: '_ptqlens',
             install_dir: get_option('datadir') / 'zsh' / 'site-functions')
install_data('examples/sweep.sbatch', 'examples/chats.jsonl', 'examples/chats-held-out.jsonl',
             install_dir: get_option('datadir') / 'doc' / 'ptqlens')

subdir('man')
subdir('tests')
