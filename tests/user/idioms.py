"""Expressions and statements as people write them in envs, by kind, with the globals that they read.

Each ends in an expression, whose value is compared with plain Python's. " // " stands for a line break. The state `s`
has a position `pos`, a `body` of positions, a 3x4 `board` of ints, a 2x3x4 `cube`, a vector `v`, `x` and `n`. The
variable `a` is 2, but the compiler does not know it.
"""

import dataclasses
import enum
import itertools  # noqa: F401
import math  # noqa: F401
from collections import namedtuple
from types import SimpleNamespace

import numpy as np

Move = enum.IntEnum("Move", "UP RIGHT DOWN LEFT", start=0)
Side = enum.Enum("Side", "BUY SELL")
Keys = enum.IntFlag("Keys", "RED BLUE")
Point = namedtuple("Point", "x y")
Limits = namedtuple("Limits", "low high sizes")


@dataclasses.dataclass(frozen=True)
class Item:
    price: float
    weight: int
    shelves: tuple = (1, 2)

    @property
    def density(self):
        return self.price / self.weight

    @property
    def halved(self):
        return Item(self.price / 2, self.weight)

    def taxed(self):
        return 1.2 * self.price


class Rules:
    SIZE = 4
    COSTS = [1, 2.5, 4]  # noqa: RUF012
    BONUS = {2: 10}  # noqa: RUF012

    def __init__(self):
        self._fee, self.itself = 0.25, self


WALLS, HOLES, NOTHING = {(0, 1), (1, 2), (2, 2)}, frozenset({5, 7, 2}), set()
MAZE = {(x, y) for x in range(50) for y in range(50) if (x + y) % 3 == 0}
GOALS, THRUSTS = [(0, 0), (1, 2)], [(0, 0), (0.5, 0), (0, -1.5)]
MOVES = {0: (-1, 0), 1: (0, 1), 2: (1, 0), 3: (0, -1)}
ARROWS = {Move.UP: np.array([-1, 0]), Move.DOWN: np.array([1, 0])}
VECTORS = [np.array([1, 0]), np.array([0, 1]), np.array([-1, 0])]
PRIZES, SIGNS, EDGES = {(1, 2): 10, (0, 0): -1.5}, {Side.BUY: 1, Side.SELL: -1}, {0: [1], 1: [0, 2], 2: [], 3: [0]}
SETTINGS = {"size": 3, "rate": 0.5, "start": (1, 2), "name": "shop", "nested": {"fee": 2}}
NAMES, WORTH = ["wood", "ore", "gold"], {"wood": 1, "ore": 2.5, "gold": 9}
PAYOFF = {0: {0: 3, 2: 0}, 2: {0: 5, 1: 4, 2: 1}}
STOCK = [{"price": 2, "row": 0}, {"price": 3.5, "row": 1}, {"price": 4, "row": 2}]
ITEM, ITEMS, RULES = Item(3.0, 2), [Item(1, 1), Item(2.5, 2), Item(4.0, 8)], Rules()
SPACE = SimpleNamespace(dt=0.1, gains=np.array([1.0, 2.0, 3.0]), item=ITEM, moves=MOVES, walls=WALLS)
NEIGHBOURS, CORNERS, ROUTES = [[1], [0, 2], [], [0]], [[0, 0], [1, 2]], {(1,): 3, (1, 2): 4}
HOME, LIMITS = Point(1, 2), Limits(-1.0, 1, [2, 3, 5])


def weight_of(item):
    return item.weight


def cell_at(board, position):
    return board[position]


def height(s):
    return s.v[2]


def count(s, scale=2):
    return s.n * scale


def doubled(v):
    return 2 * v


def tail(v):
    return v[1:]


def push(s, a):
    s.x += a


def stretch(s, a):
    s.v[a] *= s.x


TERMS, NAMED_TERMS, CHANGES = [(height, 1), (count, -0.1)], {"height": height, "count": count}, [push, stretch, push]

