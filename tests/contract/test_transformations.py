"""Every subject under every JAX transformation, at repeated eigenvalues, in double precision.

Each cell computes a weighted sum of the subject's output, and some of its derivatives along two
random directions. They must equal the literal formula and its finite differences.

Compiling takes nearly all the time. So a cell combines transformations where it can, and most cells
are marked slow. With SPDJAX_KERNELS=0, the same table tests JAX's own formulas.
"""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

from spdjax import features, geometry, nn
from tests.contract.subjects import SUBJECTS, matrices

STACKS = matrices()
STEP = 2e-4

# These programs run once, so optimising their machine code would only waste time.
OPTIONS = {"xla_backend_optimization_level": 0}
if jax.__version_info__ < (0, 11):
    OPTIONS["xla_cpu_use_fusion_emitters"] = False  # the older emitter takes a third of the time
jit = partial(jax.jit, compiler_options=OPTIONS)


class Problem:
    """A subject as a scalar function of `point`, which holds its parameters and one stack."""

    def __init__(self, subject):
        self.subject, self.point = subject, (subject.params, STACKS[0])
        self.formula = subject.formula or jit(subject.function)
        rng = np.random.default_rng(0)

        def direction(a):
            e = rng.normal(size=a.shape) / 2
            return (e + e.mT) / 2 if a.shape[-2:] == (4, 4) else e

        self.u, self.v = (jax.tree.map(direction, self.point) for _ in range(2))
        self.probe = rng.normal(size=np.shape(self.formula(*self.point)))

    def loss(self, point):
        return jnp.sum(self.subject.function(*point) * self.probe)

    def along(self, gradient):
        """The slope along u."""
        return sum(jax.tree.leaves(jax.tree.map(lambda g, u: (g * u).sum(), gradient, self.u)))

    @cache  # noqa: B019
    def expected(self, stack=0):
        """The value, the slope along u, and the derivative of that slope along v."""

        def at(s, t):
            point = self.subject.params, STACKS[stack]
            moved = jax.tree.map(lambda a, u, v: a + STEP * (s * u + t * v), point, self.u, self.v)
            return np.sum(np.asarray(self.formula(*moved)) * self.probe)

        def slope(h):
            return (at(h, 0) - at(-h, 0)) / (2 * h * STEP)

        def bend(h):
            return (at(h, h) - at(h, -h) - at(-h, h) + at(-h, -h)) / (2 * h * STEP) ** 2

        return np.array([at(0, 0), (4 * slope(1) - slope(2)) / 3, (4 * bend(2) - bend(4)) / 3])

    def check(self, value, gradient, stack=0):
        found = [float(value), self.along(jax.device_get(gradient))]
        assert found == pytest.approx(self.expected(stack)[:2], rel=1e-7, abs=1e-7)

    def check_second(self, *bends):
        expected = [self.expected()[2]] * len(bends)
        assert list(map(float, bends)) == pytest.approx(expected, rel=1e-6, abs=2e-6)


@cache
def problem_of(name):
    if problem_of.cache_info().currsize % 8 == 7:
        jax.clear_caches()  # hundreds of compiled programs would exhaust the memory
    return Problem(SUBJECTS[name])


def under_vmap_and_checkpoint(p):
    both = jax.vmap(lambda x: jax.value_and_grad(jax.checkpoint(p.loss))((p.subject.params, x)))
    results = jax.device_get(jit(both)(STACKS))
    for stack in range(2):
        p.check(*jax.tree.map(lambda a: a[stack], results), stack)  # noqa: B023


def in_forward_mode(p):
    function = p.subject.forward or p.subject.function

    def with_slope(point):
        return jax.jvp(lambda point: jnp.sum(function(*point) * p.probe), (point,), (p.u,))

    (value, slope), (_, bend) = jit(lambda point: jax.jvp(with_slope, (point,), (p.v,)))(p.point)
    assert [float(value), float(slope)] == pytest.approx(p.expected()[:2], rel=1e-7, abs=1e-7)
    p.check_second(bend)


def hessian_product(p):
    """Forward over reverse, as in `jax.hessian`."""
    slope = jit(lambda point: jax.jvp(jax.grad(p.loss), (point,), (p.v,))[1])
    p.check_second(p.along(slope(p.point)))


