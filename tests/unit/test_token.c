#include "support.h"

#include <stdlib.h>

#include "base/json.h"
#include "base/memory.h"
#include "token/tokenizer.h"

static Tokenizer *open_source(const char *folder) {
    Error error;
    Tokenizer *tokenizer = tokenizer_open(source_path(folder).text, &error);
    assert_ok(tokenizer != NULL, &error);
    return tokenizer;
}

static TokenList encode(const Tokenizer *tokenizer, const char *text, size_t length) {
    TokenList list = {0};
    Error error;
    assert_ok(tokenizer_encode(tokenizer, text, length, &list, &error), &error);
    return list;
}

static void ids_equal_the_tokenizers_library(void **state) {
    (void)state;
    Error error;
    json_t *expected = json_read_object(source_path("tests/data/token/expected.json").text, &error);
    assert_ok(expected != NULL, &error);
    json_t *texts = json_object_get(expected, "texts"), *wanted;
    json_t *tokenizers = json_object_get(expected, "tokenizers");
    assert_true(json_array_size(texts) > 0 && json_object_size(tokenizers) > 0);
    const char *folder;
    json_object_foreach(tokenizers, folder, wanted) {
        Tokenizer *tokenizer = open_source(folder);
        assert_int_equal(tokenizer_bos(tokenizer),
                         json_integer_value(json_object_get(wanted, "bos")));
        for (size_t i = 0; i < json_array_size(texts); i++) {
            const json_t *text = json_array_get(texts, i);
            const json_t *ids = json_array_get(json_object_get(wanted, "ids"), i);
            TokenList list = encode(tokenizer, json_string_value(text), json_string_length(text));
            bool same = list.count == json_array_size(ids);
            for (size_t k = 0; same && k < list.count; k++)
                same = list.ids[k] == json_integer_value(json_array_get(ids, k));
            if (!same)
                fail_msg("%s differs on text %zu", folder, i);
            free(list.ids);
        }
        tokenizer_free(tokenizer);
    }
    json_decref(expected);
}

static void assert_round_trip(const Tokenizer *tokenizer, const char *text, size_t length) {
    TokenList list = encode(tokenizer, text, length);
    char *decoded = test_malloc(length + 2);
    tokenizer_decode(tokenizer, list.ids, list.count, decoded, length + 2);
    assert_memory_equal(decoded, text, length);
    assert_int_equal(decoded[length], '\0');
    test_free(decoded);
    free(list.ids);
}

static void decoding_undoes_encoding(void **state) {
    (void)state;
    Tokenizer *tokenizer = open_source("data/demo/model");
    for (int byte = 0; byte < 0x80; byte++)
        assert_round_trip(tokenizer, (char[]){(char)byte}, 1);
    for (int byte = 0x80; byte < 0xC0; byte++)
        assert_round_trip(tokenizer, (char[]){(char)0xC3, (char)byte}, 2);
    const char *text = "渡船 🌧 the<|endoftext|> end\n";
    assert_round_trip(tokenizer, text, strlen(text));
    tokenizer_free(tokenizer);
}

static void decoding_cuts_to_fit_and_skips_unused_ids(void **state) {
    (void)state;
    Tokenizer *tokenizer = open_source("data/demo/model");
    char out[6];
    const int32_t ids[] = {-1, INT32_MAX, 2048, 0, 0};
    assert_string_equal(tokenizer_decode(tokenizer, ids, COUNT_OF(ids), out, sizeof out), "<|end");
    tokenizer_free(tokenizer);
}

/* Quadratic merging or matching would not end within the test's time limit. */
static void a_megabyte_in_one_word_is_encoded(void **state) {
    (void)state;
    enum { SIZE = 1000000 };
    static char text[1 + SIZE];
    const char *const folders[] = {"data/demo/model", "tests/data/token/qwen2",
                                   "tests/data/token/llama3", "tests/data/token/metaspace_first"};
    const char *const units[] = {"there", " ", "é", "7", "!"};
    for (size_t f = 0; f < COUNT_OF(folders); f++) {
        Tokenizer *tokenizer = open_source(folders[f]);
        for (size_t u = 0; u < COUNT_OF(units); u++) {
            size_t period = strlen(units[u]);
            text[0] = ' '; /* so that Metaspace adds none */
            for (size_t i = 0; i < SIZE; i++)
                text[1 + i] = units[u][i % period];
            assert_round_trip(tokenizer, text, 1 + SIZE);
        }
        tokenizer_free(tokenizer);
    }
}

static void a_megabyte_of_marks_is_put_in_order(void **state) {
    (void)state;
    enum { PAIRS = 250000, MARK = 2 };
    static const char ABOVE[] = "\u0301", BELOW[] = "\u0323";
    static char text[2 * PAIRS * MARK], decoded[sizeof text + 1];
    for (size_t i = 0; i < sizeof text; i += MARK)
        memcpy(text + i, i / MARK % 2 ? BELOW : ABOVE, MARK);
    Tokenizer *tokenizer = open_source("tests/data/token/qwen2");
    TokenList list = encode(tokenizer, text, sizeof text);
    tokenizer_decode(tokenizer, list.ids, list.count, decoded, sizeof decoded);
    for (size_t i = 0; i < sizeof text; i += MARK)
        assert_memory_equal(decoded + i, i < sizeof text / 2 ? BELOW : ABOVE, MARK);
    free(list.ids);
    tokenizer_free(tokenizer);
}

