import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.symbols.names import mangled_names
from tests.tools import program, samples
from traceformats.symbols import (
    demangle,
    demangle_all,
    demangle_text,
    distinct_names,
    find_names,
    lay_out,
    name_at,
    short_name,
)

SCALE = "scale(float*, int)"


def listed(file_name):
    lines = (samples() / "names" / file_name).read_text(encoding="utf-8").splitlines()
    return dict(line.split("\t")[:2] for line in lines)


def test_real_names_give_their_listed_signatures():
    expected = listed("names.tsv")
    assert {name: symbol.signature for name, symbol in demangle_all(expected).items()} == expected
    assert demangle_text("\n".join(expected)) == "\n".join(expected.values())


def test_legacy_names_give_their_listed_short_names():
    expected = listed("legacy.tsv")
    for spelling in ("llvm", "gnu"):
        assert {name: symbol.short for name, symbol in demangle_all(expected, spelling).items()} == expected
    assert demangle_text("\n".join(expected), short=True) == "\n".join(expected.values())


def test_laying_out_real_signatures_changes_only_white_space():
    for signature in listed("names.tsv").values():
        assert "".join(lay_out(signature).split()) == "".join(signature.split())


@pytest.mark.parametrize(
    ("name", "signature"),
    [
        ("Z5scalePfi.intern.0123456789abcdef.kd", SCALE),
        ("_Z5scalePfi$jit$42$", SCALE),
        ("_Z5scalePfi$jit$42$.kd", SCALE),
        ("_Z5scalePfi.llvm.123 [clone .kd]", SCALE),
        ("_Z5scalePfi.num_vgpr", SCALE),
        ("_Z5scalePfi_param_12", SCALE),
        ("__Z5scalePfi", SCALE),
        (".nv.shared._Z5scalePfi", SCALE),
        ("__nv_static_3_a_b__Z5scalePfi", SCALE),
        ("$kernel$_Z5scalePfi", SCALE),
        ("$_Z1kv$helper", "helper"),
        ("__omp_offloading_fd_1a__Z5scalePfi_l7", SCALE),
        ("_Z20__device_stub__scalePfi", SCALE),
        ("_Z25__device_stub__Z5scalePfiPfi", SCALE),
        ("_ZN13_INTERNAL_a_b5scaleEPfi", SCALE),
        ("_Z1k9a_param_0", "k(a_param_0)"),
        ("_Z7conv_3dv", "conv_3d()"),
        ("_Z1kB5cxx11v", "k[abi:cxx11]()"),
        ("_ZN1m12_3clocals_3e7conv_3dB2v1B3abcEi", "m::<locals>::conv_3d(int)"),
        ("_ZN15_$LT$a..b$GT$_x1k17h0123456789abcdefE", "<a::b>_x::k"),
        ("_ZTSZ4mainE1K", "main::K"),
        ("_ZN2ns4gemmIfL", "ns::gemm<…"),
        ("_ZN2ns12long_na", "ns::long_na…"),
        (
            "_ZN2ns4gemmIDF16_DF16bEEvPT_PT0_.kd",
            "void ns::gemm<_Float16, std::bfloat16_t>(_Float16*, std::bfloat16_t*)",
        ),
    ],
)
def test_wrappers_and_dialects(name, signature):
    assert demangle(name).signature == signature
    assert demangle(name, "gnu").signature == signature
    assert demangle_text(f"in ({name}): x") == f"in ({signature}): x"


@pytest.mark.parametrize("suffix", [".kd", " [clone .kd]", " (.kd)"])
def test_a_readable_name_loses_its_descriptor_suffix(suffix):
    assert demangle(f"void k<1>(int){suffix}")[:2] == ("void k<1>(int)", "k<1>")


@pytest.mark.parametrize(
    "name",
    [
        "",
        "i",
        "f",
        "Z",
        "_Z",
        "_R",
        "_ZERO",
        "Zadd",
        "saxpy_param_0",
        "k(int)",
        "?f@@YAXXZ",
        "_Z\0",
        "_Z\udcff",
    ],
)
def test_what_is_not_mangled_gives_nothing(name):
    assert demangle(name) is None


def test_words_in_running_text_are_left_alone():
    text = (
        "Z3abc ZZTop x_Z1kv my$_Z1kv _RC ZONE 2024-01-01T00:00Z1a $L__BB0_1 .text.startup Qk+Z3abcv/Z3defi="
    )
    assert demangle_text(text) == text


def test_a_name_ends_where_the_sentence_goes_on():
    assert (
        demangle_text("_Z1ki. _Z1ki... _Z1ki.cu _Z1ki.kdb _Z1kIf...")
        == "k(int). k(int)... k(int).cu k(int).kdb k<…"
    )
    assert demangle_text("\x1b[1;31m_Z1ki\x1b[0m\\n_Z1ki") == "\x1b[1;31mk(int)\x1b[0m\\nk(int)"


