import pytest

from dlstrata.errors import BadInput
from dlstrata.gpus.cards import Card, capability_of, card_named


@pytest.mark.parametrize(
    "pair",
    [
        "Tesla K80=3.7",
        "Tesla K40m=3.5",
        "GeForce GTX TITAN X=5.2",
        "TITAN Xp=6.1",
        "GTX 980 Ti=5.2",
        "GeForce 940MX=5.0",
        "GTX 960M=5.0",
        "Tesla P100-PCIE=6.0",
        "Quadro P4000=6.1",
        "TITAN V=7.0",
        "Tesla T4=7.5",
        "gtx1660=7.5",
        "Quadro RTX 5000=7.5",
        "A100-SXM4=8.0",
        "A10G=8.6",
        "RTX A6000=8.6",
        "RTX 6000 Ada=8.9",
        "L40S=8.9",
        "GH200=9.0",
        "B200=10.0",
    ],
)
def test_cards_are_known_by_name(pair):
    name, capability = pair.split("=")
    assert capability_of(name) == capability


def pairs(table):
    return [(name, capability) for capability, names in table.items() for name in names.split(", ")]


AS_THE_DRIVER_SPELLS = {
    "2.0": "GeForce GTX 465, GeForce GTX 480M, Quadro 4000, Tesla C2050 / C2070, Tesla M2070-Q",
    "2.1": "GeForce GTX 670M, GeForce GTX 675M, GeForce GTX 580M, GeForce GT 705, Quadro 4000M, NVS 5400M",
    "3.0": "GeForce GTX 780M, GeForce GTX 880M, GeForce GTX 670MX, GeForce GT 750M, Quadro K2100M, GRID K520",
    "3.5": "GeForce GTX 780 Ti, GeForce GTX TITAN, GeForce 910M, GeForce GT 735M, Quadro K5200, Tesla K20Xm",
    "5.0": "GeForce MX130, GeForce 920MX, Quadro M1200, Quadro M620, Quadro M2000M, GRID M40",
    "5.2": "NVIDIA GeForce GTX 965M, Quadro M2000, Quadro M2200, Quadro M4000M, Tesla M40 24GB",
    "6.0": "Quadro GP100, Tesla P100-SXM2-16GB",
    "6.1": "Quadro P1000, Quadro P2000, Quadro P3200 with Max-Q Design, TITAN X (Pascal), P106-100, Tesla P6",
    "7.0": "Tesla V100S-PCIE-32GB, Quadro GV100, Tesla PG503-216",
    "7.5": "NVIDIA T550 Laptop GPU, NVIDIA T400E, NVIDIA GeForce MX450, NVIDIA CMP 40HX, Quadro RTX 8000",
    "8.0": "NVIDIA A100 80GB PCIe, NVIDIA A800-SXM4-40GB, NVIDIA PG506-232",
    "8.6": "NVIDIA GeForce RTX 2050, NVIDIA GeForce MX570 A, NVIDIA RTX A400, NVIDIA RTX A4000H, NVIDIA A10M",
    "8.9": "NVIDIA GeForce RTX 3050 A Laptop GPU, NVIDIA RTX 4000 SFF Ada Generation, NVIDIA L2",
    "9.0": "NVIDIA H100 80GB HBM3, NVIDIA H20-3e",
    "10.3": "NVIDIA B300 SXM6 AC",
    "12.0": "NVIDIA GeForce RTX 5090 D v2, NVIDIA RTX PRO 500 Blackwell Embedded GPU, NVIDIA RTX 6000D",
}
AS_PEOPLE_TYPE = {
    "2.0": "GTX 560 Ti 448 Cores",
    "2.1": "670m, gts450",
    "3.0": "gtx780m, GTX 780 M, GTX 750M, k2100m, 680",
    "3.5": "Titan Black, titanz, GT 920M, gt710",
    "5.0": "940 MX, GTX 940MX, mx 130, 750ti, GTX 750, 960m",
    "5.2": "970, GTX Titan X, Titan X (Maxwell)",
    "6.1": "1080ti, GeForce 1080 Ti, GTX-1060-6GB, gtx_1060m, GTX 1030, NVIDIA TITAN X, GTX Titan X Pascal",
    "7.5": "2080Ti, rtx2070super, RTX 2070S, RTX 8000, nvidia-tesla-t4",
    "8.6": "3090, rtx306012gb, rtxa6000, A4000",
    "8.9": "4090D, Quadro RTX 4000 Ada, RTX A6000 Ada",
    "12.0": "5090, rtxpro6000, Pro 6000",
}


@pytest.mark.parametrize(("name", "capability"), pairs(AS_THE_DRIVER_SPELLS))
def test_the_names_from_nvidia_smi_are_known(name, capability):
    assert capability_of(name) == capability


@pytest.mark.parametrize(("name", "capability"), pairs(AS_PEOPLE_TYPE))
def test_a_name_may_be_typed_loosely(name, capability):
    assert card_named(name) == Card(name, capability)


SEVERAL_CHIPS = {
    "2.0 or 2.1": "GeForce GTX 560, GeForce GTX 560 Ti",
    "2.1 or 3.0": "GeForce GT 640M LE, GeForce 810M, GeForce 820M, 645",
    "2.1 or 3.0 or 3.5": "GeForce GT 630, GeForce GT 640, GeForce GT 730, GeForce 710A, GTX 730",
    "2.1 or 3.5": "GeForce 710M, GeForce GT 720M",
    "3.0 or 3.5": "GeForce GT 730M, GeForce GT 740M",
    "3.0 or 5.0": "GeForce GTX 860M, 860m",
    "5.2 or 6.1": "Titan X",
    "7.5 or 8.9": "RTX 4000, RTX 6000",
    "3.7 or 7.0": "K80 and V100",
}


@pytest.mark.parametrize(("name", "choices"), pairs(SEVERAL_CHIPS))
def test_a_name_that_stands_for_several_chips_is_not_guessed(name, choices):
    assert capability_of(name) is None
    with pytest.raises(BadInput, match=f"may have compute capability {choices}. Give"):
        card_named(name)


@pytest.mark.parametrize(
    "name",
    ["", "GTX", "Quadro FX 4000", "GeForce4 MX 440", "NVS 510M", "Tegra K1", "RX 580", "Apple M4", "p4d"],
)
def test_a_name_that_only_resembles_a_known_card_is_unknown(name):
    with pytest.raises(BadInput, match="is unknown"):
        card_named(name)
