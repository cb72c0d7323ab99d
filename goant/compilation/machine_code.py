"""Compiles LLVM modules for this processor with llvmlite, and loads their machine code."""

import os
import threading
from functools import cache
from typing import NamedTuple

import llvmlite
from llvmlite import binding, ir

_lock = threading.Lock()


class Processor(NamedTuple):
    """The compilation target. `features` is a list such as `+avx2,-avx512f`."""

    triple: str
    name: str
    features: str
    llvmlite_version: str = llvmlite.__version__


@cache
def get_processor() -> Processor:
    """Return the host, or the target of Numba's `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES`."""
    name = os.environ.get("NUMBA_CPU_NAME") or binding.get_host_cpu_name()
    features = os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        try:
            features = "" if name == "generic" else binding.get_host_cpu_features().flatten()
        except RuntimeError:  # LLVM cannot detect them on some platforms.
            features = ""
    return Processor(binding.get_process_triple(), name, features)


def compile_module(module: ir.Module, *, optimizes_fully: bool) -> bytes:
    """Return the object code of `module`, which is never auto-vectorised.

    Args:
        optimizes_fully: Whether LLVM's O1 pipeline runs instead of five passes. It doubles the
            compilation time, and speeds up short or scalar loops by a tenth.
    """
    machine = _create_target_machine()
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    parsed = binding.parse_assembly(str(module))
    parsed.verify()
    options = binding.create_pipeline_tuning_options(speed_level=1)
    options.loop_vectorization = options.slp_vectorization = False
    pass_builder = binding.create_pass_builder(machine, options)
    manager = pass_builder.getModulePassManager() if optimizes_fully else _create_short_pipeline()
    manager.run(parsed, pass_builder)
    return bytes(machine.emit_object(parsed))


def load_function(object_code: bytes, symbol: str) -> int:
    """Return the address of the function `symbol`, which stays loaded until the process ends."""
    with _lock:
        engine = _get_engine()
        engine.add_object_file(binding.ObjectFileRef.from_data(object_code))
        engine.finalize_object()
        return int(engine.get_function_address(symbol))


def _create_short_pipeline() -> binding.ModulePassManager:
    manager = binding.create_new_module_pass_manager()
    manager.add_sroa_pass()
    manager.add_instruction_combine_pass()
    manager.add_simplify_cfg_pass()
    manager.add_loop_rotate_pass()
    manager.add_new_gvn_pass()
    return manager


@cache
def _get_engine() -> binding.ExecutionEngine:
    binding.check_jit_execution()
    return binding.create_mcjit_compiler(binding.parse_assembly(""), _create_target_machine())


def _create_target_machine() -> binding.TargetMachine:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    processor = get_processor()
    target = binding.Target.from_triple(processor.triple)
    # LLVM's JIT needs these relocation models.
    relocation = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")
    return target.create_target_machine(
        processor.name, processor.features, opt=3, reloc=relocation, jit=True
    )
