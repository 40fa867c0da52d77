scdoc = find_program('scdoc', required: get_option('man'))
if not scdoc.found()
  subdir_done()
endif

foreach page : ['ptqlens.1', 'ptqlens-plan.5', 'ptqlens-history.5']
  custom_target(page, input: page + '.scd', output: page, command: scdoc, feed: true, capture: true,
                install: true, install_dir: get_option('mandir') / 'man' + page.split('.')[1])
endforeach
