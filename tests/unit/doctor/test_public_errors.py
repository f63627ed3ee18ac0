# ruff: noqa: E501  (a table, with a case on each line)
"""Errors as public bug reports word them, each with the kind of its cause and a part of its cure."""

import pytest

from dlstrata.doctor.failures import Context, explain

IN_A_RUN = Context({"python": "3.6", "tensorflow": "1.15.5", "keras": "2.2.4", "numpy": "1.19.5"})
ERRORS = [
    # Docker and NVIDIA's toolkit
    ("Got permission denied while trying to connect to the Docker daemon socket at unix:///var/run/docker.sock", "engine-not-permitted", "usermod"),
    ("Cannot connect to the Docker daemon at unix:///var/run/docker.sock. Is the docker daemon running?", "engine-not-running", "systemctl start"),
    ("docker: Error response from daemon: Unknown runtime specified nvidia.", "no-toolkit", "nvidia-ctk runtime"),
    ('OCI runtime create failed: exec: "nvidia-container-runtime": executable file not found in $PATH: : unknown.', "no-toolkit", "nvidia-ctk runtime"),
    ("OCI runtime create failed: fork/exec /usr/bin/nvidia-container-runtime: no such file or directory: unknown.", "no-toolkit", "nvidia-ctk runtime"),
    ("bash: nvidia-docker: command not found", "old-nvidia-docker", "--gpus all"),
    ("unknown flag: --gpus", "engine-too-old", "Upgrade Docker"),
    ("CDI device injection failed: unresolvable CDI devices nvidia.com/gpu=all", "no-cdi-spec", "cdi generate"),
    ("stderr: nvidia-container-cli: initialization error: driver error: failed to process request: unknown.", "no-driver-on-the-host", "nvidia-smi"),
    ("nvidia-container-cli: initialization error: load library failed: libcuda.so.1: cannot open shared object file", "no-driver-on-the-host", "driver"),
    ("nvidia-container-cli: initialization error: WSL environment detected but no adapters were found: unknown", "no-card-in-wsl", "WSL 2"),
    ("nvidia-container-cli: container error: cgroup subsystem devices not found: unknown.", "toolkit-too-old", "Upgrade"),
    ("nvidia-container-cli: mount error: file creation failed: /merged/usr/lib/libnvidia-ml.so.1: file exists: unknown.", "driver-in-the-image", "Delete"),
    ("Failed to initialize NVML: Unknown Error", "container-lost-the-gpu", "Start the container again"),
    ('standard_init_linux.go:211: exec user process caused "exec format error"', "image-for-another-processor", "linux/amd64"),
    ('error getting credentials - err: exec: "docker-credential-desktop": executable file not found in $PATH', "missing-credential-helper", "credsStore"),
    ("Bind for 0.0.0.0:8888 failed: port is already allocated", "port-in-use", "--port"),
    ("KeyError: 'getpwuid(): uid not found: 4242'", "user-without-a-name", "/etc/passwd"),
    ("PermissionError: [Errno 13] Permission denied: '/.keras'", "user-without-a-home", "HOME"),
    ("ValueError: ('Input has undefined rank:', TensorShape(None))", "unknown-rank", "tensorflow==1.13"),
    # Apptainer and Slurm
    ("ERROR  : Could not write info to setgroups: Permission denied", "user-namespaces-restricted", "AppArmor profile"),
    ("\x1b[91mERROR  : Failed to create user namespace: maximum number of user namespaces exceeded, check /proc/sys/user/max_user_namespaces", "no-user-namespaces", "apptainer-suid"),
    ("FATAL:   container creation failed: image driver mount failure: image driver squashfuse_ll instance exited with error: squashfuse_ll exited: fuse: failed to open /dev/fuse: Permission denied", "fuse-denied", "--unsquash"),
    ("ERROR  : Requesting capability set 0x000001ffffffffff while permitted capability set is 0x000001fffeffffff", "root-lacks-capabilities", "--userns"),
    ("ImportError: /lib/x86_64-linux-gnu/libc.so.6: version `GLIBC_2.38' not found (required by /.singularity.d/libs/libGLX.so.0)", "host-library-needs-newer-glibc", "linux-gnu/libGLX.so.0`"),
    ("OSError: /lib/x86_64-linux-gnu/libc.so.6: version `GLIBC_2.38' not found (required by /.singularity.d/libs/libcuda.so.1)", "host-library-needs-newer-glibc", "--base"),
    ("FATAL:   container creation failed: mount hook function failure: mount /data->/x error: while mounting /data: mount source /data doesn't exist", "mount-source-missing", "nodes share"),
    ("OSError: [Errno 30] Read-only file system: '/opt/conda/lib/python3.6/site-packages/tqdm'", "image-is-read-only", "--packages"),
    ("OSError: [Errno 30] Read-only file system: '/results'", "read-only-folder", "invoke run --image"),
    ("OSError: [Errno 122] Disk quota exceeded", "disk-full", "DLSTRATA_DATA"),
    ("slurmstepd: error: Detected 1 oom-kill event(s) in StepId=7.batch. Some of your processes may have been killed by the cgroup out-of-memory handler.", "job-out-of-memory", "--memory"),
    ("slurmstepd: error: Detected 2 oom_kill events in StepId=7.0. Some of the step tasks have been OOM Killed.\nsrun: error: node1: task 0: Out Of Memory", "job-out-of-memory", "--memory"),
    ("slurmstepd: error: *** JOB 7 ON node1 CANCELLED AT 2024-03-01T10:00:00 DUE TO TIME LIMIT ***\nOSError: stopped", "job-out-of-time", "--time"),
    ("slurmstepd: error: *** JOB 7 ON node1 CANCELLED AT 2024-03-01T10:00:00 DUE TO PREEMPTION ***", "job-lost-its-node", "again"),
    ("sbatch: error: Memory specification can not be satisfied\nsbatch: error: Batch job submission failed: Requested node configuration is not available", "job-refused", "--partition"),
    ("sbatch: error: Batch job submission failed: Invalid account or account/partition combination specified", "job-not-allowed", "--account"),
    ("sbatch: error: Batch job submission failed: Invalid job array specification", "array-too-large", "MaxArraySize"),
    ("sbatch: error: Batch job submission failed: Unable to contact slurm controller (connect failure)", "slurm-does-not-answer", "sinfo"),
    # The GPU
    ("ImportError: libnvidia-ml.so.1: cannot open shared object file: No such file or directory", "no-driver", "CPU mode"),
    ("failed call to cuInit: CUDA_ERROR_UNKNOWN: unknown error", "driver-is-stuck", "nvidia_uvm"),
    ("failed call to cuInit: CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE: forward compatibility was attempted", "driver-too-old-for-cuda", "Upgrade the driver"),
    ("E cuda_diagnostics.cc:303] kernel version 384.90.0 does not match DSO version 384.111.0", "driver-upgraded", "Reboot"),
    ("E cuda_dnn.cc:378] Loaded runtime CuDNN library: 7102 (compatibility version 7100) but source was compiled with 7005", "wrong-cudnn", "invoke run"),
    ("UnknownError: Failed to get convolution algorithm. This is probably because cuDNN failed to initialize", "gpu-library-did-not-start", "nvidia-smi"),
    ("InternalError: Blas GEMM launch failed : a.shape=(32, 784), b.shape=(784, 128)", "card-too-new", "invoke doctor"),
    ("InternalError: Dst tensor is not initialized.", "out-of-gpu-memory", "batch size"),
    ("nvcc fatal   : Unsupported gpu architecture 'compute_86'", "nvcc-and-card-out-of-step", "--extras nvcc"),
    ("nvcc fatal   : Value 'sm_20' is not defined for option 'gpu-architecture'", "nvcc-and-card-out-of-step", "-gencode"),
    ("InvalidArgumentError: Default MaxPoolingOp only supports NHWC on device type CPU", "needs-a-gpu", "on the CPU too"),
    # Theano
    ("AttributeError: module 'numpy.distutils.__config__' has no attribute 'blas_opt_info'", "numpy-too-new", "invoke run"),
    ("AttributeError: module 'theano' has no attribute 'gof'", "theano-half-imported", "invoke run"),
    ("AssertionError: AbstractConv2d Theano optimization failed: there is no implementation available", "theano-cannot-compile", "invoke run"),
    ("Exception: ('The following error happened while compiling the node', GpuDimShuffle{x,0}(b), 'nvcc return status', 2)", "old-gpu-back-end", "needs no nvcc"),
    ("TypeError: ('An update must have the same type as the original shared variable (shared_var=W, shared_var.type=TensorType(float32, matrix), update_val=Elemwise{sub}.0, update_val.type=TensorType(float64, matrix)).')", "theano-float-type", "floatX=float64"),
    ("ValueError: CorrMM images and kernel must have the same stack size", "channels-first", "--channels first"),
    # Keras and TensorFlow
    ("ImportError: cannot import name 'keras_export'", "keras-and-tensorflow-out-of-step", "invoke run"),
    ("TypeError: softmax() got an unexpected keyword argument 'axis'", "keras-and-tensorflow-out-of-step", "invoke run"),
    ("AttributeError: 'Node' object has no attribute 'output_masks'", "two-kinds-of-keras", "keras==2.4.3"),
    ("AttributeError: 'ChainCRF' object has no attribute 'inbound_nodes'", "removed-api", "keras==2.1.2"),
    ("AttributeError: 'Conv2D' object has no attribute '_inbound_nodes'", "api-too-new", "keras==2.1.6"),
    ("AttributeError: 'NoneType' object has no attribute '_inbound_nodes'", "tensor-outside-a-layer", "Lambda"),
    ("AttributeError: 'KerasTensor' object has no attribute '_keras_shape'", "removed-api", "keras==2.2.4"),
    ("AttributeError: '_thread._local' object has no attribute 'value'", "keras-in-a-thread", "keras==2.2.4"),
    ("ValueError: Argument(s) not recognized: {'lr': 0.001}", "keras-too-new", "--cuda 10.1"),
    ("ValueError: Unable to import backend : theano", "keras-lacks-the-backend", "--mode theano-cpu"),
    ("TypeError: add_weight() got multiple values for argument 'name'", "keras-1-code", "keras==2.2.4"),
    ("TypeError: len is not well defined for symbolic Tensors. (dense_1/BiasAdd:0)", "length-of-a-tensor", "--cuda 10.0"),
    ("ValueError: Error when checking input: expected conv2d_1_input to have shape (3, 150, 100) but got array with shape (150, 100, 3)", "channels-first", "--channels first"),
    ("NotImplementedError: Cannot convert a symbolic Tensor (memory/strided_slice:0) to a numpy array.", "numpy-too-new", "numpy 1.19.5"),
    ("NotImplementedError: Cannot convert a symbolic Tensor (dense_target:0) to a numpy array.", "tensor-given-to-numpy", "--cuda 10.0"),
    ("UsageError: Line magic function `%tensorflow_version` not found.", "colab-notebook", "invoke run"),
    # Saved models
    ("ValueError: Layer weight shape (3, 3, 1, 32) not compatible with provided weight shape (32, 1, 3, 3)", "weights-of-keras-1", "keras==1.2.2"),
    ("ValueError: You are trying to load a weight file containing 47 layers into a model with 33 layers.", "weights-of-another-model", "options"),
    ("DataLossError: Unable to open table file w/a.ckpt-9.data-00000-of-00001: Data loss: not an sstable (bad magic number)", "checkpoint-named-by-a-part", "script w/a.ckpt-9 in"),
    ("NotFoundError (see above for traceback): Unsuccessful TensorSliceReader constructor: Failed to find any matching files for models/", "no-checkpoint", "README"),
    ("ValueError: Input 0 of node norm/cond/AssignMovingAvg/Switch was passed float from norm/moving_mean:0 incompatible with expected float_ref.", "graph-frozen-for-training", "RefSwitch"),
    ("ValueError: graph_def is invalid at node 'a/Switch': Input tensor 'a/moving_mean:0' Cannot convert a tensor of type float32 to an input of type float32_ref.", "graph-frozen-for-training", "RefSwitch"),
    ("SystemError: unknown opcode", "marshal", "that Python"),
    # Packages
    ("ERROR: No matching distribution found for tensorflow==1.15.2", "no-wheel-for-this-python", "invoke run"),
    ("ModuleNotFoundError: No module named 'distutils'", "python-too-new", "Python 3.6"),
    ("ImportError: No module named _pywrap_tensorflow_internal", "tensorflow-did-not-load", "invoke run"),
    ("ImportError: DLL load failed: The specified module could not be found.", "windows-lacks-a-library", "WSL 2"),
    ("ValueError: numpy.dtype size changed, may indicate binary incompatibility. Expected 96 from C header, got 88 from PyObject", "numpy-2", "NumPy 1"),
    ("ImportError: cannot import name 'string_int_label_map_pb2'", "protocol-files-not-compiled", "grpc_tools.protoc"),
    ("ImportError: Extension horovod.tensorflow has not been built.  If this is not expected, reinstall", "horovod-not-built", "HOROVOD_WITH_TENSORFLOW=1"),
    ("NotFoundError: /lib/site-packages/horovod/tensorflow/mpi_lib.so: undefined symbol: _ZN10tensorflow6StatusC1E", "horovod-not-built", "HOROVOD_WITH_TENSORFLOW=1"),
    ("AttributeError: module 'gym.envs.box2d' has no attribute 'LunarLander'", "gym-lacks-box2d", "--packages box2d"),
    ("AttributeError: 'module' object has no attribute 'LunarLander'", "gym-lacks-box2d", "--packages box2d"),
    ("Exception: ROM is missing for pong, see the instructions", "atari-lacks-its-games", "atari-py==0.2.6"),
    ("OSError: [E050] Can't find model 'de'. It doesn't seem to be a shortcut link", "spacy-model", "spacy download de"),
    ("ModuleNotFoundError: No module named 'en_core_web_sm'", "spacy-model", "spacy-model-en-core-web-sm"),
    ("LookupError: Resource omw-1.4 not found.", "nltk-data", "nltk.downloader omw-1.4`"),
    ("ImportError: This version of TensorFlow Probability requires TensorFlow version >= 2.3; Detected an installation of version 1.15.2. Please upgrade", "companion-of-another-release", "--packages tensorflow-probability==0.8.0`"),
    ("ImportError: This version of tensorflow_hub requires tensorflow version >= 1.15.0; Detected an installation of version 1.12.0.", "companion-of-another-release", "--packages tensorflow-hub==0.7.0`"),
    ("SystemError: tensorflow version 1.3.0 is installed, but Sonnet requires at least version 1.8.0.", "companion-of-another-release", "--packages tensorflow==1.8.0`"),
    ("ImportError: Please upgrade your tensorflow installation to v1.4.* or later!", "companion-of-another-release", "--packages tensorflow==1.4.1`"),
    ("AttributeError: module 'sonnet' has no attribute 'AbstractModule'", "removed-api", "'dm-sonnet<2'"),
    ("ModuleNotFoundError: No module named 'isoweek'", "missing-module", "--packages isoweek`"),
    ("AttributeError: 'Tensor' object has no attribute 'dimshuffle'", "code-for-another-backend", "--mode theano-cpu"),
    ("AttributeError: 'TensorVariable' object has no attribute 'get_shape'", "code-for-another-backend", "--mode tensorflow-cpu"),
    ("tf_sampling.cpp:6:42: fatal error: tensorflow/core/framework/op.h: No such file or directory", "missing-header", "get_include()"),
    ("/usr/bin/ld: cannot find -ltensorflow_framework", "missing-library", "get_link_flags()"),
    ("AttributeError: module 'scipy' has no attribute 'misc'", "submodule-not-imported", "`import scipy.misc`"),
    ("cv2.error: OpenCV(4.1.0) color.cpp:182: error: (-215:Assertion failed) !_src.empty() in function 'cvtColor'", "opencv-read-nothing", "path"),
    # The author's machine
    ("locale.Error: unsupported locale setting", "missing-locale", "--system locales"),
    ("fit.sh: line 3: $'\\r': command not found", "windows-line-ends", "sed -i 's/\\r$//' fit.sh`"),
    ("fit.sh: line 4: syntax error near unexpected token `$'do\\r''", "windows-line-ends", "fit.sh`"),
    ("bash: ./fit.sh: /bin/bash^M: bad interpreter: No such file or directory", "windows-line-ends", " ./fit.sh`"),
    ("fit.sh: 2: set: Illegal option -\r\n", "windows-line-ends", "fit.sh`"),
    ("fit.sh: 1: \r: not found\n", "windows-line-ends", "sed -i"),
    ("/usr/bin/env: \u2018python\\r\u2019: No such file or directory", "windows-line-ends", "sed -i"),
    ("FileNotFoundError: [Errno 2] No such file or directory: 'notes\\\\spring.txt'", "windows-path", "DLSTRATA_WINDOWS_PATHS=1"),
    ("IOError: data\\rows.csv not found.", "windows-path", "DLSTRATA_WINDOWS_PATHS=1"),
    ("IOError: [Errno 2] No such file or directory: u'D:\\\\data\\\\a.csv'", "authors-path", "--mount FOLDER:/mnt/d/data`"),
    ("tensorflow.python.framework.errors_impl.NotFoundError: /home/ada/runs/song/checkpoints; No such file or directory", "authors-path", "--mount FOLDER:/home/ada/runs/song/checkpoints`"),
    ("OSError: Unable to open file (unable to open file: name = '/media/ada/disk/w.h5', errno = 2, error message = 'No such file or directory')", "authors-path", "--mount FOLDER:/media/ada/disk`"),
    ("FileNotFoundError: [Errno 2] File b'/Users/ada/a.csv' does not exist: b'/Users/ada/a.csv'", "authors-path", "--mount FOLDER:/Users/ada`"),
    ("UnicodeDecodeError: 'utf-8' codec can't decode byte 0x92 in position 37: invalid start byte", "windows-code-page", "DLSTRATA_ENCODING=cp1252"),
    ("UnicodeDecodeError: 'utf8' codec can't decode byte 0xe9 in position 3: invalid continuation byte", "windows-code-page", "iconv"),
    ("UnicodeDecodeError: 'utf-8' codec can't decode byte 0x89 in position 0: invalid start byte", "binary-file-read-as-text", '"rb"'),
    ("UnicodeDecodeError: 'charmap' codec can't decode byte 0x9d in position 7: character maps to <undefined>", "utf-8-read-in-a-code-page", "UTF-8"),
    ("TabError: inconsistent use of tabs and spaces in indentation", "mixed-indentation", "expand -i"),
]  # fmt: skip


