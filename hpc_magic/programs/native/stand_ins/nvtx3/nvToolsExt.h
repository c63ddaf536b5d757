// Used where the toolkit has no NVTX.
#include "../nvToolsExt.h"
