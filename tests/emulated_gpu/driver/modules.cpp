// Modules are PTX, as text or inside a fat binary. Machine code cannot be run here.
#include "modules.h"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <sstream>

struct CUlinkState_st {
    std::string ptx;
};

namespace {

const char KERNELS[] = "/emu/kernels/";
const u32 FATBIN_MAGIC = 0xBA55ED50;

struct Fatbin {
    u32 magic;
    u16 version, header_size;
    u64 size;
};

struct FatbinEntry {
    enum { PTX = 1, LZ4 = 0x2000 };
    u16 kind, version;
    u32 header_size;
    u64 size;
    u32 packed_size, unused[2], architecture;
    u64 name, flags, reserved, unpacked_size;
};

std::string lz4_block(const u8 *input, const u8 *end) {
    const auto length = [&input](size_t nibble) {
        if (nibble == 15) do
                nibble += *input;
            while (*input++ == 255);
        return nibble;
    };
    std::string text;
    while (input < end) {
        const u8 token = *input++;
        const size_t literals = length(token >> 4);
        text.append(input, input + literals);
        input += literals;
        if (input >= end) break;
        const size_t distance = input[0] | input[1] << 8;
        input += 2;
        for (size_t count = length(token & 15) + 4; count--;) text.push_back(text[text.size() - distance]);
    }
    return text;
}

// Returns the newest PTX that the current card may run, or nothing. Where the card would run machine code,
// any PTX stands in for that, since both were compiled from the same source.
std::string ptx_in(const Fatbin *fatbin) {
    const FatbinEntry *best = nullptr, *stand_in = nullptr;
    const int card = capability(current_card());
    bool has_machine_code = false;
    const u8 *start = reinterpret_cast<const u8 *>(fatbin) + fatbin->header_size;
    for (const u8 *at = start; at < start + fatbin->size;) {
        const auto *entry = reinterpret_cast<const FatbinEntry *>(at);
        const int architecture = entry->architecture;
        if (entry->kind != FatbinEntry::PTX) {
            has_machine_code |= architecture / 10 == card / 10 && architecture <= card;
        } else if (architecture > card) {
            stand_in = entry;
        } else if (!best || entry->architecture > best->architecture) {
            best = entry;
        }
        at += entry->header_size + entry->size;
    }
    if (!best && has_machine_code) best = stand_in;
    if (!best) return "";
    const u8 *payload = reinterpret_cast<const u8 *>(best) + best->header_size;
    if (best->flags & FatbinEntry::LZ4) return lz4_block(payload, payload + best->packed_size);
    return std::string(payload, payload + best->size);
}

std::string digest(const std::string &text) { return std::to_string(std::hash<std::string>()(text)); }

void translate(const CUfunc_st &kernel, const std::string &library) {
    const std::string python = getenv("EMU_PREFIX") ? prefix() + "/bin/python" : "/opt/dlstrata/bin/python3";
    const std::string path = "PATH=" + prefix() + "/bin:/usr/bin:/bin";
    const char *command[] = {
        python.c_str(),  "-ESB", "/emu/source/translator", kernel.module->path.c_str(), kernel.name.c_str(),
        library.c_str(), nullptr};
    const char *environment[] = {path.c_str(), nullptr};
    pid_t child;
    if (!posix_spawn(&child, command[0], nullptr, nullptr, const_cast<char **>(command),
                     const_cast<char **>(environment)))
        waitpid(child, nullptr, 0);
}

// Reads a variable as XLA declares them: `.global .align 64 .b8 name[4] = {0, 0, 128, 63};`.
bool read_global(const std::string &path, const std::string &name, std::vector<u8> &bytes) {
    std::ifstream ptx(path);
    const std::string mark = ".b8 " + name + "[";
    for (std::string line; getline(ptx, line);) {
        const size_t at = line.find(mark);
        if (at == line.npos || line.find(".extern") != line.npos) continue;
        bytes.resize(atol(&line[at + mark.size()]));
        std::istringstream values(line.substr(line.find('{') + 1));
        for (int value, i = 0; values >> value; values.ignore()) bytes.at(i++) = value;
        return true;
    }
    return false;
}

}  // namespace

