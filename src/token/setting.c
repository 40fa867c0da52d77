#include "token/setting.h"

#include <string.h>

bool setting_is_absent(const json_t *value) {
    return !value || json_is_null(value);
}

bool setting_require_off(const json_t *object, const char *key, Error *error) {
    const json_t *value = json_object_get(object, key);
    bool off = setting_is_absent(value) || json_is_false(value) ||
               (json_is_number(value) && json_number_value(value) == 0) ||
               (json_is_string(value) && json_string_length(value) == 0);
    return off || error_set(error, "the setting %s is not supported", key);
}

bool setting_refuse_type(const json_t *component, const char *role, Error *error) {
    return error_set(error, "the %s %s is not supported", role,
                     json_text_or(component, "type", "without a type"));
}

bool setting_has_type(const json_t *component, const char *type) {
    return strcmp(json_text_or(component, "type", ""), type) == 0;
}
