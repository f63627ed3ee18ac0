/* Stands in for libnvrtc.so beside libgpuarray, which has room for only two digits of a compute capability:
 * it asks for compute_10 on 10.0 and 10.3, and for compute_12 on 12.0 and 12.1, and NVRTC knows neither.
 *
 * The lost minor is taken as 0. That costs nothing: NVRTC only writes PTX, which serves every later minor,
 * and the driver then assembles it for the card itself.
 *
 *     gcc -shared -fPIC nvrtc_shim.c -o libnvrtc.so /usr/local/cuda/lib64/libnvrtc.so.12 -ldl
 *
 * dlsym searches a library's dependencies too, so every other function is the real one.
 */
#define _GNU_SOURCE
#include <ctype.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

enum { NVRTC_ERROR_INTERNAL_ERROR = 11 };
typedef int compile_function(void *program, int count, const char *const *options);

/* Without one reference to the real library, a linker set to --as-needed would drop it. */
extern int nvrtcVersion(int *major, int *minor);
__attribute__((used)) static int (*const keep_real_library)(int *, int *) = nvrtcVersion;

/* NVRTC never served compute 1.x, so "compute_1" and one more digit can only be a cut name. */
static int is_cut(const char *target) {
    return strncmp(target, "compute_1", 9) == 0 && isdigit((unsigned char)target[9]) && target[10] == '\0';
}

int nvrtcCompileProgram(void *program, int count, const char *const *options) {
    compile_function *real = (compile_function *)dlsym(RTLD_NEXT, "nvrtcCompileProgram");
    if (real == NULL) return NVRTC_ERROR_INTERNAL_ERROR;

    /* libgpuarray's options always begin with "-arch" and its value. */
    if (count < 2 || options == NULL || strcmp(options[0], "-arch") != 0 || !is_cut(options[1]))
        return real(program, count, options);

    char whole[sizeof "compute_120"];
    const char *mended[count];
    snprintf(whole, sizeof whole, "%.10s0", options[1]);
    memcpy(mended, options, sizeof mended);
    mended[1] = whole;
    return real(program, count, mended);
}
