"""hollow.py CUDA CUDNN WHEEL...: fills /out with a base whose CUDA libraries hold names and no code.

No index carries CUDA 7.5, 8.0 or 9.0. On such a base their frameworks import, and compute on the CPU.
"""

import os
import re
import subprocess
import sys
import zipfile

cuda, cudnn = sys.argv[1:3]
symbols = set()
for wheel in sys.argv[3:]:
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            if name.endswith(".so"):
                path = archive.extract(name, "/var/cache/dlstrata")
                table = subprocess.check_output(["x86_64-conda-linux-gnu-readelf", "-W", "--dyn-syms", path])
                symbols.update(re.findall(r" UND (\w+)@?(\S*)", table.decode()))
                os.remove(path)

root = "/out/usr/local/cuda"
for folder in ("lib64", "include"):
    os.makedirs(os.path.join(root, folder))
for header in ("cudnn.h", "cuda_runtime.h"):
    open(os.path.join(root, "include", header), "w").close()
for library in ("cudart", "cublas", "cufft", "curand", "cusolver", "cusparse", "nvrtc", "cudnn"):
    soname = "lib{}.so.{}".format(library, cudnn if library == "cudnn" else cuda)
    pattern = "_*cuda[A-Z]" if library == "cudart" else library
    names = {name for name, version in symbols if version == soname or re.match(pattern, name)}
    with open("/tmp/hollow.c", "w") as source:
        source.writelines("int %s() { return 35; }\n" % name for name in names)  # "insufficient driver"
    path = os.path.join(root, "lib64", soname + ".0")
    options = ["-shared", "-fPIC", "-Wl,-soname," + soname, "-Wl,--default-symver"]
    subprocess.check_call(["gcc", "-o", path, "/tmp/hollow.c", *options])
    for link in (soname, "lib{}.so".format(library)):
        os.symlink(os.path.basename(path), os.path.join(root, "lib64", link))
