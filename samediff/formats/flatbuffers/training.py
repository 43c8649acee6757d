"""SameDiff's training configuration, which is JSON of Java objects, as ours."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from samediff import training
from samediff.errors import FileFormatError, SameDiffError, UnsupportedError
from samediff.training.state import TrainingState

_RATE = {"learningRate": "learning_rate"}
_MOMENTS = {**_RATE, "beta1": "beta1", "beta2": "beta2"}
_EPSILON = {"epsilon": "epsilon"}
_INITIAL = {"initialValue": "initial"}

# For each Java class ours, and our name for each of its keys.
_CLASSES: dict[str, tuple[Callable[..., Any], dict[str, str]]] = {
    "AMSGrad": (training.AMSGrad, _MOMENTS | _EPSILON),
    "AdaDelta": (training.AdaDelta, {"rho": "rho"} | _EPSILON),
    "AdaGrad": (training.AdaGrad, _RATE | _EPSILON),
    "AdaMax": (training.AdaMax, _MOMENTS),
    "Adam": (training.Adam, _MOMENTS | _EPSILON),
    "Nadam": (training.Nadam, _MOMENTS | _EPSILON),
    "Nesterovs": (training.Nesterovs, _RATE | {"momentum": "momentum"}),
    "NoOp": (training.NoOp, {}),
    "RmsProp": (training.RmsProp, _RATE | {"rmsDecay": "decay"} | _EPSILON),
    "Sgd": (training.Sgd, _RATE),
    "L1Regularization": (training.L1, {"l1": "coefficient"}),
    "L2Regularization": (training.L2, {"l2": "coefficient"}),
    "WeightDecay": (
        training.WeightDecay,
        {"coeff": "coefficient", "applyLR": "apply_learning_rate"},
    ),
    "ExponentialSchedule": (training.ExponentialSchedule, _INITIAL | {"gamma": "gamma"}),
    "FixedSchedule": (lambda value: value, {"value": "value"}),
    "InverseSchedule": (training.InverseSchedule, _INITIAL | {"gamma": "gamma", "power": "power"}),
    "MapSchedule": (training.MapSchedule, {"values": "values"}),
    "PolySchedule": (training.PolySchedule, _INITIAL | {"power": "power", "maxIter": "length"}),
    "RampSchedule": (training.RampSchedule, {"baseSchedule": "base", "numIter": "length"}),
    "SigmoidSchedule": (
        training.SigmoidSchedule,
        _INITIAL | {"gamma": "gamma", "stepSize": "step"},
    ),
    "StepSchedule": (training.StepSchedule, _INITIAL | {"decayRate": "rate", "step": "step"}),
}
# A schedule under one of these keys replaces the plain number.
_SCHEDULES = {
    "learningRateSchedule": "learning_rate",
    "momentumISchedule": "momentum",
    "momentumSchedule": "momentum",
}
# Java's keys for the state of each updater, in the order of its `slots`.
_STATE_KEYS = {
    training.AMSGrad: ("M", "V", "V_HAT"),
    training.AdaDelta: ("msg", "msdx"),
    training.AdaGrad: ("grad",),
    training.Nesterovs: ("V",),
    training.RmsProp: ("G",),
}


def restore_training(
    state: TrainingState, text: str, updater_state: Mapping[str, Mapping[str, Any]]
) -> None:
    """Give `state` the configuration, the counters and the updater's arrays of a file."""
    try:
        record = json.loads(text)
        config = training.TrainingConfig(
            updater=_converted(record["updater"]),
            regularization=list(map(_converted, record.get("regularization") or ())),
            minimize=record.get("minimize", True),
            loss_variables=record.get("lossVariables") or None,
            shuffle=False,
        )
        state.configure(config)
        state.iteration = state.updater_steps = int(record.get("iterationCount", 0))
        state.epoch = int(record.get("epochCount", 0))
        keys = _STATE_KEYS.get(type(config.updater), ("M", "V"))
        for name, arrays in updater_state.items():
            weight = state.graph.find(name)
            for slot, key in zip(config.updater.slots, keys):
                shape = tuple(map(int, weight.sizes))
                state.slots[slot, weight] = np.array(arrays[key].reshape(shape), order="C")
    except SameDiffError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise FileFormatError(f"the training configuration is damaged: {error!r}") from None


def _converted(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer():
        return int(value)  # Java keeps some counts of steps as doubles.
    if not isinstance(value, dict):
        return value
    if "@class" not in value:
        return {int(step): rate for step, rate in value.items()}
    name = value["@class"].rpartition(".")[2]
    if name not in _CLASSES:
        raise UnsupportedError(f"the training configuration uses {name}, which is not supported")
    make, keys = _CLASSES[name]
    given = [(ours, value.get(java)) for java, ours in (keys | _SCHEDULES).items()]
    arguments = {ours: _converted(setting) for ours, setting in given if setting is not None}
    if "scheduleType" in value:
        arguments["per"] = value["scheduleType"].lower()
    return make(**arguments)
