# Lowest first: a folder includes only those before it.
sources = []
subdir('base')
subdir('format')
subdir('hub')
subdir('model')
subdir('stats')
subdir('token')
subdir('plan')
subdir('eval')
subdir('store')
subdir('export')
subdir('study')
subdir('report')
subdir('tui')
subdir('cli')

core = declare_dependency(
  link_with: static_library('ptqlens', sources, include_directories: includes,
                            dependencies: libraries),
  include_directories: includes, dependencies: libraries)
