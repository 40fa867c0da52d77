#include "format/safetensors.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/memory.h"

enum { HEADER_LIMIT = 16000000 };

static const struct {
    const char *name;
    size_t bits;
    Dtype dtype;
} dtypes[] = {
    {"F32", 32, DTYPE_F32},      {"F16", 16, DTYPE_F16},      {"BF16", 16, DTYPE_BF16},
    {"F64", 64, DTYPE_OTHER},    {"C64", 64, DTYPE_OTHER},    {"BOOL", 8, DTYPE_OTHER},
    {"I8", 8, DTYPE_OTHER},      {"U8", 8, DTYPE_OTHER},      {"I16", 16, DTYPE_OTHER},
    {"U16", 16, DTYPE_OTHER},    {"I32", 32, DTYPE_OTHER},    {"U32", 32, DTYPE_OTHER},
    {"I64", 64, DTYPE_OTHER},    {"U64", 64, DTYPE_OTHER},    {"F8_E4M3", 8, DTYPE_OTHER},
    {"F8_E5M2", 8, DTYPE_OTHER}, {"F8_E8M0", 8, DTYPE_OTHER}, {"F6_E2M3", 6, DTYPE_OTHER},
    {"F6_E3M2", 6, DTYPE_OTHER}, {"F4", 4, DTYPE_OTHER},
};

static bool read_size(const json_t *value, size_t *size) {
    *size = (size_t)json_integer_value(value);
    return json_is_integer(value) && json_integer_value(value) >= 0;
}

static bool read_shape(Tensor *tensor, const json_t *shape, Error *error) {
    tensor->rank = json_array_size(shape);
    if (!json_is_array(shape) || tensor->rank > TENSOR_MAX_RANK)
        return error_set(error, "its shape is not a list of at most %d sizes", TENSOR_MAX_RANK);
    tensor->elements = 1;
    for (size_t i = 0; i < tensor->rank; i++)
        if (!read_size(json_array_get(shape, i), &tensor->shape[i]) ||
            __builtin_mul_overflow(tensor->elements, tensor->shape[i], &tensor->elements))
            return error_set(error, "its shape is not valid");
    return true;
}

static bool read_entry(Tensor *tensor, const json_t *entry, MappedFile data, Error *error) {
    const char *dtype = json_text_or(entry, "dtype", "");
    size_t type = 0;
    while (type < COUNT_OF(dtypes) && strcmp(dtypes[type].name, dtype) != 0)
        type++;
    if (type == COUNT_OF(dtypes))
        return error_set(error, "unknown dtype \"%s\"", dtype);
    tensor->dtype = dtypes[type].dtype;
    tensor->dtype_name = dtypes[type].name;
    if (!read_shape(tensor, json_object_get(entry, "shape"), error))
        return false;

    const json_t *offsets = json_object_get(entry, "data_offsets");
    size_t begin, end, bits;
    if (json_array_size(offsets) != 2 || !read_size(json_array_get(offsets, 0), &begin) ||
        !read_size(json_array_get(offsets, 1), &end) || begin > end)
        return error_set(error, "its data_offsets are not valid");
    tensor->bytes = end - begin;
    if (__builtin_mul_overflow(tensor->elements, dtypes[type].bits, &bits) ||
        bits / 8 != tensor->bytes)
        return error_set(error, "its shape does not match its %zu bytes", tensor->bytes);
    if (end > data.size)
        return error_set(error,
                         "the file is cut off, at least %zu bytes short; download or copy it again",
                         end - data.size);
    tensor->data = data.bytes + begin;
    return true;
}

