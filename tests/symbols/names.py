"""Mangled names for tests."""

from hypothesis import strategies as st

_DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"


def mangle(identifier, parameters="v"):
    return f"_Z{len(identifier)}{identifier}{parameters}"


def doubling(levels):
    """Each parameter is a pair of the one before, so the signature doubles with each level."""
    return "_Z1f1PIiiE" + "".join(f"S_IS{digit}_S{digit}_E" for digit in _DIGITS[:levels])


BOMB = doubling(36)

_identifiers = st.sampled_from(["k", "scale", "Z3foo", "_Z1kv", "a_param_0", "operator_x", "main"])
_parameters = st.lists(st.sampled_from(["i", "f", "Pf", "PKd", "Ri", "PFviE"]), min_size=1, max_size=3)
_wrappers = st.sampled_from(
    ["{}", "{}", "{}.kd", "{}.intern.ab12", "{}.intern.cd34.kd", "{}$jit$7$", "{}_param_1", "$_Z1cv${}"]
)

mangled_names = st.one_of(
    st.builds(
        lambda wrap, name, types: wrap.format(mangle(name, "".join(types))),
        _wrappers,
        _identifiers,
        _parameters,
    ),
    st.sampled_from(
        [
            "_Zli2_xy",
            "_Zcm1AS_",
            "_Zor1AS_",
            "_ZL1ki",
            "_Z4fillIRiLi4EEvT_",
            "Z5scalePfi",
            "ZZ4mainEN3_EC__019__cxxamp_trampolineEPi",
            "ZZ4mainEN3_EC__119__cxxamp_trampolineEPi",
            "__omp_offloading_fd00_1a_main_l5",
            "__omp_offloading_fd00_1a_main_l9",
            "_ZN3gpu1k17h0123456789abcdefE",
            "_ZN3gpu1k17hfedcba9876543210E",
            "_ZN7cutlass13device_kernelINS_4ge",
        ]
    ),
)
