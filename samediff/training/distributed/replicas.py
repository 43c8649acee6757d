"""Making all ranks start from rank 0's model, and bringing their own state back to it."""

from samediff.errors import ArgumentError
from samediff.training.data import Source
from samediff.training.distributed.cluster import Cluster, MpiCluster
from samediff.training.state import TrainingState
from samediff.training.strategies import GradientSharing

# The slot for what a rank has yet to send of its updates.
RESIDUAL = "residual"


def synchronize(state: TrainingState, cluster: Cluster, source: Source) -> None:
    """Give each rank the weights, counters and updater state of rank 0, or its own saved state."""
    config = state.config
    assert config is not None
    shares = cluster.size > 1 and isinstance(config.distributed, GradientSharing)
    if state.encoder is not None and (not shares or len(state.peers) != cluster.size - 1):
        _apply_residuals(state)
    if not isinstance(cluster, MpiCluster):
        return
    assert config.distributed is not None
    graph = state.graph
    weights = [f"{w.name} {w.type}" for w in graph.trainable()]
    _require_alike(cluster, ", ".join(weights), "variables")
    _require_alike(cluster, repr(config), "training configurations")
    if not config.distributed.sharded:
        hint = "If each has a shard of its own, say sharded=True."
        _require_alike(cluster, source.fingerprint(), "data", hint)
    for x in (*graph.trainable(), graph.random_state):
        assert x.value is not None
        cluster.copy_from_first(x.value)
    own = state.own_arrays()
    arrays = cluster.dealt([{}, *(state.peers or [own] * (cluster.size - 1))])
    counters = cluster.from_first(state.counters())
    if cluster.rank:
        state.restore({**counters, "config": None, "peers": 0}, arrays)
        state.configure(config)


def gather_state(state: TrainingState, cluster: Cluster) -> None:
    """Bring what differs from rank to rank to rank 0, whose saved model can then be resumed."""
    if isinstance(cluster, MpiCluster) and state.encoder is not None:
        state.peers = cluster.to_first(state.own_arrays() if cluster.rank else {})[1:]


def _apply_residuals(state: TrainingState) -> None:
    """The ranks that held these updates are no longer there to send them."""
    for name, w in list(state.slots):
        if name == RESIDUAL:
            key = state.slot_key(name, w)
            theirs = [arrays[key] for arrays in state.peers if key in arrays]
            w.set_array(w.get_arr() - sum(theirs, state.slots.pop((name, w))))
    state.peers, state.encoder = [], None


def _require_alike(cluster: Cluster, own: str, what: str, hint: str | None = None) -> None:
    first, *others = cluster.from_each(own)
    for rank, theirs in enumerate(others, 1):
        if theirs != first:
            error = ArgumentError(f"ranks 0 and {rank} have different {what}", hint)
            error.context = [f"rank 0: {first}", f"rank {rank}: {theirs}"]
            raise error
