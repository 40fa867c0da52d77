#include "format/config.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void config_fail(Config config, const char *format, ...) {
    if (*config.failed)
        return;
    *config.failed = true;
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    error_set(config.error, "%s", message);
}

static const json_t *find(Config config, const char *key) {
    const json_t *value = json_object_get(config.object, key);
    return json_is_null(value) ? NULL : value;
}

void config_refuse(Config config, const char *key) {
    char *value = json_dumps(json_object_get(config.object, key), JSON_ENCODE_ANY);
    config_fail(config, "the setting %s = %.200s is not supported", key, value ? value : "null");
    free(value);
}

bool config_has(Config config, const char *key) {
    return find(config, key) != NULL;
}

size_t config_size(Config config, const char *key, size_t fallback) {
    const json_t *value = find(config, key);
    if (!value && fallback != CONFIG_REQUIRED)
        return fallback;
    double size = json_number_value(value);
    if (size >= 1 && size <= CONFIG_SIZE_LIMIT && size == floor(size))
        return (size_t)size;
    if (value)
        config_fail(config, "%s must be a whole number from 1 to %d", key, CONFIG_SIZE_LIMIT);
    else
        config_fail(config, "%s is missing", key);
    return 1;
}

double config_number(Config config, const char *key, double fallback) {
    const json_t *value = find(config, key);
    if (!value && fallback != CONFIG_REQUIRED)
        return fallback;
    if (json_number_value(value) > 0)
        return json_number_value(value);
    config_fail(config, value ? "%s must be a positive number" : "%s is missing", key);
    return 1;
}

bool config_flag(Config config, const char *key, bool fallback) {
    const json_t *value = find(config, key);
    if (value && !json_is_boolean(value))
        config_fail(config, "%s must be true or false", key);
    return value ? json_is_true(value) : fallback;
}

const char *config_text(Config config, const char *key, const char *fallback) {
    const json_t *value = find(config, key);
    if (value && !json_is_string(value))
        config_fail(config, "%s must be a string", key);
    return json_is_string(value) ? json_string_value(value) : fallback;
}

Config config_section(Config config, const char *key) {
    const json_t *value = find(config, key);
    if (value && !json_is_object(value))
        config_fail(config, "%s must be an object", key);
    config.object = value;
    return config;
}
