"""From a module's texts to code that runs: LLVM's process, and the two loaders."""

import ctypes
import math
import signal
import sys

import pytest

from samediff.compiler.llvm import module as modules
from samediff.compiler.llvm.builder import Builder
from samediff.compiler.llvm.module import Module
from samediff.compiler.machine import codegen, jit, linking
from samediff.compiler.target import host
from samediff.errors import CompilerError
from samediff.graph.dtypes import FLOAT64
from tests.runtime.processes import run


def chain_of_calls():
    """top(x) = cbrt(cbrt(x + 1.5) + 2.5) + offset, by way of an inlined function."""
    module, callee = Module(host()), None
    for shift, inline in [(1.5, False), (0.0, True), (2.5, False)]:
        b = Builder(module, [FLOAT64], FLOAT64)
        x = b.call(callee, FLOAT64, *b.parameters) if callee else b.parameters[0]
        b.give(x if inline else b.call("cbrt", FLOAT64, x + shift))
        callee = module.define(b, inline=inline)
    b = Builder(module, [FLOAT64], FLOAT64)
    b.give(b.call(callee, FLOAT64, *b.parameters) + b.load(b.symbol("offset"), FLOAT64))
    module.define(b, "top")
    return module


@pytest.mark.parametrize("load", [linking.load, jit.load], ids=["usual", "llvm"])
@pytest.mark.parametrize("cores", [1, 2, 3])
def test_parts_reach_each_other_their_constants_and_the_process(load, cores, monkeypatch):
    monkeypatch.setattr(modules, "_LEAST_PART", 1)
    files = codegen.object_files(chain_of_calls().parts(cores), host())
    assert len(files) == cores
    offset = ctypes.c_double(100)
    addresses, _keeper = load(files, ["top"], {"offset": ctypes.addressof(offset)})
    top = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(addresses["top"])
    assert top(6.5) == pytest.approx(math.cbrt(4.5) + 100, rel=1e-15)


def test_a_short_module_is_not_cut():
    assert len(chain_of_calls().parts(8)) == 1


def compiles():
    return all(codegen.object_files(chain_of_calls().parts(), host()))


def test_a_worker_that_has_gone_is_replaced():
    first = codegen.worker.start()
    first.kill()
    assert compiles()
    assert codegen.worker.start() is not first


def test_the_worker_leaves_with_its_parent():
    process = codegen.worker.start()
    process.stdin.close()
    assert process.wait(60) == 0


def test_an_interrupted_request_leaves_no_reply_behind():
    def interrupt(*_):
        raise KeyboardInterrupt

    codegen.worker.start().send_signal(signal.SIGSTOP)
    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    with pytest.raises(KeyboardInterrupt):
        codegen.object_files(["", ""], host())
    signal.signal(signal.SIGALRM, previous)
    assert len(codegen.object_files([""], host())) == 1


@pytest.mark.parametrize("texts", [["nonsense"], ["", "nonsense"]])
def test_a_failure_of_llvm_is_an_error(texts, capfd):
    codegen.worker.stop()
    with pytest.raises(CompilerError, match="without an answer"):
        codegen.object_files(texts, host())
    assert "nonsense" in capfd.readouterr().err
    assert compiles()


@pytest.mark.parametrize(("name", "value"), [("executable", "/no/python"), ("frozen", "frozen")])
def test_an_interpreter_that_cannot_be_started_is_named(monkeypatch, name, value):
    codegen.worker.stop()
    monkeypatch.setattr(sys, name, value, raising=False)
    with pytest.raises(CompilerError, match=value):
        compiles()


def test_closed_streams_and_a_changed_path(tmp_path):
    script = """
        from samediff.compiler.machine import codegen
        sys.path.clear()
        os.closerange(0, 2)
        process = codegen.worker.start()
        assert min(process.stdin.fileno(), process.stdout.fileno()) > 2
        assert codegen.object_files([""], codegen.Target(frozenset({"sse2"})))
    """
    run(script, SAMEDIFF_CACHE_DIR=tmp_path)


@pytest.mark.skipif(linking.load is jit.load, reason="LLVM is the loader here")
def test_llvm_stays_out_of_the_process_and_nothing_is_left_open(tmp_path):
    script = """
        import warnings
        warnings.simplefilter("error")
        assert dense()() and "llvmlite.binding" not in sys.modules
    """
    assert run(script, SAMEDIFF_CACHE_DIR=tmp_path) == ""
