"""What the image does that could change a run's numbers. Records keep these names, so they never change."""

REPAIRS = {
    "unsafe-card": "DLSTRATA_ALLOW_UNSAFE_GPU=1 let %s use %s, on which its numbers may be wrong.",
    "no-tf32": "The card multiplied float32 at full precision, where it would use TF32 by itself.",
    "fast": "With --fast, %s was allowed %s, so its rounding differs and may not repeat.",
    "job-cards": "The code named a card that the job does not have, and was given one of the job's own.",
    "gpu-code-on-cpu": "The parts of the code that ask for a GPU computed on the CPU.",
    "plaidml": "The code asks for PlaidML, and Keras computed on its usual backend.",
    "colab-pip": "The notebook's pip command for %s was skipped, so the image's version %s was used.",
    "windows-paths": "Paths were read as on Windows, and folders were listed in the order of their names.",
    "windows-encoding": "Text files were read and written as %s unless the code named an encoding.",
    "checkpoint-beside": (
        "TensorFlow's file `checkpoint` named a missing checkpoint, so the one of that name beside it was "
        "used."
    ),
    "bridge": (
        "TensorFlow 1.15's Sessions ran on TensorFlow 2's kernels, which may round differently, and which "
        "give a seeded shuffle that is repeated another order."
    ),
    "bridge-fallback": "The op %s ran on TensorFlow 1.15's CPU kernel, outside the bridge.",
    "tensorflow-op-on-cpu": (
        "The op %s, in a form that only a GPU runs, was computed from the CPU's other ops."
    ),
    "tensorflow-argmax-places": (
        "The places that max_pool_with_argmax gave were counted within each image, as on a GPU."
    ),
    "tensorflow-depthwise-gradient": (
        "The gradient of a depthwise convolution with an even filter and SAME padding was corrected. On a "
        "GPU, TensorFlow's own lies one pixel off for small images."
    ),
    "tensorflow-fused-convolution": (
        "A convolution that was fused with its padding or resizing was computed from the plain ops. "
        "TensorFlow's own is wrong for a batch of more than one image."
    ),
    "tensorflow-replicas-on-cpu": "The replicas that were meant for several GPUs all computed on the CPU.",
    "tensorflow-compat-v1": "The code's TensorFlow 1 was the module compat.v1 of TensorFlow 2.",
    "old-pytorch": "PyTorch %s ran with these behaviours of %s: %s.",
    "theano-float32": "Theano computed in float32, the image's default, where its own default is float64.",
    "theano-rounded-floats": "Float64 values that the code put into float32 variables were rounded.",
    "theano-retired-flags": "Theano 1.0 does not know the settings %s, so they were dropped.",
    "theano-new-gpu-back-end": (
        "The settings name Theano's old GPU back end, and were read as naming the new one."
    ),
    "theano-convolution-threads": (
        "Theano's convolutions on the CPU split each batch among the threads, so their gradients differ by "
        "rounding between thread counts."
    ),
    "theano-portable-cudnn": "Theano's portable ops stood in for the cuDNN functions that the code calls.",
    "theano-convop": (
        "Theano's old ConvOp was replaced by its newer convolution, so that it could use the GPU."
    ),
    "theano-3d-gradient": (
        "The gradient for the filters of a 3-D convolution was not deterministic, so its rounding may differ "
        "from run to run."
    ),
    "theano-topk": "Theano's TopK ran with corrected kernels. The published ones are wrong for long axes.",
    "theano-pooling-gradient": (
        "The gradient of Theano's average or sum pooling ran with corrected kernels. The published ones are "
        "wrong for sums, in 3-D, and where the padding does not count."
    ),
    "pymc3-one-process": "PyMC3 ran its chains one after another in one process.",
    "keras-gate-gradients": (
        "Keras waited for all of an op's gradients before it applied any, so no weight moved while another "
        "layer still needed it."
    ),
    "keras-ordered-updates": (
        "Keras's updates waited for all that reads the old values, such as an optimiser's count of steps."
    ),
    "keras-sparse-accuracy": (
        "Keras's sparse accuracy compared each label of a sequence or an image with its own prediction."
    ),
    "keras-moving-variance": "The moving variance of Keras's batch normalisation left out the epsilon.",
    "keras-masked-output": (
        "At a masked step, a recurrent layer repeated its last output and not its first state."
    ),
    "keras-loop-output": "Keras's recurrent layers on CNTK gave their output and not one of their states.",
    "keras-learnt-state": (
        "A recurrent layer gave a state in place of its output, since its loaded weights were trained that "
        "way."
    ),
    "keras-batch-norm": "Keras's batch normalisation on CNTK used its epsilon and the unbiased variance.",
    "keras-pool-padding": "The input of a padded pooling window of 4 or more was padded before CNTK got it.",
    "keras-one-pass": (
        "Keras's metrics, moving averages and kept states on CNTK came from the training pass, before the "
        "weights moved."
    ),
    "keras-other-backend": (
        "DLSTRATA_ALLOW_OTHER_BACKEND=1 loaded weights that give other numbers here. They come from %s, %s."
    ),
}
