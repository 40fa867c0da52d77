/* Systematic sampling of rows, with chances that follow their shares. */
#pragma once

#include <stddef.h>

/* Draws at most `count` of the rows into drawn[], rising, and gives their number: 0 if the shares
 * are not finite. shares[rows], each below 1, become the chances that the rows had. */
size_t ptq_draw_rows(double *shares, size_t rows, size_t count, size_t *drawn);
