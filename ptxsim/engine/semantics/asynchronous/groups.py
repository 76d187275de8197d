"""Committing copies to groups, and waiting for those. The data has moved already, so only the checks care."""

from ptxsim.engine.codegen.context import Context
from ptxsim.engine.codegen.emitters import emits


@emits("cp.async.commit_group", "cp.async.bulk.commit_group")
def commit(c: Context) -> None:
    """Each active lane closes a group of its own, of small or of bulk copies."""


@emits("cp.async.wait_group", "cp.async.wait_all", "cp.async.bulk.wait_group", constant=(0,))
def wait(c: Context) -> None:
    """All but a lane's newest `c.constant(0)` groups are complete. `wait_all` commits, and leaves none."""
