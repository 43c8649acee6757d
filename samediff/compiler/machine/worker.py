"""The program that runs LLVM. It answers requests on its standard input until none has come lately.

It is started as a script, with the folder that holds llvmlite as its argument.
"""

import marshal
import os
import select
import signal
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

if __name__ == "__main__":
    sys.path.append(sys.argv[1])

import llvmlite.binding as llvm

_IDLE_SECONDS = 20
_GENERIC_CPUS = {"x86_64": "x86-64"}


@cache
def _machine(triple: str, features: tuple[str, ...]) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    cpu = _GENERIC_CPUS.get(triple.partition("-")[0], "generic")
    enabled = ",".join(f"+{name}" for name in features)
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu, enabled, opt=2, reloc="pic", codemodel="small"
    )


@cache
def _passes() -> Any:
    """A few cheap ones. Vectors and loops are explicit already."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    return passes


def _compile(text: str, triple: str | None, features: tuple[str, ...], listing: bool) -> bytes:
    """Without a triple, the code is for this system, and tuned for this processor."""
    if triple is None:
        triple = llvm.get_process_triple()
        text += f'\nattributes #0 = {{ "tune-cpu"="{llvm.get_host_cpu_name()}" }}'
    machine = _machine(triple, features)
    module = llvm.parse_assembly(f'target triple = "{triple}"\n{text}', llvm.create_context())
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    _passes().run(module, llvm.create_pass_builder(machine, options))
    code: bytes = machine.emit_assembly(module).encode() if listing else machine.emit_object(module)
    return code


def _in_background(job: Callable[[], bytes]) -> Callable[[], bytes]:
    """Start the job in a fork, since llvmlite lets only one thread into LLVM at a time."""
    reader, writer = os.pipe()
    if os.fork() == 0:
        os.close(reader)
        with open(writer, "wb") as pipe:
            marshal.dump(job(), pipe)
        os._exit(0)
    os.close(writer)

    def result() -> Any:
        with open(reader, "rb") as pipe:
            return marshal.load(pipe)

    return result


def serve() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Forks need not be waited for.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # With nobody to answer to, leave quietly.
    requests, replies = open(0, "rb"), sys.stdout.buffer  # noqa: SIM115
    while select.select([requests], [], [], _IDLE_SECONDS)[0] and requests.peek(1):
        texts, *settings = marshal.load(requests)
        own, *others = (partial(_compile, text, *settings) for text in texts)
        results = [*map(_in_background, others)]
        marshal.dump([own(), *(result() for result in results)], replies)
        replies.flush()


if __name__ == "__main__":
    serve()
