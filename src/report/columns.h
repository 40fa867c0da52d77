/* The columns of each table that ptqlens prints. */
#pragma once

#include "report/table.h"

extern const Column layer_columns[];
extern const Column result_columns[];
extern const Column evaluation_columns[];
extern const Column plan_columns[];
extern const Column plan_layer_columns[];
extern const Column sensitivity_columns[];
extern const Column export_columns[];
extern const Column run_columns[];
extern const Column group_columns[];
extern const Column run_detail_columns[];
extern const Column cache_columns[];
