#include "formats/blocks.h"

#include <math.h>
#include <string.h>

#include "formats/float_formats.h"

enum { F16_INFINITY = 0x7C00 };

float ptq_round_to_f16(float value) {
    int exponent;
    frexpf(value, &exponent);
    int last_place = (exponent < -13 ? -13 : exponent) - 11;
    float rounded = ldexpf(rintf(ldexpf(value, -last_place)), last_place);
    return fabsf(rounded) > 65504 ? INFINITY : rounded;
}

/* Scaled by 2⁻¹¹², a finite F16 value has its own bits in the middle of a float's. */
void ptq_field_f16(PtqBlockFields *fields, float *value, float sign, size_t byte) {
    uint32_t bits, half;
    if (fields->source) {
        half = fields->source[byte] | (uint32_t)fields->source[byte + 1] << 8;
        bits = (half & 0x8000) << 16 | (half & 0x7FFF) << 13;
        memcpy(value, &bits, sizeof bits);
        *value = (half & F16_INFINITY) == F16_INFINITY ? NAN : *value * 0x1p112F * sign;
        return;
    }
    float scaled = sign * *value * 0x1p-112F;
    memcpy(&bits, &scaled, sizeof bits);
    half = (bits >> 16 & 0x8000) | (bits >> 13 & 0x7FFF);
    fields->target[byte] = (uint8_t)half;
    fields->target[byte + 1] = (uint8_t)(half >> 8);
}

void ptq_field_signed(PtqBlockFields *fields, uint8_t *value, size_t byte) {
    if (fields->source)
        *value = fields->source[byte] ^ 0x80;
    else
        fields->target[byte] = *value ^ 0x80;
}

float ptq_format_level(const PtqFormat *format, unsigned code) {
    if (format->element) {
        unsigned half = 1U << (format->bits - 1),
                 size = code < half ? half - 1 - code : code - half;
        float level = fminf(ptq_float_decode(format->element, size), format->element->largest);
        return code < half ? -level : level;
    }
    return format->levels ? format->levels[code] : (float)((int)code + ptq_first_level(format));
}

PtqLevels ptq_format_levels(const PtqFormat *format) {
    unsigned count = 1U << format->bits;
    /* ggml's kernels take no byte of −128. */
    return (PtqLevels){.first = ptq_format_level(format, 0),
                       .least = ptq_format_level(format, format->bits == 8),
                       .most = ptq_format_level(format, count - 1),
                       .table = format->levels,
                       .count = count,
                       .has_offset = !format->symmetric,
                       .has_free_offset = !format->symmetric && format->block == format->group};
}

/* Makes each value a whole multiple, from `least` to `most`, of one F16 unit, which it returns. */
static float share_unit(const float *values, size_t count, float least, float most,
                        uint8_t *multiples) {
    float unit = ptq_round_to_f16(ptq_signed_peak(values, count) / (least < 0 ? least : most));
    for (size_t i = 0; i < count; i++)
        multiples[i] =
            (uint8_t)(rintf(ptq_clamp(values[i] * ptq_reciprocal(unit), least, most)) - least);
    return unit;
}

void ptq_block_store_grids(const PtqFormat *format, const float *scales, const float *offsets,
                           PtqBlock *block) {
    size_t groups = format->block / format->group;
    if (groups == 1) {
        block->unit = ptq_round_to_f16(scales[0]);
        block->offset_unit = ptq_round_to_f16(offsets[0]);
        return;
    }
    float multiples = (float)(1 << format->scale_bits);
    float least = format->symmetric ? -multiples / 2 : 0;
    block->unit = share_unit(scales, groups, least, least + multiples - 1, block->scales);
    block->offset_unit = share_unit(offsets, groups, 0, multiples - 1, block->offsets);
}

PtqGroupGrid ptq_block_grid(const PtqFormat *format, const PtqBlock *block, size_t group) {
    PtqLevels levels = ptq_format_levels(format);
    PtqGroupGrid grid = {block->unit, block->offset_unit, levels.least, levels.most};
    if (format->block > format->group) {
        grid.scale *=
            (float)(block->scales[group] - (format->symmetric ? 1 << (format->scale_bits - 1) : 0));
        grid.offset *= (float)block->offsets[group];
    }
    return grid;
}

void ptq_block_values(const PtqFormat *format, const PtqBlock *block, float *values) {
    const float *table = format->levels;
    int first = ptq_first_level(format);
    for (size_t g = 0, start = 0; start < format->block; g++, start += format->group) {
        PtqGroupGrid grid = ptq_block_grid(format, block, g);
        for (size_t i = start; i < start + format->group; i++) {
            uint8_t code = block->codes[i];
            values[i] = grid.offset + grid.scale * (table ? table[code] : (float)(code + first));
        }
    }
}

void ptq_block_encode(const PtqFormat *format, const PtqBlock *block, uint8_t *bytes) {
    memset(bytes, 0, format->block_bytes);
    format->layout(&(PtqBlockFields){(PtqBlock *)block, .target = bytes});
}

void ptq_block_unpack(const PtqFormat *format, const uint8_t *bytes, PtqBlock *block) {
    *block = (PtqBlock){0};
    format->layout(&(PtqBlockFields){block, .source = bytes});
}

void ptq_format_decode(const PtqFormat *format, const uint8_t *bytes, size_t count, float *values) {
#pragma omp parallel for if (count > 1024)
    for (size_t i = 0; i < count; i++) {
        if (format->element) {
            ptq_float_block_values(format, bytes + i * format->block_bytes,
                                   values + i * format->block);
            continue;
        }
        PtqBlock block;
        ptq_block_unpack(format, bytes + i * format->block_bytes, &block);
        ptq_block_values(format, &block, values + i * format->block);
    }
}
