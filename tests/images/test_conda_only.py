"""Packages from conda-forge, beside the stack's own, on each Python."""

import json

import pytest
from support.projects import write

pytestmark = pytest.mark.shard("packages")
# RDKit comes first, so that its libraries are loaded before the stack's.
CHEMISTRY = """
import os, subprocess, sys
from rdkit import Chem, DataStructs, RDConfig
from rdkit.Chem import AllChem, ChemicalFeatures, Descriptors, Draw
import pybel
import h5py, numpy, scipy.linalg, theano
ethanol, bits = Chem.MolFromSmiles("CCO"), numpy.zeros(1)
DataStructs.ConvertToNumpyArray(AllChem.GetMorganFingerprintAsBitVect(ethanol, 2, 2048), bits)
features = ChemicalFeatures.BuildFeatureFactory(os.path.join(RDConfig.RDDataDir, "BaseFeatures.fdef"))
with h5py.File("/tmp/a.h5", "w") as file:
    file["x"] = scipy.linalg.inv([[0.5]])
    doubled = theano.function([], theano.shared(file["x"][0, 0]) * 2)()
found = [
    "%.2f" % Descriptors.MolWt(ethanol),
    "%.2f" % pybel.readstring("smi", "CCO").molwt,
    int(bits.sum()),
    features.GetFeaturesForMol(ethanol)[0].GetFamily(),
    Draw.MolToImage(ethanol, (30, 20)).size,
    subprocess.check_output(["obabel", "-:OCC", "-ocan"]).decode().strip(),
    float(doubled),
    all(module.__file__.startswith("/opt/conda/") for module in (numpy, scipy, h5py)),
]
sys.stdout.write(" ".join(map(str, found)))
"""


@pytest.mark.parametrize("stack", ["cuda10.0-cudnn7-py27", "cuda9.2-cudnn7", "cuda11.8-cudnn8"])
def test_rdkit_and_open_babel_compute_beside_the_stack(run_anywhere, tmp_path, stack):
    needs = "dependencies:\n- numpy\n- rdkit\n- openbabel"
    project = write(tmp_path, {"a.py": CHEMISTRY, "environment.yml": needs}, "2019-12-01")
    options = ["--stack", stack, "--packages=openbabel"]
    done = run_anywhere(project, *options, "--", "python", "a.py").expect(0)
    assert done.out == "46.07 46.07 6 Donor (30, 20) CCO 4.0 True"
    assert "openbabel 3.1.1, openbabel" not in done.err  # Debian's is not added for the program.
    listed = run_anywhere(project, *options, "--", "cat", "/opt/dlstrata/packages.json").expect(0).out
    rdkit = next(package for package in json.loads(listed) if package["name"] == "rdkit")
    assert (rdkit["channel"], rdkit["license"][:3]) == ("conda-forge/linux-64", "BSD")


def test_code_gets_the_parts_of_nltks_data_that_it_reads(run_anywhere, tmp_path):
    code = """import os, theano, nltk
words = nltk.word_tokenize("Dr. Who isn't in.")
print(words, nltk.pos_tag(words)[-1], "in" in nltk.corpus.stopwords.words("english"))
print(sorted({name.split(".")[0] for name in os.listdir(os.environ["NLTK_DATA"] + "/corpora")}))
"""
    done = run_anywhere(write(tmp_path, {"a.py": code}, "2019-12-01"), "--", "python", "a.py").expect(0)
    assert done.out == "['Dr.', 'Who', 'is', \"n't\", 'in', '.'] ('.', '.') True\n['stopwords', 'words']\n"
    assert "needs a download" not in done.err