def gradient_of_gradient(p):
    """Through a `scan`, where JAX is the most apt to lose a custom rule."""

    def scanned(point):
        return lax.map(lambda x: p.loss((point[0], x)), point[1][None]).sum()

    second = jit(jax.grad(lambda point: p.along(jax.grad(scanned)(point))))(p.point)
    p.check_second(sum(map(np.vdot, jax.tree.leaves(second), jax.tree.leaves(p.v))))


def under_shard_map(p):
    """Each device has one stack, and they share the parameters."""

    @jax.shard_map(mesh=mesh(), in_specs=(P(), P("batch")), out_specs=P("batch"))
    def losses(params, x):
        return p.loss((params, x))[None]

    def second_device(params, x):
        return losses(params, x).sum(where=np.array([False, True]))

    x = jax.device_put(STACKS.reshape(16, 4, 4), NamedSharding(mesh(), P("batch")))
    with jax.set_mesh(mesh()):
        value, (dp, dx) = jit(jax.value_and_grad(second_device, (0, 1)))(p.subject.params, x)
    p.check(value, (dp, np.asarray(dx)[8:]), 1)


def on_explicit_mesh(p):
    x = jax.device_put(STACKS[0], NamedSharding(mesh(), P("batch")))
    with jax.set_mesh(mesh()):
        p.check(*jit(jax.value_and_grad(p.loss))((p.subject.params, x)))
    value = jit(p.loss)((p.subject.params, x))  # the array alone tells of the mesh
    assert float(value) == pytest.approx(p.expected()[0], rel=1e-7)


def debugging_nans(p):
    """Without `jit`, so that JAX looks at each intermediate result."""
    with jax.debug_nans():
        p.check(*jax.value_and_grad(p.loss)(jax.device_put(p.point)))


def exported(p):
    """With a symbolic batch size, which also turns the kernels off."""

    def with_gradient(x, probe):
        y, pull = jax.vjp(p.subject.function, p.subject.params, x)
        return jnp.sum(y * probe), pull(probe)

    any_batch = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 4, 4"), STACKS.dtype)
    output = jax.eval_shape(p.subject.function, p.subject.params, any_batch)
    saved = jax.export.export(jax.jit(with_gradient))(any_batch, output)
    p.check(*jit(saved.call)(STACKS[0], p.probe))


def mesh():
    return jax.make_mesh((2,), ("batch",), devices=jax.devices("cpu")[:2])


COLUMNS = [
    under_vmap_and_checkpoint,
    in_forward_mode,
    hessian_product,
    gradient_of_gradient,
    under_shard_map,
    on_explicit_mesh,
    debugging_nans,
    exported,
]
QUICK = {
    "powm": COLUMNS,
    "SPDHNet": [gradient_of_gradient, under_shard_map, on_explicit_mesh, debugging_nans, exported],
    "SPDNet": [hessian_product, in_forward_mode],
    "Backbone off the manifold": [under_vmap_and_checkpoint],
    "mean, airm": [gradient_of_gradient, under_shard_map, on_explicit_mesh],
    "distance, airm": [hessian_product, under_shard_map, exported],
    "distance, wasserstein": [hessian_product],
    "exp_map, wasserstein": [under_shard_map],
    "pairwise, stein": [in_forward_mode, exported],
    "log_map, logeuclid": [in_forward_mode],
}


def cell(name, column):
    marks = () if column in QUICK.get(name, ()) else pytest.mark.slow
    return pytest.param(name, column, id=f"{name}-{column.__name__}", marks=marks)


@pytest.fixture(scope="module", autouse=True)
def _double_precision():
    with jax.enable_x64():
        yield
    jax.clear_caches()


@pytest.mark.parametrize(("name", "column"), [cell(n, c) for n in SUBJECTS for c in COLUMNS])
def test_the_cell_equals_the_formula(name, column):
    column(problem_of(name))


def test_every_layer_and_geometry_function_has_a_row():
    rows = {name.split()[0].rstrip(",") for name in SUBJECTS}
    pools = {name for name in features.__all__ if name.endswith("Pool")}
    assert {*nn.__all__, *geometry.__all__, *pools} <= rows | {"Output", "METRICS"}
