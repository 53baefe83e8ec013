"""Builds the engine's tables of convex hulls, height fields, and the triangles that rays can meet.

mechanics/model.h explains the columns. MuJoCo's compiler has already found each mesh's hull and its flat faces.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from widestep._physics.model import MjModel, Table
from widestep._physics.packing import columns_of, engine_description
from widestep._physics.pairs import BOX, HFIELD, MESH

_TABLES = "hulls", "hull_vertices", "polygons", "indices", "height_fields", "heights", "mesh_nodes", "mesh_triangles"
_BOX_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))
_BOX_FACES = np.array([[4, 6, 7, 5], [0, 1, 3, 2], [2, 3, 7, 6], [0, 4, 5, 1], [1, 5, 7, 3], [0, 2, 6, 4]])


class SurfaceTables:
    """Collects the surfaces of geoms. Those that share a mesh, a height field or the size of a box share its rows."""

    def __init__(self, model: MjModel) -> None:
        self._model = model
        self._parts: dict[str, dict[str, list[np.ndarray]]] = {name: defaultdict(list) for name in _TABLES}
        self._counts = dict.fromkeys(_TABLES, 0)
        self._known: dict[tuple[object, ...], int] = {}

    def tables(self) -> dict[str, Table]:
        return {
            name: {column: np.concatenate(self._parts[name][column] or [np.zeros(0)]) for column in columns_of(name)}
            for name in _TABLES
        }

    def solid(self, geom: int) -> int:
        """Return the row of a geom's hull or height field, or -1 if its size says all."""
        model = self._model
        kind, data, size = model.geom_type[geom], model.geom_dataid[geom], model.geom_size[geom]
        if kind not in (BOX, MESH, HFIELD):
            return -1
        key = (kind, *size) if kind == BOX else (kind, data)
        if key not in self._known and kind == BOX:
            self._known[key] = self._add_box(size)
        elif key not in self._known:
            self._known[key] = self._add_mesh(data) if kind == MESH else self._add_height_field(data)
        return self._known[key]

    def root_node(self, mesh: int) -> int:
        """Return the row of the node that holds all of a mesh's triangles."""
        model, key = self._model, ("nodes", mesh)
        if key not in self._known:
            nodes, faces = _rows_of(model, "bvh", mesh), model.mesh_face[_rows_of(model, "face", mesh)]
            first = self._add(
                "mesh_triangles", corners=model.mesh_vert[model.mesh_vertadr[mesh] + faces].reshape(-1, 9)
            )
            children, triangles, boxes = model.bvh_child[nodes], model.bvh_nodeid[nodes], model.bvh_aabb[nodes]
            self._known[key] = self._add(
                "mesh_nodes",
                children=np.where(children < 0, -1, children + self._counts["mesh_nodes"]),
                triangle=np.where(triangles < 0, -1, triangles + first),
                centre=boxes[:, :3],
                half_box=boxes[:, 3:],
            )
        return self._known[key]

    def _add(self, table: str, **columns: ArrayLike) -> int:
        """Append rows to a table, and return the number of the first."""
        for name, values in columns.items():
            self._parts[table][name].append(np.array(values))
        first = self._counts[table]
        self._counts[table] += len(self._parts[table][name][-1])
        return first

    def _add_height_field(self, field: int) -> int:
        model = self._model
        rows, columns, size = model.hfield_nrow[field], model.hfield_ncol[field], model.hfield_size[field]
        first = self._add("heights", value=model.hfield_data[model.hfield_adr[field] :][: rows * columns] * size[2])
        return self._add("height_fields", rows=[rows], columns=[columns], first_height=[first], size=[size])

    def _add_box(self, size: np.ndarray) -> int:
        neighbours = [np.array([corner ^ 1, corner ^ 2, corner ^ 4]) for corner in range(8)]
        return self._add_hull(_BOX_CORNERS * size, neighbours, list(_BOX_FACES), _BOX_CORNERS[_BOX_FACES].mean(axis=1))

    def _add_mesh(self, mesh: int) -> int:
        model, faces = self._model, _rows_of(self._model, "poly", mesh)
        graph = model.mesh_graph[model.mesh_graphadr[mesh] :]
        count, triangles = graph[:2]
        on_hull, edges = graph[2 + count : 2 + 2 * count], graph[2 + 2 * count :][: count + 3 * triangles]
        vertices = model.mesh_vert[_rows_of(model, "vert", mesh)]
        order, renumbered = _nearby_order(vertices[on_hull]), np.zeros(len(vertices), np.intp)
        renumbered[on_hull[order]] = np.arange(count)
        lists = np.split(edges, graph[3 : 2 + count])
        neighbours = [renumbered[on_hull[lists[each][:-1]]] for each in order]  # Each list ends with -1.
        polygons = [
            renumbered[model.mesh_polyvert[first : first + corners]]
            for first, corners in zip(model.mesh_polyvertadr[faces], model.mesh_polyvertnum[faces], strict=True)
        ]
        return self._add_hull(vertices[on_hull[order]], neighbours, polygons, model.mesh_polynormal[faces])

    def _add_hull(
        self, positions: np.ndarray, neighbours: list[np.ndarray], polygons: list[np.ndarray], normals: np.ndarray
    ) -> int:
        own_polygons: list[list[int]] = [[] for _ in positions]
        for polygon, corners in enumerate(polygons):
            for corner in corners:
                own_polygons[corner].append(polygon)
        is_corner = np.array([bool(each) for each in own_polygons])
        levels = np.array([normal @ positions[corners[0]] for normal, corners in zip(normals, polygons, strict=True)])
        for inner in np.flatnonzero(~is_corner):
            own_polygons[inner].append(int(np.argmax(normals @ positions[inner] - levels)))

        lists: Sequence[ArrayLike] = [
            np.argmax(_looked_up_directions() @ positions.T, axis=1),
            *neighbours,
            *own_polygons,
            *(_thinned(corners, positions) for corners in polygons),
        ]
        ends, count = np.cumsum([np.size(each) for each in lists]), len(positions)
        vertices = {
            "first_neighbour": ends[:count],
            "end_neighbour": ends[1 : count + 1],
            "first_polygon": ends[count : 2 * count],
            "end_polygon": ends[count + 1 : 2 * count + 1],
        }
        corner_ends = ends[2 * count :]
        return self._add(
            "hulls",
            first_vertex=[self._add("hull_vertices", **vertices, is_corner=is_corner, position=positions)],
            first_polygon=[
                self._add("polygons", first_corner=corner_ends[:-1], end_corner=corner_ends[1:], normal=normals)
            ],
            first_index=[self._add("indices", value=np.concatenate(lists))],
        )


