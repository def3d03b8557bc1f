"""Squared distances at the speed of one product, which stay accurate for rows that are close.

‖a‖² + ‖b‖² − 2a·b loses digits where two rows are much nearer to each other than to the origin.
Those entries are easy to spot, and are computed again from the differences.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from spdjax._rules import protected
from spdjax.linalg.products import matmul, squared_distances

_REPAIRS = 32  # Repairing every row of a table takes at most this many steps.


@jax.custom_jvp
def accurate_squared_distances(
    a: Float[Array, "n d"], b: Float[Array, "m d"], centre: Float[Array, " d"] | float = 0.0
) -> Float[Array, "n m"]:
    """The squared distances from the rows of `a` to those of `b`, to half their digits or more.

    The result does not depend on `centre`, but fewer entries need repair if the rows lie around it.
    """
    left, right = a - centre, b - centre
    table = squared_distances(left, right)
    if 0 in table.shape:
        return table
    limits = 2 * float(jnp.finfo(table.dtype).eps) ** 0.5 * jnp.square(left).sum(1, keepdims=True)

    # Most rows with a doubtful entry have only one, such as their own copy, which is cheap to
    # repair. One sum finds it: 0 means none, m + j means column j alone, and 2m or more, several.
    n, m = table.shape
    marks = jnp.where(table < limits, m + jnp.arange(m, dtype=np.float32), 0).sum(1)
    columns = jnp.clip(marks.astype(np.int32) - m, 0, m - 1)
    direct = jnp.square(a - jnp.take(b, columns, 0)).sum(1)
    table = table.at[jnp.arange(n), columns].set(direct, unique_indices=True)
    return _repaired(table, limits, marks >= 2 * m, a, b)


@accurate_squared_distances.defjvp
def _(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    """The derivative is 2(a − b)·(da − db). It is linear in the rows, so few digits cancel."""
    (a, b, centre), (da, db, _) = primals, tangents
    left, right = a - centre, b - centre
    own = (left * da).sum(1)[:, None] + (right * db).sum(1)
    change = 2 * (own - matmul(da, right.T) - matmul(left, db.T))
    return protected(accurate_squared_distances)(a, b, centre), change


def _repaired(
    table: Float[Array, "n m"],
    limits: Float[Array, "n 1"],
    pending: Bool[Array, " n"],
    a: Float[Array, "n d"],
    b: Float[Array, "m d"],
) -> Float[Array, "n m"]:
    """The table, with the entries below `limits` in its `pending` rows found from differences."""
    count = a.shape[0]

    def repair(state: tuple[Array, Array]) -> tuple[Array, Array]:
        table, pending = state
        (rows,) = jnp.nonzero(pending, size=-(-count // _REPAIRS), fill_value=pending.argmax())
        direct = lax.map(lambda row: jnp.square(row - b).sum(1), jnp.take(a, rows, 0))
        repaired = jnp.where(table[rows] < limits[rows], direct, table[rows])
        return table.at[rows].set(repaired), pending.at[rows].set(False)

    return lax.while_loop(lambda state: state[1].any(), repair, (table, pending))[0]
