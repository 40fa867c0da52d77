bench = executable('ptq_bench', 'bench.c', dependencies: libptq_dep, build_by_default: false)
benchmark('toggle', bench, timeout: 600, verbose: true)
