// This library is preloaded. The real cuBLAS, cuDNN and the rest are still found and loaded, and only the
// calls that need a card come here. A preload reaches linked calls, and this file redirects the other kinds.
#include "interpose.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

namespace {

using Lookup = void *(*)(void *, const char *);

Lookup real_dlsym() {
    static Lookup found;
    if (!found) found = reinterpret_cast<Lookup>(dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5"));
    return found;
}

// Returns this library's function of that name, if it has one.
void *replacement(const char *name) {
    if (strncmp(name, "cu", 2) && strncmp(name, "__cuda", 6)) return nullptr;
    Dl_info self, owner;
    dladdr(reinterpret_cast<void *>(replacement), &self);
    void *function = real_dlsym()(RTLD_DEFAULT, name);
    return function && dladdr(function, &owner) && owner.dli_fbase == self.dli_fbase ? function : nullptr;
}

__attribute__((noinline)) void *replacement_in(void *library, const char *name) {
    void *function = library == RTLD_NEXT ? nullptr : replacement(name);
    return function && real_dlsym()(library, name) ? function : nullptr;
}

const char JUMP[] = {'\xff', '\x25', 0, 0, 0, 0};  // to the address that follows

void redirect(char *code, void *target) {
    mprotect(reinterpret_cast<void *>(uintptr_t(code) & ~4095ul), 8192, PROT_READ | PROT_WRITE | PROT_EXEC);
    memcpy(code, JUMP, sizeof JUMP);
    memcpy(code + sizeof JUMP, &target, sizeof target);
}

void redirect_local_functions(const char *file, char *loaded) {
    const auto *header = reinterpret_cast<const Elf64_Ehdr *>(file);
    const auto *sections = reinterpret_cast<const Elf64_Shdr *>(file + header->e_shoff);
    for (const Elf64_Shdr *table = sections; table < sections + header->e_shnum; table++) {
        if (table->sh_type != SHT_SYMTAB) continue;
        const auto *symbols = reinterpret_cast<const Elf64_Sym *>(file + table->sh_offset);
        for (const Elf64_Sym *symbol = symbols; symbol < symbols + table->sh_info; symbol++) {
            if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_size < sizeof JUMP + sizeof(void *))
                continue;
            if (void *target = replacement(file + sections[table->sh_link].sh_offset + symbol->st_name))
                redirect(loaded + symbol->st_value, target);
        }
    }
}

}  // namespace

void *real_function(const std::string &library, const char *name) {
    void *handle = dlopen(library.c_str(), RTLD_LAZY);
    if (void *function = handle ? real_dlsym()(handle, name) : nullptr) return function;
    fault(std::string("cannot find ") + name + " in " + library);
    abort();
}

// The last line must compile to a tail call, so that RTLD_NEXT still means the library after the caller's.
// Under its own name the function would be noexcept, which prevents that.
extern "C" void *redirecting_dlsym(void *library, const char *name) __asm__("dlsym");
void *redirecting_dlsym(void *library, const char *name) {
    if (void *function = replacement_in(library, name)) return function;
    return real_dlsym()(library, name);
}

// TensorFlow 1.15 links the CUDA runtime statically. Each library calls this hook before its constructors
// run.
extern "C" void __gmon_start__() {
    Dl_info caller;
    if (!dladdr(__builtin_return_address(0), &caller) ||
        !strstr(caller.dli_fname, "_pywrap_tensorflow_internal"))
        return;
    const int descriptor = open(caller.dli_fname, O_RDONLY);
    const size_t size = lseek(descriptor, 0, SEEK_END);
    void *file = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    redirect_local_functions(static_cast<char *>(file), static_cast<char *>(caller.dli_fbase));
    munmap(file, size);
    close(descriptor);
}
