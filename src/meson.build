# Lowest first: a folder includes only those before it.
sources = []
subdir('base')
subdir('hub')
subdir('token')

core = declare_dependency(
  link_with: static_library('ptqlens', sources, include_directories: includes,
                            dependencies: libraries),
  include_directories: includes, dependencies: libraries)
