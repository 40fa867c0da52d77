/* The fuzzer's targets on valid files, and on seeded damage to them. */
#include "support.h"

#include <stdlib.h>

#include "../fuzz/targets.h"
#include "base/file.h"
#include "base/memory.h"

enum { DAMAGES = 40, CUTS = 8, FILE_LIMIT = 1 << 20, HEAD = 2000 };

static const FuzzTarget *target_named(const char *name) {
    const FuzzTarget *target = fuzz_targets;
    while (strcmp(target->name, name) != 0)
        target++;
    return target;
}

static uint8_t *read_bytes(const char *path, size_t *size) {
    Error error;
    char *bytes = file_read(path, FILE_LIMIT, size, &error);
    assert_ok(bytes != NULL, &error);
    return (uint8_t *)bytes;
}

/* A target aborts if what it accepts is not usable. */
static void check_damaged(const char *name, uint8_t *bytes, size_t size) {
    static const char signs[] = "019-e.,:[]{}\"\xff";
    const FuzzTarget *target = target_named(name);
    assert_true(target->run(bytes, size));
    unsigned seed = 1;
    size_t refusals = 0;
    for (int i = 0; i < DAMAGES; i++) {
        size_t at = (size_t)rand_r(&seed) % size_min(size, HEAD);
        uint8_t was = bytes[at];
        bytes[at] = (uint8_t)signs[(size_t)rand_r(&seed) % sizeof signs];
        refusals += !target->run(bytes, size);
        bytes[at] = was;
        if (i % CUTS == 0)
            target->run(bytes, at);
    }
    assert_true(refusals > 0);
    assert_true(target->run(bytes, size));
}

/* JSON that is cut short, or that lacks a quote, can mean nothing else. */
static void check_broken_json(const char *name, uint8_t *bytes, size_t size) {
    const FuzzTarget *target = target_named(name);
    uint8_t *quote = bytes;
    for (size_t i = 0; i < CUTS; i++) {
        assert_false(target->run(bytes, size * i / CUTS));
        quote = memchr(quote, '"', size - (size_t)(quote - bytes));
        assert_non_null(quote);
        *quote = '9';
        assert_false(target->run(bytes, size));
        *quote++ = '"';
    }
}

static void damaged_files_are_refused_or_usable(void **state) {
    (void)state;
    static const char *const files[][2] = {
        {"safetensors", "tests/data/family/opt/model.safetensors"},
        {"config", "tests/data/family/llama3/config.json"},
        {"tokenizer", "tests/data/token/llama3/tokenizer.json"},
        {"plan", "tests/data/format-1/plan.json"},
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        size_t size;
        uint8_t *bytes = read_bytes(source_path(files[i][1]).text, &size);
        check_damaged(files[i][0], bytes, size);
        check_broken_json(files[i][0], bytes, size);
        free(bytes);
    }
    /* One key, then one block of Q8_0 at byte 96. */
    uint8_t gguf[96 + 34] = "GGUF\3\0\0\0\1\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0"
                            "\1\0\0\0\0\0\0\0k\10\0\0\0\1\0\0\0\0\0\0\0v"
                            "\1\0\0\0\0\0\0\0t\1\0\0\0\40\0\0\0\0\0\0\0\10";
    check_damaged("gguf", gguf, sizeof gguf);
    for (size_t size = 0; size < sizeof gguf; size++)
        assert_false(target_named("gguf")->run(gguf, size));
    uint8_t scheme[] = "gptq,w4,g64,clip=p99.9,damp=0.1,a8,smooth=0.5";
    check_damaged("scheme", scheme, sizeof scheme - 1);
    uint8_t rows[] = "{\"text\": {\"0\": \"a\\ud83d\"}, \"n\": {\"0\": NaN}}\n"
                     "[{\"messages\": \"[{\\\"content\\\": \\\"b\\\"}]\"}, [1, 2]]";
    check_damaged("rows", rows, sizeof rows - 1);
    uint8_t table[] = "sep=;\nTitle\n\ntext;input_ids\r\n\"a;\n\"\"b\"\"\";\n;[1, 2]\n";
    check_damaged("table", table, sizeof table - 1);
    uint8_t template[] = "{# a #}\n{% for m in messages -%} <|im_start|>{{ m['role'] ~ \"\\n\" }}"
                         "{{ m.content }}<|im_end|>\n{% endfor %}";
    check_damaged("template", template, sizeof template - 1);
    uint8_t chat[] =
        "[{\"role\": \"system\", \"content\": \" /no_think\"}, {\"role\": \"user\", \"content\": "
        "\"\"},"
        "{\"role\": \"assistant\", \"content\": \"<think>\\u3000</think><channel|>\"}]";
    check_damaged("rows", chat, sizeof chat - 1);
    uint8_t selection[] = "first-last !mlp *.self_attn.[qk]*, o_proj";
    check_damaged("selection", selection, sizeof selection - 1);
    uint8_t budget[] = "4.5e1 GiB", least_bits[] = ">=12";
    check_damaged("size", budget, sizeof budget - 1);
    check_damaged("size", least_bits, sizeof least_bits - 1);
}

static void damaged_checkpoints_are_refused_or_usable(void **state) {
    (void)state;
    size_t size;
    uint8_t *lines = read_bytes(source_path("tests/fuzz/checkpoints.jsonl").text, &size);
    for (uint8_t *line = lines; line < lines + size;) {
        size_t length = strcspn((const char *)line, "\n");
        check_damaged("checkpoint", line, length);
        line += length + 1;
    }
    free(lines);
}

static void a_size_that_its_unit_makes_infinite_is_refused(void **state) {
    (void)state;
    const uint8_t size[] = "1e308M";
    assert_false(target_named("size")->run(size, sizeof size - 1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(damaged_files_are_refused_or_usable),
        cmocka_unit_test(damaged_checkpoints_are_refused_or_usable),
        cmocka_unit_test(a_size_that_its_unit_makes_infinite_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
