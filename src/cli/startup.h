/* What holds for the whole process: its heap, and failures that no caller can be told of. */
#pragma once

void prepare_process(void);
