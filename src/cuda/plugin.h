/* What this folder offers the _cuda module, free of CUDA's headers. */
#ifndef CS_CUDA_PLUGIN_H
#define CS_CUDA_PLUGIN_H

#include "backend/backend.h"

extern const cs_plugin cs_cuda_plugin;

enum { CS_CUDA_LIBRARIES = 4 };

typedef struct {
    const char *name;
    int parts[3];
} cs_library_version;

void cs_cuda_versions(cs_library_version versions[CS_CUDA_LIBRARIES]);

#endif
