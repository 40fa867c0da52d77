#include "build_config.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "estimate/estimate.h"
#include "ptq/bf16.h"
#include "ptq/format.h"
#include "ptq/integer.h"

static void print_options(const Command *command, bool shared) {
    for (const Option *option = option_table; option->name; option++) {
        char both[64];
        if (option->shared == shared && (!command || option_suits(option, command)))
            printf("  %-22s %s\n",
                   text_format(both, sizeof both, "%s %s", option->name, option->value),
                   option->help);
    }
}

static void print_command(const Command *command) {
    const char *parts[] = {command->name, command->operands, command->usage};
    fputs("  ptqlens", stdout);
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        if (parts[i][0])
            printf(" %s", parts[i]);
    printf("\n      %s\n", command->summary);
}

void print_help(const Command *commands, const Command *command) {
    bool is_overview = command == commands;
    if (is_overview)
        puts("ptqlens shows what quantization does to each layer of a language model.\n");
    puts("Usage:");
    for (const Command *each = commands; each->name; each++)
        if (is_overview || each == command)
            print_command(each);
    puts("\nMODEL is a folder, a .safetensors file, a Hub id ([ORG/]NAME[@REV]) or demo.\n"
         "LAYER is a module's name, or any unambiguous part of it.\n"
         "\nOptions:");
    print_options(is_overview ? NULL : command, false);
    print_options(NULL, true);
    puts("\nA scheme is a list of words with commas; the first of each line is the default:");
    const char *usage, *words;
    char formats[PTQ_SCHEME_TEXT];
    for (size_t i = 0; ptq_scheme_setting(i, &usage, &words); i++)
        printf("  %s\n", usage);
    printf("or, for the width, a float format (b128 and ascale=g128 are for FP8):\n  %s\n",
           ptq_format_names(true, formats, sizeof formats, " "));
    printf("or, for the grid, a ggml type (alone, as llama-quantize rounds it):\n  %s\n",
           ptq_format_names(false, formats, sizeof formats, " "));
    puts("\nExit status: 0 done, 1 bad input or a failed job, 2 wrong usage. See ptqlens(1).");
}

void print_version(void) {
    const PtqBf16Kernel *bf16 = ptq_bf16_kernel();
    printf("ptqlens %s\nkernels: %s, integer %s, BF16 %s\nBLAS: %s\n", PTQLENS_VERSION,
           ptq_kernel_name(), ptq_integer_kernel_name(), ptq_bf16_kernel_name(bf16),
           ptq_blas_name());
    Error cause;
    if (bf16 && !precision_check(PRECISION_BF16, &cause))
        printf("note: %s\n", cause.message);
    char advice[512];
    if (blas_advice(advice, sizeof advice))
        printf("note: %s\n", advice);
}