static int compare_places(const void *left, const void *right) {
    const Tensor *a = left, *b = right;
    if (a->data != b->data)
        return a->data < b->data ? -1 : 1;
    return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

static int compare_names(const void *left, const void *right) {
    return strcmp(((const Tensor *)left)->name, ((const Tensor *)right)->name);
}

/* The format requires the tensors to fill the data exactly. */
static bool check_tiling(Tensor *tensors, size_t count, MappedFile data, Error *error) {
    qsort(tensors, count, sizeof *tensors, compare_places);
    const unsigned char *next = data.bytes;
    for (size_t i = 0; i < count; i++) {
        if (tensors[i].data != next)
            return error_set(error, "tensor %s overlaps another or follows a gap", tensors[i].name);
        next += tensors[i].bytes;
    }
    if (next != data.bytes + data.size)
        return error_set(error, "%zu stray bytes follow the last tensor",
                         (size_t)(data.bytes + data.size - next));
    return true;
}

static bool read_entries(TensorSet *set, json_t *header, const char *path, MappedFile data,
                         Error *error) {
    size_t first = set->count;
    if (!memory_reserve(&set->tensors, &set->capacity, first + json_object_size(header) + 1,
                        sizeof(Tensor), error))
        return false;
    const char *name;
    json_t *entry;
    json_object_foreach(header, name, entry) {
        if (strcmp(name, "__metadata__") == 0)
            continue;
        if (strlen(name) > TENSOR_MAX_NAME)
            return error_set(error, "a tensor's name is longer than %d bytes", TENSOR_MAX_NAME);
        Tensor tensor = {.file = path};
        if (!read_entry(&tensor, entry, data, error))
            return error_about(error, "tensor %s", name);
        if (!(tensor.name = memory_printf(error, "%s", name)))
            return false;
        set->tensors[set->count++] = tensor;
    }
    return check_tiling(set->tensors + first, set->count - first, data, error);
}

/* The file has at least ten bytes. */
static bool refuse_other_format(MappedFile map, Error *error) {
    static const char *const formats[][2] = {
        {"version ht", "a Git LFS pointer, not the weights; run `git lfs pull` in that folder"},
        {"GGUF", "a GGUF file; " GGUF_ADVICE},
        {"PK\3\4", "a PyTorch archive; " PICKLE_ADVICE},
        {"\x80\2", "a PyTorch pickle; " PICKLE_ADVICE},
        {"<", "a web page, not the weights; download the file itself"},
    };
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (memcmp(map.bytes, formats[i][0], strlen(formats[i][0])) == 0)
            return error_set(error, "this is %s", formats[i][1]);
    return error_set(error, "not a safetensors file");
}

static bool read_header(TensorSet *set, const TensorFile *file, Error *error) {
    uint64_t length;
    MappedFile map = file->map;
    if (map.size < sizeof length + 2)
        return error_set(error, "the file is %s", map.size ? "cut off in its header" : "empty");
    memcpy(&length, map.bytes, sizeof length);
    length = le64toh(length);
    const unsigned char *text = map.bytes + sizeof length;
    if (text[0] != '{' || memcmp(map.bytes, "GGUF", 4) == 0)
        return refuse_other_format(map, error);
    if (length > HEADER_LIMIT)
        return error_set(error, "its header of %" PRIu64 " bytes is above the limit of %d MB",
                         length, HEADER_LIMIT / 1000000);
    if (length > map.size - sizeof length)
        return error_set(error, "the file is cut off in its header; download or copy it again");

    json_error_t problem;
    json_t *header = json_loadb((const char *)text, length, JSON_REJECT_DUPLICATES, &problem);
    if (!header)
        return error_set(error, "its header is not valid JSON: %s", problem.text);
    MappedFile data = {text + length, map.size - sizeof length - length};
    bool ok = read_entries(set, header, file->path, data, error);
    json_decref(header);
    return ok;
}

bool tensors_add_file(TensorSet *set, const char *path, Error *error) {
    if (!memory_reserve(&set->files, &set->file_capacity, set->file_count + 1, sizeof(TensorFile),
                        error))
        return false;
    TensorFile *file = &set->files[set->file_count++];
    *file = (TensorFile){.path = memory_printf(error, "%s", path)};
    if (!file->path || !file_map(&file->map, path, error))
        return false;
    if (!read_header(set, file, error))
        return error_about(error, "%s", path);

    qsort(set->tensors, set->count, sizeof(Tensor), compare_names);
    for (size_t i = 1; i < set->count; i++)
        if (compare_names(&set->tensors[i - 1], &set->tensors[i]) == 0)
            return error_set(error, "%s: tensor %s is also in another shard", path,
                             set->tensors[i].name);
    return true;
}

static bool has_file(const TensorSet *set, const char *path) {
    for (size_t i = 0; i < set->file_count; i++)
        if (strcmp(set->files[i].path, path) == 0)
            return true;
    return false;
}

static bool add_shards(TensorSet *set, const char *folder, const char *index, json_t *map,
                       Error *error) {
    if (json_object_size(map) == 0)
        return error_set(error, "%s: it has no weight_map", index);
    const char *name;
    json_t *value;
    json_object_foreach(map, name, value) {
        const char *shard = json_string_value(value);
        if (!shard || !path_is_plain_name(shard))
            return error_set(error, "%s: the shard of %s is not a plain file name", index, name);
        Path path;
        if (!path_format(&path, error, "%s/%s", folder, shard))
            return false;
        if (has_file(set, path.text))
            continue;
        if (!path_exists(path.text))
            return error_set(error,
                             "%s: the index names this shard and the folder lacks it; "
                             "download or copy it again",
                             path.text);
        if (!tensors_add_file(set, path.text, error))
            return false;
    }
    return true;
}

bool tensors_add_index(TensorSet *set, const char *folder, const char *index_name, Error *error) {
    Path path;
    if (!path_format(&path, error, "%s/%s", folder, index_name))
        return false;
    json_t *index = json_read_object(path.text, error);
    bool ok =
        index && add_shards(set, folder, path.text, json_object_get(index, "weight_map"), error);
    json_decref(index);
    return ok;
}

void tensors_free(TensorSet *set) {
    for (size_t i = 0; i < set->count; i++)
        free(set->tensors[i].name);
    for (size_t i = 0; i < set->file_count; i++) {
        file_unmap(&set->files[i].map);
        free(set->files[i].path);
    }
    free(set->tensors);
    free(set->files);
    *set = (TensorSet){0};
}

const Tensor *tensors_find(const TensorSet *set, const char *name) {
    Tensor key = {.name = (char *)name};
    return set->count ? bsearch(&key, set->tensors, set->count, sizeof key, compare_names) : NULL;
}
