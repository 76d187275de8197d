import subprocess

import pytest

from ptxsim import isa
from tests.isa.oracle import arch
from tests.tools import program


def cures(mnemonic, version, target):
    requirements = isa.decode(mnemonic).variants[0].requirements
    return [
        (found.code, found.version or found.target)
        for found in isa.unmet(requirements, version, isa.target(target))
    ]


@pytest.mark.parametrize(
    ("mnemonic", "version", "target", "expected"),
    [
        ("fma.rn.bf16", (8, 0), "sm_80", []),
        ("fma.rn.bf16", (8, 0), "sm_75", [("target-too-old", "sm_80")]),
        ("fma.rn.bf16", (6, 5), "sm_75", [("target-too-old", "sm_80"), ("version-too-old", (7, 0))]),
        ("ld.global.L2::128B.u32", (7, 0), "sm_80", [("version-too-old", (7, 4))]),
        ("shfl.up.b32", (6, 3), "sm_70", []),
        ("shfl.up.b32", (6, 4), "sm_70", [("removed", None)]),
        ("wgmma.fence.sync.aligned", (8, 0), "sm_90", [("target-too-old", "sm_90a")]),
        ("wgmma.fence.sync.aligned", (8, 6), "sm_100a", [("target-too-old", "sm_90a")]),
        ("tcgen05.wait::ld.sync.aligned", (8, 8), "sm_103f", []),
        ("tcgen05.wait::ld.sync.aligned", (8, 6), "sm_100", [("target-too-old", "sm_100a")]),
        ("cvt.rn.f16x2.e4m3x2", (7, 8), "sm_89", [("version-too-old", (8, 1))]),
    ],
)
def test_names_the_cure(mnemonic, version, target, expected):
    assert cures(mnemonic, version, target) == expected


@pytest.mark.parametrize("target", isa.TARGETS.values(), ids=isa.TARGETS)
def test_ptxas_first_knows_a_target_in_its_version(target):
    def is_accepted(version):
        text = ".version {}.{}\n.target {}\n.entry k {{ exit; }}\n".format(*version, target.name)
        command = [program("ptxas"), f"-arch={arch(target)}", "-"]
        return (
            subprocess.run(command, input=text, capture_output=True, text=True, check=False).returncode == 0
        )

    assert is_accepted(target.version)
    if position := isa.VERSIONS.index(target.version):
        assert not is_accepted(isa.VERSIONS[position - 1])
