"""The long run of the fuzzer. Graph n is the same in every run."""

import argparse
import gc
import multiprocessing
import os
import random
import re
import sys
import tempfile
import traceback
from dataclasses import astuple, replace

from tests.fuzz.checks import check
from tests.fuzz.generator import LONG, MIX, random_case
from tests.fuzz.scripts import names_in, without_dead_code

_BATCH = 500
_THREADS = (2, 3, 2, 1, 2, 7)


def fault(case):
    try:
        check(*astuple(case))
    except Exception as error:
        return error
    return None


def _simpler(source):
    """The script with fewer results, or with an operand in the place of a line's result."""
    lines = source.splitlines()
    for i, line in reversed(list(enumerate(lines))):
        target, _, expression = line.partition(" = ")
        if line.startswith(("output", "update")):
            changes = ["", *(f"output({x})" for x in names_in(_definition(line, lines)))]
        else:
            changes = [f"{target} = {x}" for x in names_in(expression)]
        if re.fullmatch(r"[a-z]\d+", expression):
            yield without_dead_code(re.sub(rf"\b{target.strip()}\b(?! =)", expression, source))
        for change in dict.fromkeys(changes):
            if change != line:
                yield without_dead_code("\n".join([*lines[:i], change, *lines[i + 1 :]]))


def _definition(use, lines):
    start = f"{names_in(use)[0]} = "
    return next((line for line in lines if line.startswith(start)), "")


def shrunk(case, symptom):
    """A shorter case with the same `symptom(case)`."""
    wanted = symptom(case)
    while True:
        sources = (s for s in _simpler(case.source) if len(s) < len(case.source))
        smaller = (replace(case, source=source) for source in sources)
        found = next((other for other in smaller if symptom(other) == wanted), None)
        if found is None:
            return case
        case = found


def _place_of_fault(case):
    error = fault(case)
    return error and traceback.extract_tb(error.__traceback__)[-1][:2]


def _exit_status(case):
    child = multiprocessing.get_context("fork").Process(target=fault, args=[case])
    child.start()
    child.join()
    return child.exitcode


def _report(number, case, reason):
    threads = os.environ["SAMEDIFF_NUM_THREADS"]
    comment = "".join(f"# {line}\n" for line in reason.splitlines())
    print(f"# Graph {number}, with SAMEDIFF_NUM_THREADS={threads}\n{comment}{case!r}\n", flush=True)


def _run_batch(current, stop, finds, mix):
    gc.freeze()
    while current.value < stop:
        case = random_case(random.Random(current.value), mix)
        if error := fault(case):
            finds.value += 1
            case = shrunk(case, _place_of_fault) if fault(case) else case
            reason = traceback.format_exception(fault(case) or error, limit=-2)
            _report(current.value, case, "".join(reason))
        current.value += 1


def main(graphs, first, mix):
    """Each batch has a process of its own, so that a crash is a find like any other."""
    context = multiprocessing.get_context("spawn")
    current, finds = context.Value("q", first), context.Value("q", 0)
    while current.value < first + graphs:
        batch = current.value // _BATCH
        stop = min((batch + 1) * _BATCH, first + graphs)
        with tempfile.TemporaryDirectory() as cache:
            os.environ.update(
                SAMEDIFF_CACHE_DIR=cache,
                SAMEDIFF_NUM_THREADS=str(_THREADS[batch % len(_THREADS)]),
                OPENBLAS_NUM_THREADS="1",
                MALLOC_PERTURB_="165",  # With glibc, fresh memory is then never zero by luck.
            )
            arguments = current, stop, finds, mix
            worker = context.Process(target=_run_batch, args=arguments, daemon=True)
            worker.start()
            worker.join()
            if worker.exitcode:
                case = random_case(random.Random(current.value), mix)
                case = shrunk(case, _exit_status) if _exit_status(case) else case
                _report(current.value, case, f"The process ended with status {worker.exitcode}.")
                finds.value += 1
                current.value += 1
        print(f"# {current.value - first} graphs, {finds.value} finds", flush=True)
    return finds.value > 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", type=int, help="how many to check")
    parser.add_argument("first", type=int, nargs="?", default=0, help="the number to start from")
    parser.add_argument("--long", action="store_true", help="only long graphs, all compiled")
    given = parser.parse_args()
    sys.exit(main(given.graphs, given.first, [LONG] if given.long else MIX))
