#pragma once

#include <map>
#include <vector>

#include "../kernel.h"
#include "cards.h"

struct CUmod_st {
    std::string path;  // of its PTX
    // The address and size of each variable that the host has asked for.
    std::map<std::string, std::pair<CUdeviceptr, size_t>> globals;
};

struct CUfunc_st {
    CUmodule module;
    std::string name;
    const Translation *translation;
};

// Translates and compiles the kernel at its first launch, unless the cache has it.
CUresult prepare(CUfunction kernel);
