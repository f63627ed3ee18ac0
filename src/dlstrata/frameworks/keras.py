"""Keras, which computes nothing itself and so is no framework here. It runs on those that have a backend."""

from dlstrata.frameworks.record import Versions

LAYER = "keras"  # It also holds the NumPy, SciPy and h5py that the backends share.
CHECKS = ("fixed-weights", "train-step", "save-load", "lstm", "gru")
VERSIONS = Versions(
    majors="0123",
    docker_image=r"(.*/)?keras(-full)?",
    generations={"0": 2015.2, "2": 2017.2, "2.3": 2019.7, "2.4": 2020.5, "3": 2023.9},
    by_date_until="2.2.4",  # Later code runs as well on it.
)
