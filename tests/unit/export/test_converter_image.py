from dlstrata.export import steps
from dlstrata.stacks import loader
from dlstrata.stacks.variant import Variant


def test_the_converters_keep_their_packages_in_an_image_with_no_framework():
    image = Variant(loader.load(steps.CODE / "onnx.toml"), (), cpu_only=True)
    held = {package.name for package in image.file.lock().in_layers(image.layers)}
    assert {"onnxruntime", "h5py"} <= held and "tf2onnx" not in held
