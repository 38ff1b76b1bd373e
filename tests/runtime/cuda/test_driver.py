"""The real driver module and NVIDIA's bindings, over a library that only records their calls."""

import subprocess
import sys

from projects import ROOT, environment, output_of, start

LIBRARY = r"""
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static int depth;
#define NEEDS_CONTEXT if (!depth) return 201;
int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int *version) { *version = 13000; return 0; }
int cuDeviceGet(int *device, int number) { *device = number; return 0; }
int cuDeviceGetName(char *name, int room, int device) { strcpy(name, "Stand-in"); return 0; }
int cuDeviceGetAttribute(int *value, int which, int gpu) { *value = 9 * (which == 75); return 0; }
int cuDevicePrimaryCtxRetain(long *context, int device) { *context = 11; return 0; }
int cuCtxPushCurrent(long context) { depth += context == 11; return 0; }
int cuCtxPopCurrent(long *context) { depth--; return 0; }
int cuMemHostAlloc(void **at, size_t n, unsigned flags) { NEEDS_CONTEXT *at = malloc(n); return 0; }
int cuMemHostGetDevicePointer(void **at, void *host, unsigned flags) { *at = host; return 0; }
int cuMemAllocAsync(void **at, size_t n, long stream) { NEEDS_CONTEXT *at = malloc(n); return 0; }
int cuMemFreeAsync(void *at, long stream) { NEEDS_CONTEXT free(at); return 0; }
int cuMemcpyHtoD(void *to, void *from, size_t n) { NEEDS_CONTEXT memcpy(to, from, n); return 0; }
int cuMemcpyDtoH(void *to, void *from, size_t n) { NEEDS_CONTEXT memcpy(to, from, n); return 0; }
int cuStreamSynchronize(long stream) { return 0; }
int cuModuleLoadData(char **module, char *image) {
    NEEDS_CONTEXT *module = image;
    return memcmp(image + 1, "ELF", 3) ? 200 : 0;
}
int cuModuleGetFunction(long *function, char *module, char *name) {
    *function = 22;
    return strcmp(name, "opgen_kernel") ? 500 : 0;
}
int cuLaunchKernel(long function, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned b,
                   unsigned c, unsigned shared, long stream, long **arguments, void *extra) {
    NEEDS_CONTEXT long *words = arguments[0];
    printf("%ld %u %u %u %ld %g\n", function, x * y * z, threads * b * c, shared, words[2],
           *(float *)words[4]);
    return fflush(stdout);
}
int cuGetProcAddress_v2(char *name, void **found, int version, long flags, int *status) {
    *found = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
    return 0;
}
"""
CALL = """
import numpy as np, opgen as og
from opgen.checking import devices
print(devices.driver().title, devices.driver().arch, flush=True)
devices.on_cuda(og.compile([og.stock.relu])).relu(np.full(5000, 2.5, np.float32))
"""


def test_a_call_reaches_the_driver_whole(tmp_path):
    build = ["gcc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-x", "c", "-"]
    subprocess.run([*build, "-o", tmp_path / "libcuda.so.1"], input=LIBRARY.encode(), check=True)
    process = start(sys.executable, "-c", CALL, env=environment(ROOT, LD_LIBRARY_PATH=tmp_path))
    assert output_of(process).splitlines() == ["Stand-in sm_90", "22 5 256 2048 5000 2.5"]
