cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

test_env = {'PTQLENS_SOURCE': meson.project_source_root(), 'HF_HUB_OFFLINE': '1'}

# Every tests/unit/test_NAME.c is a program of its own.
unit_support = static_library('unit_support', 'unit/support.c', 'unit/mock_hub.c', 'fuzz/targets.c',
                              'fuzz/checkpoint.c', 'unit/demo_study.c', dependencies: [core, cmocka])
unit_tests = [
  'base',
  'calibration',
  'experts',
  'fuzz',
  'hub',
  'knapsack',
  'matmul',
  'model',
  'plan_edits',
  'preview',
  'provisional',
  'room',
  'row_sample',
  'scheduler',
  'stats',
  'token',
  'token_sample',
  'tui',
]
foreach name : unit_tests
  program = executable('test_' + name, 'unit/test_@0@.c'.format(name), link_with: unit_support,
                       dependencies: [core, cmocka])
  test(name, program, suite: 'unit', env: test_env, timeout: 300)
endforeach

faults = shared_library('faults', 'faults/faults.c', override_options: ['b_sanitize=none'])
blas_faults = shared_library('blas_faults', 'faults/blas_faults.c', override_options: ['b_sanitize=none'],
                             dependencies: dependency('openblas'))

# Modules for Python's unittest, which need its standard library alone.
python = find_program('python3')
# The slowest come first, so that the cores finish together.
modules = [
  'cli.test_plan',
  'cli.test_sweep',
  'faults.test_storage',
  'faults.test_memory',
  'screen.test_model_and_plan',
  'screen.test_effort',
  'screen.test_plan_edits',
  'screen.test_history_view',
  'screen.test_reopened_plan',
  'cli.test_texts',
  'cli.test_chats',
  'screen.test_worst_tokens',
  'cli.test_vllm',
  'cli.test_whole_checkpoint',
  'cli.test_export',
  'cli.test_floats',
  'cli.test_audit',
  'screen.test_floats',
  'screen.test_ggml_types',
  'faults.test_kill',
  'faults.test_unknown_cpu',
  'cli.test_llama_cpp',
  'cli.test_gguf_families',
  'cli.test_gguf_tokenizers',
  'cli.test_gguf_writer',
  'cli.test_numbers',
  'screen.test_layer_view',
  'screen.test_experts',
  'cli.test_quantize',
  'cli.test_economy',
  'cli.test_pins',
  'cli.test_precision',
  'cli.test_effort',
  'cli.test_families',
  'cli.test_family_exports',
  'cli.test_experts',
  'cli.test_rounding_words',
  'cli.test_review',
  'cli.test_report',
  'screen.test_review',
  'cli.test_shards',
  'cli.test_checkpoints',
  'cli.test_cache',
  'cli.test_forecast',
  'cli.test_writes',
  'cli.test_lab',
  'cli.test_remedies',
  'screen.test_remedies',
  'screen.test_provisional',
  'screen.test_small_screen',
  'screen.test_random_keys',
  'cli.test_bad_input',
  'cli.test_completion',
  'cli.test_stored_formats',
  'cli.test_history',
  'cli.test_layout',
  'cli.test_manual_keys',
  'cli.test_limits',
]
foreach module : modules
  test(module, python, args: ['-B', '-m', 'unittest', module], suite: module.split('.')[0],
       workdir: meson.current_source_dir(), env: test_env + {'PTQLENS': ptqlens.full_path()},
       depends: [ptqlens, faults, blas_faults], timeout: 900)
endforeach

fuzz_entry = static_library('fuzz_entry', 'fuzz/fuzzer.c', 'fuzz/mutator.c', dependencies: core)
if get_option('fuzz')
  executable('fuzzer', link_whole: fuzz_entry, link_with: unit_support, dependencies: [core, cmocka],
             link_args: '-fsanitize=fuzzer')
endif

benchmark('planner', executable('bench_planner', 'bench/planner.c', dependencies: core))
executable('bench_delta_net', 'bench/delta_net.c', dependencies: core, build_by_default: false)
executable('bench_matmul', 'bench/matmul.c', dependencies: core, build_by_default: false)
executable('bench_preview_error', 'bench/preview_error.c', dependencies: core, build_by_default: false)