CUresult prepare(CUfunction kernel) {
    if (!kernel->translation) {
        const std::string library = kernel->module->path + "." + digest(kernel->name) + ".so";
        if (access(library.c_str(), F_OK)) translate(*kernel, library);
        void *handle = dlopen(library.c_str(), RTLD_NOW);
        if (!handle) {
            fault("cannot translate " + kernel->name + " in " + kernel->module->path);
            return CUDA_ERROR_INVALID_PTX;
        }
        kernel->translation = static_cast<Translation *>(dlsym(handle, "translation"));
        note("kernel on card %d: %.100s", current_card(), kernel->name.c_str());
    }
    // At each launch, since modules with the same text share one library.
    for (const Global *global = kernel->translation->globals; global->name; global++)
        if (kernel->module->globals.count(global->name))
            *global->address = reinterpret_cast<void *>(kernel->module->globals[global->name].first);
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    TRY(require_context());
    const auto *fatbin = static_cast<const Fatbin *>(image);
    const bool is_fatbin = fatbin->magic == FATBIN_MAGIC;
    const std::string ptx = is_fatbin ? ptx_in(fatbin) : static_cast<const char *>(image);
    const size_t target = ptx.find(".target sm_");
    if (target == ptx.npos ||
        (!is_fatbin && atoi(&ptx[target + strlen(".target sm_")]) > capability(current_card()))) {
        fault("a module has no PTX for this card");
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    }
    // A target such as sm_90a serves only that very card.
    char *suffix;
    const int architecture = strtol(&ptx[target + strlen(".target sm_")], &suffix, 10);
    if (*suffix == 'a' && architecture < capability(current_card())) {
        fault("a module's PTX is for another card only");
        return CUDA_ERROR_INVALID_PTX;
    }
    const std::string path = KERNELS + digest(ptx) + ".ptx";
    if (access(path.c_str(), F_OK)) {
        // Containers share the cache, so the file appears only when it is whole.
        std::string scratch = path + ".XXXXXX";
        close(mkstemp(&scratch[0]));
        std::ofstream(scratch) << ptx.c_str();
        rename(scratch.c_str(), path.c_str());
    }
    *module = new CUmod_st{path, {}};
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadFatBinary(CUmodule *module, const void *image) {
    return cuModuleLoadData(module, image);
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned, CUjit_option *, void **) {
    return cuModuleLoadData(module, image);
}

CUresult cuModuleGetFunction(CUfunction *kernel, CUmodule module, const char *name) {
    *kernel = new CUfunc_st{module, name, nullptr};
    return require_context();
}

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule module, const char *name) {
    TRY(require_context());
    if (!module->globals.count(name)) {
        std::vector<u8> bytes;
        CUdeviceptr start;
        if (!read_global(module->path, name, bytes)) return CUDA_ERROR_NOT_FOUND;
        // XLA checks that a constant is in the card's memory, and aligned as that is.
        TRY(cuMemAlloc(&start, std::max<size_t>(bytes.size(), 1)));
        memcpy(reinterpret_cast<void *>(start), bytes.data(), bytes.size());
        module->globals[name] = {start, bytes.size()};
    }
    if (address) *address = module->globals[name].first;
    if (size) *size = module->globals[name].second;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction) {
    *value = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024
             : attribute == CU_FUNC_ATTRIBUTE_NUM_REGS            ? 32
                                                                  : 0;
    return require_init();
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction, int threads, size_t) {
    *blocks = std::min(32, 2048 / threads);
    return require_init();
}

SUCCEEDS(cuFuncSetAttribute)
SUCCEEDS(cuFuncSetCacheConfig)
SUCCEEDS(cuModuleUnload)

// Linking joins the texts, and the "cubin" that it returns is still PTX.
CUresult cuLinkCreate(unsigned, CUjit_option *, void **, CUlinkState *state) {
    *state = new CUlinkState_st;
    return require_context();
}

CUresult cuLinkAddData(CUlinkState state, CUjitInputType, void *data, size_t size, const char *, unsigned,
                       CUjit_option *, void **) {
    const char *text = static_cast<char *>(data);
    state->ptx.append(text, strnlen(text, size));
    return require_context();
}

CUresult cuLinkComplete(CUlinkState state, void **cubin, size_t *size) {
    *cubin = &state->ptx[0];
    *size = state->ptx.size() + 1;
    return require_context();
}

CUresult cuLinkDestroy(CUlinkState state) {
    delete state;
    return require_init();
}

// libgpuarray calls these two by the names that they had before CUDA 6.5.
#undef cuLinkCreate
#undef cuLinkAddData
extern "C" {
decltype(cuLinkCreate_v2) cuLinkCreate __attribute__((alias("cuLinkCreate_v2")));
decltype(cuLinkAddData_v2) cuLinkAddData __attribute__((alias("cuLinkAddData_v2")));
}