def _thinned(corners: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return as many of a polygon's corners as the engine can clip, leaving out those that add the least area."""
    while len(corners) > engine_description()["sizes"]["polygon_corners"]:
        edges = positions[corners] - positions[np.roll(corners, 1)]
        corners = np.delete(corners, np.linalg.norm(np.cross(edges, np.roll(edges, -1, axis=0)), axis=1).argmin())
    return corners


def _nearby_order(points: np.ndarray) -> np.ndarray:
    """Return the order of points along Morton's curve, which keeps a vertex's neighbours in the same cache lines."""
    cells = (255 * (points - points.min(axis=0)) / np.ptp(points)).astype(np.uint8)
    return np.lexsort([cells[:, axis] >> bit & 1 for bit in range(8) for axis in range(3)])


@functools.cache
def _looked_up_directions() -> np.ndarray:
    """Return the middle of each cell on the faces of a cube, in the order of `start_toward` in convex/shapes.h."""
    count = int(engine_description()["sizes"]["direction_steps"])
    steps = (2 * np.arange(count) + 1) / count - 1
    face = np.array(list(itertools.product(steps, steps)))
    return np.concatenate([np.insert(face, axis, side, axis=1) for axis in range(3) for side in (-1, 1)])


def _rows_of(model: MjModel, part: str, mesh: int) -> slice:
    """Return the rows that a mesh has in one of MuJoCo's arrays, such as those of its faces."""
    first = getattr(model, f"mesh_{part}adr")[mesh]
    return slice(first, first + getattr(model, f"mesh_{part}num")[mesh])
