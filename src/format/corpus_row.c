#include "format/corpus_row.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

/* The first that a row has is read. */
static const char *const USUAL_FIELDS[] = {"input_ids",     "text",         "messages",
                                           "conversations", "conversation", "instruction"};
static const char *const ALPACA_FIELDS[] = {"instruction", "input", "context", "output",
                                            "response"};
/* Where a message, or a part of one, keeps its words. */
static const char *const CONTENT_FIELDS[] = {"content", "value", "text"};

/* Tables with mixed rows are saved with null in the fields that a row does not use. */
static const char *first_filled(const json_t *object, const char *const *keys, size_t count) {
    const char *null_key = NULL;
    for (size_t i = 0; i < count; i++) {
        const json_t *value = json_object_get(object, keys[i]);
        if (value && !json_is_null(value))
            return keys[i];
        null_key = value ? keys[i] : null_key;
    }
    return null_key;
}

static const char *field_of(const RowReader *reader, const json_t *row) {
    return reader->field ? first_filled(row, &reader->field, 1)
                         : first_filled(row, USUAL_FIELDS, COUNT_OF(USUAL_FIELDS));
}

bool corpus_row_is_known(const RowReader *reader, const json_t *row) {
    return field_of(reader, row) != NULL;
}

/* `mask` is the row's attention_mask, or NULL: zeros in it mark padding. */
static bool read_ids(RowReader *reader, const json_t *ids, const json_t *mask, Error *error) {
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const json_t *item = json_array_get(ids, i), *flag = json_array_get(mask, i);
        double id = json_is_number(item) ? json_number_value(item) : -1;
        if (json_is_array(item)) {
            if (!read_ids(reader, item, flag, error))
                return false;
        } else if (!json_is_false(flag) &&
                   !(json_is_number(flag) && json_number_value(flag) == 0)) {
            if (id < 0 || id != floor(id))
                return error_set(error, "item %zu is not a token id", i + 1);
            reader->has_content = true;
            if (!reader->sink->id(reader->sink->context, id, error))
                return false;
        }
    }
    return true;
}

static bool holds_numbers(const json_t *value) {
    const json_t *first = json_array_get(value, 0);
    return first && (json_is_number(first) || holds_numbers(first));
}

/* Text, a message, a part of one, or a list of these. */
static bool read_words(RowReader *reader, const json_t *value, Error *error) {
    if (json_is_string(value)) {
        const char *text = json_string_value(value);
        size_t length = json_string_length(value);
        if (strspn(text, " \t\r\n") == length)
            return true;
        reader->has_content = true;
        return reader->sink->text(reader->sink->context, text, length, error);
    }
    if (json_is_object(value)) {
        const char *key = first_filled(value, CONTENT_FIELDS, COUNT_OF(CONTENT_FIELDS));
        if (key)
            return read_words(reader, json_object_get(value, key), error);
        /* An image, or a call of a tool, has no words. */
        return json_object_get(value, "type") || json_object_get(value, "tool_calls") ||
               error_set(error, "a message has no \"content\"");
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!read_words(reader, json_array_get(value, i), error))
            return false;
    return json_is_array(value) || json_is_null(value) ||
           error_set(error, "expected text, messages or a list of token ids");
}

static bool read_value(RowReader *reader, const json_t *value, const json_t *mask, Error *error) {
    return holds_numbers(value) ? read_ids(reader, value, mask, error)
                                : read_words(reader, value, error);
}

static bool read_field(RowReader *reader, const json_t *row, const char *key, Error *error) {
    const json_t *value = json_object_get(row, key), *mask = json_object_get(row, "attention_mask");
    bool ok = true;
    if (strcmp(key, "input_ids") == 0 && !json_is_null(value))
        ok = json_is_array(value) ? read_ids(reader, value, mask, error)
                                  : error_set(error, "expected a list of token ids");
    else if (value)
        ok = read_value(reader, value, mask, error);
    return ok || error_about(error, "\"%s\"", key);
}

static bool refuse_row(const RowReader *reader, json_t *row, Error *error) {
    char keys[256] = "";
    for (void *at = json_object_iter(row); at; at = json_object_iter_next(row, at)) {
        size_t used = strlen(keys);
        text_format(keys + used, sizeof keys - used, "%s%s", used ? ", " : "",
                    json_object_iter_key(at));
    }
    if (reader->field)
        return error_set(error, "the row has no field \"%s\" (it has: %s)", reader->field,
                         keys[0] ? keys : "none");
    return error_set(error,
                     "the row has no text, messages, instruction or input_ids; choose a field "
                     "with --field (it has: %s)",
                     keys[0] ? keys : "none");
}

bool corpus_row_read(RowReader *reader, json_t *row, Error *error) {
    bool is_message = json_object_get(row, "role") && json_object_get(row, "content");
    const char *key = field_of(reader, row);
    if (!key && !reader->field && (is_message || !json_is_object(row)))
        return read_value(reader, row, NULL, error);
    if (!key)
        return refuse_row(reader, row, error);
    if (reader->field || strcmp(key, ALPACA_FIELDS[0]) != 0)
        return read_field(reader, row, key, error);
    for (size_t i = 0; i < COUNT_OF(ALPACA_FIELDS); i++)
        if (!read_field(reader, row, ALPACA_FIELDS[i], error))
            return false;
    return true;
}