@pytest.mark.parametrize(("log", "name", "cure"), ERRORS, ids=[row[0][:70] for row in ERRORS])
def test_each_error_has_its_own_cause_and_cure(log, name, cure):
    (failure,) = explain(log)
    assert failure.name == name
    assert cure in failure.cure


def test_a_failure_of_run_is_never_cured_by_run_alone():
    cures = [one.cure for log, _, _ in ERRORS for one in explain(log, IN_A_RUN)]
    assert [cure for cure in cures if "with `invoke run" in cure] == []


@pytest.mark.parametrize(("release", "is_blamed"), [("0.11.1", True), ("0.8.0", False)])
def test_an_error_inside_a_companion_is_blamed_on_it_only_if_that_release_is_known_to_fail(
    release, is_blamed
):
    log = 'File "/lib/site-packages/tensorflow_probability/a.py", line 3, in f\n  g()\nKeyError: 3'
    context = Context({**IN_A_RUN.versions, "tensorflow-probability": release})
    cures = ["Add `--packages tensorflow-probability==0.8.0`."] if is_blamed else []
    assert [failure.cure for failure in explain(log, context)] == cures


def test_a_symptom_is_left_out_when_its_cause_is_in_the_log():
    cause = "E cuda_dnn.cc:319] Loaded runtime CuDNN library: 7.0.5 but source was compiled with: 7.4.2."
    log = f"{cause}\nUnknownError: Failed to get convolution algorithm."
    assert [failure.name for failure in explain(log)] == ["wrong-cudnn"]


@pytest.mark.parametrize(
    "log",
    [
        "ValueError: Error when checking input: expected a to have shape (3, 150, 150) but got array with shape (224, 224, 3)",
        "TypeError: ('An update must have the same type as the original shared variable (shared_var.type=TensorType(float32, matrix), update_val.type=TensorType(float32, row)).')",
        "ERROR: No matching distribution found for tensorflow-metadata<0.14",
        "FileNotFoundError: [Errno 2] No such file or directory: '/usr/share/dict/words'",
        'Traceback (most recent call last):\n  File "C:\\a\\main.py", line 1, in <module>\n    open(name)\nFileNotFoundError: [Errno 2] No such file or directory: \'data\\\\a.txt\'',
        'File "a.py", line 2\n    x = 1\n    ^\nIndentationError: unexpected indent',
        "ValueError: too many values to unpack (expected 4)",
        "AttributeError: can't set attribute",
        "Segmentation fault (core dumped)",
        "slurmstepd: error: *** JOB 7 ON node1 CANCELLED AT 2024-03-01T10:00:00 ***",
    ],
    ids=lambda log: log[-60:],
)  # fmt: skip
def test_what_only_resembles_a_known_error_stays_unknown(log):
    assert explain(log) == []
