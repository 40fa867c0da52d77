/* Settings of tokenizer.json that we lack. Ignoring one would give wrong ids without a sign. */
#pragma once

#include "base/json.h"

/* Fails unless `key` is absent, null, false, zero or an empty string. */
bool setting_require_off(const json_t *object, const char *key, Error *error);

/* Always fails, naming the component's role, such as "normalizer", and its type. */
bool setting_refuse_type(const json_t *component, const char *role, Error *error);

bool setting_has_type(const json_t *component, const char *type);
bool setting_is_absent(const json_t *value);
