project('ptqlens', 'c', version: '0.1.0', license: 'GPL-3.0-or-later', meson_version: '>=1.0',
        default_options: ['c_std=c11', 'warning_level=2', 'buildtype=release'])

cc = meson.get_compiler('c')
data_dir = get_option('prefix') / get_option('datadir') / 'ptqlens'

add_project_arguments('-D_GNU_SOURCE', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes',
                      '-Wvla', '-Werror=format-security', '-fno-math-errno', '-fno-trapping-math',
                      '-DPTQLENS_SIMD=@0@'.format(get_option('simd').to_int()), language: 'c')

configure_file(output: 'build_config.h', configuration: {
  'PTQLENS_VERSION': '"@0@"'.format(meson.project_version()),
  'PTQLENS_DATA_DIR': '"@0@"'.format(data_dir),
})

# gsl.pc would also link GSL's own slow CBLAS, so only the library itself is taken.
libraries = [
  dependency('openblas'),
  dependency('openmp'),
  dependency('threads'),
  cc.find_library('gsl', has_headers: 'gsl/gsl_histogram.h'),
  cc.find_library('m'),
  dependency('jansson'),
  dependency('libcurl'),
  dependency('libpcre2-8'),
  dependency('libutf8proc'),
  dependency('libxxhash'),
  dependency('ncursesw'),
  dependency('sqlite3'),
]
includes = include_directories('.', 'src', 'subprojects/libptq/include')

subdir('src')
subdir('tests')