CONVERSIONS = [
    "float(s.n == 3), int(s.x > 9), bool(s.n), float(not s.n), -float(s.n > 1 and a > 1), float('inf') > a",
    "float(np.where(s.x > 0, 1.0, -1.0)), int(np.where(a > 5, 1, 2)), bool(np.where(a, 0, 1))",
    "np.float32(s.n == 3), np.int8(a > 1), np.float32(np.where(a, 1.5, 2)), np.bool_(a), float(np.array(s.x))",
    "(s.v[0] > 0).item(), s.v.sum().item(), np.where(a, 1, 2).item(), s.v[:1].item(), float(s.v.any())",
    "(s.v[0] > 0).astype(np.float32), s.v[1].astype(int), float(np.array_equal(s.pos, (1, 2))), float(Move.DOWN)",
    "old = np.array(s.v) // s.v[0] = 9 // old + np.array(s.board[0, :3], np.float32)",
    "s.x += np.where(a, 1, 2) // max(0, np.where(a, 1.5, 2)), s.v.astype('int8', copy=False)[0], s.pos.tolist()[1]",
    "np.array([[s.x, a], [0, 1]]) + np.array([(k, 0.5) for k in range(a)])",
]
POSITIONS = [
    "tuple(s.pos) == (1, 2), tuple(s.pos) != HOME, tuple(s.pos + 1) == (2, 3), (2, 3, 4) != tuple(s.pos + 1)",
    "tuple(s.body[0]) == tuple(s.pos), tuple(s.body[1]) == tuple(s.body[2]), tuple(s.v) == (1, 2, 3)",
    "(1, a) in WALLS, (a, 0) not in WALLS, tuple(s.pos) in WALLS, tuple(s.body[2]) in WALLS, (a, a) in NOTHING",
    "a in HOLES, a + 0.5 in HOLES, a in {1, 2}, (a, 1) in {(2, 1), (0, 0)}, (a, 46) in MAZE, len(MAZE)",
    "tuple(s.pos) in GOALS, tuple(s.body[1]) in GOALS, (1, a) in PRIZES, tuple(s.body[0]) in [(1, a), (0, 0)]",
    "tuple(s.pos) in [tuple(b) for b in s.body[1:]], (1, a) in [tuple(b) for b in s.body]",
    "s.board[tuple(s.pos)], s.board[tuple(s.pos - 2)], cell_at(s.board, tuple(s.body[1])), s.cube[tuple(s.pos)][1]",
    "s.board[tuple(s.body[1])] = 7 // s.board[tuple(s.body[2])] += 2 // s.board[tuple(s.pos)] = 8 // s.board",
    "x, y = tuple(s.pos + 1) // s.pos = s.pos * 1 // s.pos[:] = tuple(s.body[2]) // x, y, s.pos[0]",
    "q = tuple(s.pos + 1) // if a > 1: q = (q[0], 0) // q",
    "tuple(u + w for u, w in zip(s.pos, MOVES[a])) in WALLS, PRIZES[tuple(s.body[0])]",
    "(s.pos + MOVES[a]) * 2 - (1, 0)",
    "(s.pos == (1, 2)).all(), (s.body == [1, 1]).all(axis=1).any(), np.abs(s.pos - GOALS[0]).sum()",
    "np.clip(s.pos + MOVES[a], (0, 0), [1, 1]) + np.minimum(s.pos, (0, 5)) + np.add(HOME, MOVES[a])",
    "old = s.pos // s.pos += MOVES[a] // s.v *= (1, 0.5, a) // s.body[0] -= [a, 1] // old",
    "[1, a] in CORNERS, s.body[1].tolist() in CORNERS, GOALS.index(tuple(s.pos)), s.board[HOME], s.cube[HOME][1]",
    "s.cube[(0, *s.pos)], s.cube[(*s.pos - 1, 3)], s.cube[(1, *s.body[1])], np.hypot(*s.pos), math.hypot(*s.v - 1)",
    "s.board[tuple(s.body.T)] = 9 // s.board[tuple(s.body[1:].T)]",
    "np.unravel_index(a + 5, s.board.shape)[1], np.unravel_index(a, (3, 1))[0], np.ravel_multi_index(s.pos, (3, 4))",
]
CONSTANTS = [
    "MOVES[a][0], MOVES[1][1], MOVES.get(a + 5, (7, 7))[0], MOVES.get(a + 5) is None, len(MOVES), a in MOVES",
    "ARROWS[a] + ARROWS[Move.UP] * 2 + ARROWS[Move(a)] + VECTORS[a]",
    "PRIZES[1, a], PRIZES.get((a, a), -0.1), SIGNS[Side(a)], SIGNS[Side.BUY], Side(a) == Side.SELL, Side(a).value",
    "s.v[SETTINGS['size'] - 1], SETTINGS['rate'], s.board[SETTINGS['start']], SETTINGS['nested']['fee']",
    "SETTINGS.get('rate', 1), SETTINGS.get('absent', 4), 'size' in SETTINGS, WORTH[NAMES[a]]",
    "PAYOFF[a][a - 1], STOCK[a - 1]['price'], s.v[STOCK[a]['row']], len(EDGES[a]), a in EDGES[1], THRUSTS[a][1]",
    "sum(WORTH.values()), sum(k * m[0] for k, m in MOVES.items()), sum(x * y for x, y in WALLS), max(HOLES)",
    "sum(s.board[w] for w in WALLS), sum(t[1] for t in THRUSTS), sum(k for k in MOVES)",
    "ITEM.price, ITEM.density, ITEM.shelves[a - 1], ITEMS[a].price, weight_of(ITEMS[a]), sum(i.price for i in ITEMS)",
    "Rules.SIZE, Rules.COSTS[a], Rules.BONUS[a], RULES._fee, RULES.SIZE, HOME.y, LIMITS.sizes[a], LIMITS.low",
    "SPACE.dt, SPACE.gains[a], SPACE.item.price, SPACE.moves[a][0], (1, a) in SPACE.walls",
    "a == Move.DOWN, s.v[Move.RIGHT], len(Move), Move(a).value, Move.LEFT.value, a in (Move.UP, Move.DOWN)",
    "(s.board == Move.DOWN).sum(), sum(m for m in Move), Move((a + 1) % 4) is Move.LEFT, MOVES[Move.LEFT][1]",
    "bool(EDGES[a + 1]), bool(EDGES[a]), len(EDGES[a - 1] + EDGES[a + 1]), ROUTES[1, a], bool(WALLS), bool(NOTHING)",
    "sum(NEIGHBOURS[a - 1]), len(NEIGHBOURS[a]), NEIGHBOURS[-a - 1][1], ITEM.halved.halved.price, Keys(a + 1)",
]
GENERATORS = [
    "sum(v * v for v in s.v), sum(v > 0 for v in s.v), sum((k for k in range(a)), 10), sum(k for k in range(a - 2))",
    "sum(s.board[i, j] for i in range(3) for j in range(4) if i != j if j < a + 1)",
    "any(v < 0 for v in s.v), any(v > 9 for v in s.v), all(v for v in s.v), all(v > 0 for v in s.v)",
    "any(s.v < 0), all(s.v < 0), any([a > 5, s.x > 0]), all([k < a for k in range(2)]), all((a, 0.0))",
    "any(s.v[k] < 0 for k in range(99)), all(s.v[k] > 0 for k in range(99))",
    "min(abs(x - a) + y for x, y in GOALS), max(v for v in s.v if v < 1), max((v for v in s.v if v > 9), default=-1)",
    "any(all(s.board[r, c + k] > 0 for k in range(a)) for r in range(3) for c in range(3))",
    "np.array([sum(v for v in row if v > a) for row in s.board])",
    "next(r for r in range(99) if s.board[r, 0] > 0), next((k for k in range(3) if s.v[k] > 9), -1)",
    "x, y = (k * a for k in s.pos) // x, y, sorted(-v for v in s.v)[0], math.prod(k + 1 for k in range(a + 1))",
    "t = 0 // for k in range(3): t += sum(k * v if v > 0 else 1 for v in s.v) // t, 0",
    "terms = {'x': s.x, 'v': s.v[a]} // sum(terms.values()), sum({'x': s.x, 'n': s.n}.values(), 1), sum(Move)",
    "sum(row for row in s.body) * sum(v for v in s.v)",
    "next(r for r in reversed(range(1, 9, a + 1))), sum(reversed(range(a - 5))), list(reversed(s.v))[0]",
    "sum(i * j for i, j in itertools.product(range(3), s.v)), list(itertools.product((-1, a), repeat=2))[1][1]",
]
REDUCTIONS = [
    *(f"s.board.{name}(axis=0)" for name in ("mean", "sum", "all", "max", "std", "prod", "argmax")),
    *(f"np.{name}(s.board, -1)" for name in ("sum", "any", "min", "var", "argmin", "count_nonzero", "ptp", "median")),
    "np.flip(s.board, axis=0) + np.sort(s.board, axis=0) + np.repeat(np.diff(s.board, axis=1)[:, 1:], a, axis=1)",
    "(s.board == 0).all(axis=1) | (s.board > 3).any(1)",
    "s.cube.mean(axis=(0, -1))",
    "s.cube.max(axis=a - 1) + np.linalg.norm(s.cube, axis=1) + np.linalg.norm(s.cube, 1, -2)",
    "s.board / s.board.sum(axis=1, keepdims=True) + s.board.T.std(0, ddof=1)[:, None]",
    "s.board / np.linalg.norm(s.board, axis=-1, keepdims=True)",
    "s.v.mean(axis=0), s.v.std(ddof=1), s.v.max(axis=None), np.mean([s.x, 2]), np.max((a, 1.5)), np.all([a > 1, True])",
]
MASKS_AND_STACKING = [
    "s.board[s.board > 2] = 0 // s.board",
    "s.board[s.board > 2] += a // s.board[s.board == 0] = -s.board[s.board == 0] - 1 // s.board",
    "s.cube[s.cube > 9] *= 0.5 // s.cube[s.board[:2, :3] > 0] = (1, 2, 3, 4) // s.cube[s.board[:2, :3] > 1]",
    "s.cube[s.board[:2, :3] > 0, 1] = 7 // s.cube[s.board[:2, :3] < 3, 1]",
    "s.cube[s.board[:2, :3] > 0, 1:] = 7 // s.cube[1, s.board > 2] = 8 // s.cube[0, s.board > 2]",
    "s.board.T[s.board.T > 1]",
    "s.v[s.v < 0] += 1 // s.board[s.v > 0] = 1 // s.board[:, s.board[1] > 2] = 0 // s.board",
    "np.hstack((s.v, s.x, [a, 1], s.n > 0, HOME, np.where(a, 1, 2)))",
    "np.concatenate([s.v, MOVES[a], [s.x], s.board[0]], dtype=np.float32)",
    "np.append(np.append(s.v, s.x), [a, 1])",
    "np.stack([s.v, [1, 2, a]]) + np.vstack((s.v, (1, 2, 3))) + np.array([s.v, s.v * 2]) + np.stack([s.x, a, 1])",
    "np.stack([s.board[k] for k in range(a)]).ravel() + np.concatenate([s.board[k] for k in range(a)])",
    "np.stack([s.board[k] for k in range(a)], axis=-1).T + np.vstack([s.board[k] for k in range(a)])",
    "np.concatenate((np.tile(s.pos, (a, 2)), s.pos.clip(min=1.5), np.isin(s.v, (1.5, a)), math.log(8, a)), axis=None)",
    "math.isclose(s.x, 0.5), math.isclose(a, 2.1, abs_tol=0.2), math.isclose(a, math.inf), math.dist(s.pos, (4, 6))",
    "np.isclose(s.x, 0.5), np.isclose(s.v, 1.5, atol=0.1).sum(), np.allclose(s.pos, [1, 2])",
]
HELPERS = [
    "sum(weight * term(s) for term, weight in TERMS), TERMS[a - 1][0](s), TERMS[1][0](s, scale=a)",
    "t = height(s) // for f in (height, count): t += f(s) // t, (height if a > 2 else count)(s)",
    "sum(f(s) for f in NAMED_TERMS.values()), NAMED_TERMS['count'](s), [height, count][a - 1](s)",
    "for change in CHANGES: change(s, a) // np.concatenate([f(s.v) for f in (doubled, tail)])",
]
KINDS = {
    "conversions": CONVERSIONS,
    "positions": POSITIONS,
    "constants": CONSTANTS,
    "generators": GENERATORS,
    "helpers": HELPERS,
    "reductions": REDUCTIONS,
    "masks and stacking": MASKS_AND_STACKING,
}