static void sentencepiece_tokens_decode_to_spaces_and_bytes(void **state) {
    (void)state;
    Tokenizer *tokenizer = open_source("tests/data/token/llama2");
    const char *text = "the  ferry\n渡船 🌧 <0x41>";
    TokenList list = encode(tokenizer, text, strlen(text));
    char out[64];
    assert_string_equal(tokenizer_decode(tokenizer, list.ids, list.count, out, sizeof out),
                        " the  ferry\n渡船 🌧 <0x41>");
    free(list.ids);
    tokenizer_free(tokenizer);
}

static void encoding_appends_and_refuses_other_encodings(void **state) {
    (void)state;
    Tokenizer *tokenizer = open_source("data/demo/model");
    TokenList list = encode(tokenizer, "a", 1);
    Error error;
    assert_ok(tokenizer_encode(tokenizer, "b", 1, &list, &error), &error);
    assert_false(tokenizer_encode(tokenizer, "caf\xE9", 4, &list, &error));
    assert_contains(error.message, "not UTF-8 at byte 3");
    char out[8];
    assert_string_equal(tokenizer_decode(tokenizer, list.ids, list.count, out, sizeof out), "ab");
    free(list.ids);
    tokenizer_free(tokenizer);
}

/* JSON written with apostrophes for quotes. */
static json_t *parse(const char *source) {
    char text[512] = {0};
    for (size_t i = 0; source[i] && i + 1 < sizeof text; i++)
        text[i] = source[i] == '\'' ? '"' : source[i];
    json_t *value = json_loads(text, 0, NULL);
    assert_non_null(value);
    return value;
}

static Tokenizer *open_changed(const char *change, Error *error) {
    json_t *root = parse("{'pre_tokenizer': {'type': 'ByteLevel'}, 'model': {'type': 'BPE',"
                         "'vocab': {'a': 0, 'b': 1, 'ab': 2}, 'merges': ['a b']}}");
    json_t *changes = parse(change);
    json_object_update_recursive(root, changes);
    assert_int_equal(json_dump_file(root, scratch_path("tokenizer.json").text, 0), 0);
    json_decref(changes);
    json_decref(root);
    return tokenizer_open(scratch_path(".").text, error);
}

static void bad_or_unsupported_files_are_refused_by_name(void **state) {
    (void)state;
    static const char *const CASES[][2] = {
        {"{'model': {'type': 'Unigram'}}", "Unigram"},
        {"{'model': {'dropout': 0.1}}", "dropout"},
        {"{'model': {'byte_fallback': true}}", "byte_fallback"},
        {"{'model': {'end_of_word_suffix': '</w>'}}", "end_of_word_suffix"},
        {"{'model': {'vocab': []}}", "model.vocab"},
        {"{'model': {'vocab': {'a': -1}}}", "id of token \"a\""},
        {"{'model': {'vocab': {'a': 4294967296}}}", "id of token \"a\""},
        {"{'model': {'vocab': {'a': 0.5}}}", "id of token \"a\""},
        {"{'model': {'merges': ['ab']}}", "merge 1 is not a pair"},
        {"{'model': {'merges': ['a b', ['a', 1]]}}", "merge 2 is not a pair"},
        {"{'model': {'merges': ['b a']}}", "token that is missing"},
        {"{'added_tokens': [{'content': ''}]}", "added token 1"},
        {"{'normalizer': {'type': 'Replace', 'pattern': {'Regex': 'a'}}}", "Replace"},
        {"{'normalizer': {'type': 'Sequence', 'normalizers': [{'type': 'Nmt'}]}}", "Nmt"},
        {"{'pre_tokenizer': {'type': 'Whitespace'}}", "Whitespace"},
        {"{'pre_tokenizer': {'type': 'Split', 'pattern': {'String': 'a'}, 'behavior': 'Odd'}}",
         "Odd"},
        {"{'pre_tokenizer': {'type': 'Split', 'pattern': {'Regex': '[a[b]]'}, 'behavior': "
         "'Isolated'}}",
         "class inside a class"},
        {"{'pre_tokenizer': {'type': 'Metaspace', 'replacement': '_', 'prepend_scheme': 'last'}}",
         "last"},
        {"{'pre_tokenizer': {'type': 'Sequence', 'pretokenizers':"
         "[{'type': 'ByteLevel'}, {'type': 'Digits'}]}}",
         "after ByteLevel"},
        {"{'post_processor': {'type': 'BertProcessing'}}", "BertProcessing"},
        {"{'post_processor': {'type': 'TemplateProcessing', 'single':"
         "[{'SpecialToken': {'id': 's'}}], 'special_tokens': {'s': {'ids': [3]}}}}",
         "no valid id"},
        {"{'decoder': {'type': 'CTC'}}", "CTC"},
    };
    Error error;
    Tokenizer *unchanged = open_changed("{}", &error);
    assert_ok(unchanged != NULL, &error);
    tokenizer_free(unchanged);
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        assert_null(open_changed(CASES[i][0], &error));
        assert_contains(error.message, "tokenizer.json: ");
        assert_contains(error.message, CASES[i][1]);
    }
    assert_null(tokenizer_open(scratch_path("absent").text, &error));
    assert_contains(error.message, "absent/tokenizer.json");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ids_equal_the_tokenizers_library),
        cmocka_unit_test(decoding_undoes_encoding),
        cmocka_unit_test(decoding_cuts_to_fit_and_skips_unused_ids),
        cmocka_unit_test(a_megabyte_in_one_word_is_encoded),
        cmocka_unit_test(a_megabyte_of_marks_is_put_in_order),
        cmocka_unit_test(sentencepiece_tokens_decode_to_spaces_and_bytes),
        cmocka_unit_test(encoding_appends_and_refuses_other_encodings),
        cmocka_unit_test(bad_or_unsupported_files_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