def test_name_at_takes_both_ends():
    found = [name_at("a _Z1ki b", position) for position in range(10)]
    assert [position for position, name in enumerate(found) if name == (2, 7, "_Z1ki")] == [2, 3, 4, 5, 6, 7]
    assert found.count(None) == 4


SHORT_NAMES = {
    "template <class T, int N> unsigned long a(T*) { return 0; } auto o = a<float, 4>;": ("a<float, 4>"),
    "namespace { __attribute__((used)) void b(void (*)(int)) {} }": "(anonymous namespace)::b",
    "struct C { int operator()(int) const&; }; int C::operator()(int) const& { return 0; }": "C::operator()",
    "struct D { operator const char*(); }; D::operator const char*() { throw; }": "D::operator char const*",
    "struct E {}; template <class T> int operator<(T, E) { throw; } auto e = operator< <E>;": (
        "operator<<E>"
    ),
    "struct F {}; void operator<<(F, int) {}": "operator<<",
    "struct G { G* operator->(); }; G* G::operator->() { return 0; }": "G::operator->",
    "struct H { void operator delete[](void*); }; void H::operator delete[](void*) {}": (
        "H::operator delete[]"
    ),
    "template <class T> void (*i(T))(int) { return 0; } template void (*i<int>(int))(int);": "i<int>",
    "template <bool> struct B {}; template <int N> B<(N<1)> j(B<(N>1)>) { throw; } auto p = j<2>;": "j<2>",
    "template <class T> auto k(T t) -> decltype(t > t) { return 0; } auto q = k<int>;": "k<int>",
}


def test_short_names_of_what_a_compiler_mangles():
    command = [program("g++"), "-xc++", "-S", "-o-", "-"]
    assembly = subprocess.run(
        command, input="\n".join(SHORT_NAMES), capture_output=True, text=True, check=True
    )
    names = re.findall(r"^_?(_Z\w+):", assembly.stdout, re.MULTILINE)
    for spelling in ("llvm", "gnu"):
        found = {symbol.short.replace("< <", "<<") for symbol in demangle_all(names, spelling).values()}
        assert found == set(SHORT_NAMES.values())


@pytest.mark.parametrize(
    "name", ["main", "Cijk_Ailk", "Memcpy HtoD (Pageable -> Device)", "[CUDA memset]", "k<(", ""]
)
def test_a_name_with_no_parameters_is_short_already(name):
    assert short_name(name) == name


def test_layout_breaks_only_what_does_not_fit():
    assert lay_out("void k<1>(int, float)") == "void k<1>(int, float)"
    assert lay_out("void kernel<Tile<128, 128, 32>, Policy<true>, 1, 2>(Arguments<float>, int)", 40) == (
        "void kernel<\n  Tile<128, 128, 32>,\n  Policy<true>,\n  1, 2\n>(Arguments<float>, int)"
    )


@given(
    st.lists(st.sampled_from([*"<>()[]{},' *", "::", "operator", "long_identifier", " const"])).map("".join)
)
def test_any_text_can_be_shortened_and_laid_out(text):
    assert short_name(text) in text
    assert "".join(lay_out(text, 10).split()) == "".join(text.split())


def shown(*names, short=True, taken=()):
    return list(distinct_names(demangle_all(names), short=short, taken=taken).values())


def test_names_grow_only_where_they_clash():
    assert shown("_Z1ki", "_Z1kf", "_Z1gi", "_Z1gi.kd") == ["k(int)", "k(float)", "g", "g"]
    assert shown("_Z1ki", taken={"k"}) == ["k(int)"]
    assert shown("_Z1ki", short=False, taken={"k(int)"}) == ["k(int)"]
    lambdas = [f"ZZ4mainEN3_EC__{n}19__cxxamp_trampolineEPi" for n in (0, 1)]
    assert shown(*lambdas) == ["main::$_0", "main::$_1"]
    assert shown("_Z1ki.intern.ab.kd", "_Z1ki.intern.cd.kd") == ["k(int) [intern.ab]", "k(int) [intern.cd]"]


@given(st.lists(mangled_names, unique=True), st.booleans())
def test_different_symbols_never_share_a_name(names, short):
    kernels = {}
    for name, text in distinct_names(demangle_all(names), short=short).items():
        kernels.setdefault(text, set()).add(name.removesuffix(".kd").lstrip("_"))
    assert all(len(group) == 1 for group in kernels.values())


@given(st.lists(mangled_names | st.text("_Z$.1kNIE \n", max_size=12)).map("".join))
def test_whatever_is_found_can_be_asked_about(text):
    for start, end, name in find_names(text):
        assert text[start:end] == name
        symbol = demangle(name)
        assert symbol is None or (symbol.short and symbol.signature.isprintable())
