"""Where the image keeps things. The GPU kit holds the same tree in any folder, so no path is fixed."""

import os

HOME = os.path.abspath(os.path.join(__file__, "../../.."))  # /opt/dlstrata
PREFIX = os.path.normpath(HOME + "/../conda")
CUDA = os.path.normpath(HOME + "/../../usr/local/cuda")
