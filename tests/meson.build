cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

test_env = {'PTQLENS_SOURCE': meson.project_source_root()}

# Every tests/unit/test_NAME.c is a program of its own.
unit_support = static_library('unit_support', 'unit/support.c', 'unit/mock_hub.c',
                              dependencies: [core, cmocka])
unit_tests = [
  'base',
  'hub',
  'token',
]
foreach name : unit_tests
  program = executable('test_' + name, 'unit/test_@0@.c'.format(name), link_with: unit_support,
                       dependencies: [core, cmocka])
  test(name, program, suite: 'unit', env: test_env, timeout: 300)
endforeach
