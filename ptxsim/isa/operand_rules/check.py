"""Where the rules for operands leave what they find."""

from ptxsim.isa.operands import Argument, Operand
from ptxsim.isa.problem import Problem
from ptxsim.isa.targets import Requirement

Path = tuple[int, ...]


def expected(operand: Operand) -> str:
    if operand.space:
        return "an address in brackets"
    if operand.length:
        return f"a vector of {operand.length}"
    if "imm" in operand.traits:
        return "a constant"
    register = "a predicate" if operand.type == "pred" else f"a `.{operand.type}` register"
    return register if operand.writes or "reg" in operand.traits else f"{register} or a constant"


class Check:
    """The problems and the requirements of one instruction's operands."""

    def __init__(self, mnemonic: str) -> None:
        self.mnemonic = mnemonic
        self.problems: list[Problem] = []
        self.requirements: list[Requirement] = []

    def refuse(self, code: str, path: Path, found: str, wanted: str) -> None:
        self.problems.append(Problem(code, f"{found}, where `{self.mnemonic}` needs {wanted}", path=path))

    def wrong_kind(self, argument: Argument, path: Path, wanted: str) -> None:
        self.refuse("operand-kind", path, f"is {argument.kind.value}", wanted)

    def require(self, feature: str, gate: str) -> None:
        if gate:
            self.requirements.append(Requirement(feature, gate))
