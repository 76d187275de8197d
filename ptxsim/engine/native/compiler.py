"""From LLVM's text to an object file, for this CPU or another."""

import os
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm


class Processor(NamedTuple):
    triple: str
    cpu: str
    features: str = ""


@cache
def host() -> Processor:
    """This machine, or the lesser CPU that WARPLENS_CPU names, such as `haswell`."""
    triple = llvm.get_process_triple()
    if cpu := os.environ.get("WARPLENS_CPU"):
        return Processor(triple, cpu)
    return Processor(triple, llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


@cache
def target_machine(target: Processor) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, reloc="pic", codemodel="small", jit=True
    )


def optimized(text: str, target: Processor) -> llvm.ModuleRef:
    machine = target_machine(target)
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_unrolling = tuning.loop_vectorization = tuning.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return module


def compile_object(text: str, target: Processor) -> bytes:
    code: bytes = target_machine(target).emit_object(optimized(text, target))
    return code
