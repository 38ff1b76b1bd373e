"""Compile the sample calls for another CPU, and save the assembly of each kernel and routine.

    python cross_compile.py FOLDER TRIPLE CPU

Calls are planned and compiled as they would be there. None is run.
"""

import sys
from pathlib import Path

import numpy as np
from llvmlite import binding
from numba.core.registry import cpu_target

folder, triple, cpu = Path(sys.argv[1]), *sys.argv[2:]
cpu_target.target_context.refresh()  # Numba only types the kernels, and must find the real host
binding.initialize_all_targets()
binding.initialize_all_asmprinters()
binding.get_process_triple = lambda: triple
binding.get_host_cpu_name = lambda: cpu
binding.get_host_cpu_features = binding.FeatureMap

import sample_calls  # noqa: E402

from generated._runtime.calls import api, pullbacks  # noqa: E402
from generated._runtime.cpu.jit import loader  # noqa: E402
from opgen.runtime.cpu.jit import loader as opgens_loader  # noqa: E402

listings, keys, subject = [], set(), "support"
emit_object = binding.TargetMachine.emit_object


def emit_both(machine, module):
    listings.append(machine.emit_assembly(module.clone()))
    return emit_object(machine, module)


def compile_only(key, make):
    if key not in keys:
        keys.add(key)
        make()
        kind = "kernel" if "variant" in make.__qualname__ else "routine"
        (folder / f"{subject} {kind} {len(keys)}.s").write_text(listings[-1])
    return 1


binding.TargetMachine.emit_object = emit_both
for each in (loader, opgens_loader):
    each._address, each.support_address = compile_only, lambda name: 1
compile_only("support", loader._compile_support)
for name, function, inputs, attrs in sample_calls.calls(with_gallery=True):
    operator, inputs, attrs = api.bind(function, inputs, attrs)
    subject = name
    call, _, _ = operator.prepare(inputs, attrs, operator.everything._fields)
    outputs = {n: np.empty(call.shapes[n], call.signature.dtypes[n]) for n in call.slots}
    leading, saved = pullbacks.kept_for_backward(operator, inputs, outputs)
    incoming = [outputs[each.removesuffix("_grad")] for each in operator.grad.incoming]
    subject = f"{name}_grad"
    operator.grad.prepare([*leading, *incoming, *saved], attrs, operator.grad.visible)
