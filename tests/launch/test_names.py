import pytest

from ptxsim.launch.names import spellings


@pytest.mark.parametrize(
    ("mangled", "in_the_source"),
    [
        ("_ZZ6matmulE4tile", "tile"),
        ("_ZZ3sumILi128EEvPKfPfiE1s", "s"),  # declared in a template
        ("_ZN5TableIN2ns3KeyIiEEE4rowsE", "rows"),  # a member of one
        ("_ZN2ns3sumINS_3KeyIiEEEEvPT_", "sum"),
    ],
)
def test_the_shortest_spelling_is_the_identifier(mangled, in_the_source):
    assert spellings([mangled])[mangled][0] == in_the_source
