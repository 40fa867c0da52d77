#include <gsl/gsl_errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "plan/rules.h"
#include "tui/tui.h"

enum { EXIT_USAGE = 2 };

// clang-format off
static const Command commands[] = {
    {"", "[MODEL]", "[--layer LAYER] [--scheme S]", "the full-screen lens; with no MODEL, on the demo",
     0, 1, " --layer --scheme --ascii ", NULL},
    {"layers", "MODEL", "", "names, shapes and sizes",
     1, 1, "", command_layers},
    {"tokenize", "MODEL", "--text FILE", "a text's token ids",
     1, 1, "", command_tokenize},
    {"stats", "MODEL LAYER", "", "histograms and outliers of a layer's weights and input",
     2, 2, "", command_stats},
    {"try", "MODEL LAYER", "--scheme S... [--measure]", "quantize one layer; each result is recorded",
     2, 2, " --scheme --measure ", command_try},
    {"sweep", "MODEL", "[--scheme S...] [--layer GLOB] [--measure [--top N]]", "every layer under every scheme; resumes where it stopped",
     1, 1, " --scheme --layer --except --measure --top ", command_sweep},
    {"plan", "MODEL", "[--bpw B | --size 90MB | --max-kl K]\n        [--scheme S... | --base S | --from PLAN] [--pin GLOB=S...] -o FILE", "the best scheme for each layer within a budget",
     1, 1, " --bpw --size --max-kl --scheme --base --from --pin --measure --output ", command_plan},
    {"eval", "MODEL", "[--plan FILE | --scheme S [--layer GLOB] [--except GLOB]]", "perplexity, and KL against the original",
     1, 1, " --plan --scheme --layer --except ", command_eval},
    {"export", "MODEL", "--plan FILE --format F -o OUT", "hand a plan to a runtime",
     1, 1, " --plan --format --output --force --old-packing --shard-size ", command_export},
    {"history list", "", "", "the recorded runs",
     0, 0, "", command_history_list},
    {"history show", "ID", "[-o FILE]", "a run or a result, with all that reproduces it; -o saves its plan",
     1, 1, " --output ", command_history_show},
    {"cache list", "", "", "what calibration has left on disk",
     0, 0, "", command_cache_list},
    {"cache clear", "", "", "remove it",
     0, 0, "", command_cache_clear},
    {0},
};
// clang-format on

static bool run_tui(Arguments *arguments, Error *error) {
    if (arguments->json || arguments->csv)
        return error_usage(error, "--json and --csv need a command");
    if (arguments->schemes.count > 1 || arguments->layers.count > 1)
        return error_usage(error, "the TUI takes one --layer and one --scheme");
    TuiOptions options = {.layer = arguments->layers.words[0], .ascii = arguments->ascii};
    arguments->study.kind = "tui";
    const char *scheme =
        arguments->schemes.count ? arguments->schemes.words[0] : "gptq,w4,g64,asym";
    return scheme_parse(&options.scheme, scheme, error) &&
           tui_run(&arguments->study, &options, error);
}

static bool run(char **argv, Error *error) {
    Arguments arguments;
    const Command *command;
    if (!arguments_parse(&arguments, commands, &command, argv, error))
        return false;
    if (arguments.help)
        print_help(commands, command);
    else if (arguments.version)
        print_version();
    if (arguments.help || arguments.version)
        return true;

    if (arguments.operands.count > 0 && strstr(command->operands, "MODEL"))
        arguments.study.model = arguments.operands.words[0];
    if (!command->run)
        return run_tui(&arguments, error);
    arguments.study.kind = command->name;
    Console console;
    console_open(&console, &arguments);
    bool ok = command->run(&arguments, &console, error);
    console_close(&console, ok);
    return ok;
}

int main(int argc, char **argv) {
    (void)argc;
    gsl_set_error_handler_off();
    Error error;
    bool ok = run(argv, &error);
    if (ok && (fflush(stdout) != 0 || ferror(stdout)))
        ok = error_set(&error, "cannot write to standard output");
    if (ok)
        return EXIT_SUCCESS;

    char line[2 * sizeof error.message];
    fprintf(stderr, "ptqlens: %s%s\n", text_printable(line, sizeof line, error.message),
            error.kind == ERROR_USAGE ? " (see ptqlens --help)" : "");
    /* Ending by the signal tells a calling shell to stop too. */
    if (console_signal())
        raise(console_signal());
    return error.kind == ERROR_USAGE ? EXIT_USAGE : EXIT_FAILURE;
}
