// Computes the rangefinder: how far it is along a site's z to the nearest visible geom of another body.
#pragma once

#include "tasks/spatial/convex/terrain.h"
#include "tasks/spatial/mechanics/contact_sensors.h"

namespace widestep::spatial {
inline namespace {

// Returns the nearer of `best` and the ray's first hit on the triangles under a node. A ray sees a mesh as it is, and
// not its convex hull.
OUT_OF_LINE double ray_on_mesh(const Model& m, int index, Triple start, Triple direction, double best) {
    const MeshNode& node = m.mesh_nodes[index];
    double entry = 0, exit = best;
    for (int k = 0; k < 3; k++) {
        const double middle = (node.centre[k] - start[k]) / direction[k],
                     half = (node.half_box[k] + SLACK) / std::fabs(direction[k]);
        entry = std::max(entry, middle - half), exit = std::min(exit, middle + half);  // Each ignores a NaN.
    }
    if (entry > exit) return best;
    if (node.triangle < 0) {
        for (int child : node.children)
            if (child >= 0) best = ray_on_mesh(m, child, start, direction, best);
        return best;
    }
    // The ray passes through the triangle if it passes all three edges on the same side.
    const scalar* corners = m.mesh_triangles[node.triangle].corners;
    const Triple a = triple_of(corners) - start, b = triple_of(corners + 3) - start, c = triple_of(corners + 6) - start;
    const double u = direction.dot(b.cross(c)), v = direction.dot(c.cross(a)), w = direction.dot(a.cross(b));
    const double along = a.dot(b.cross(c)) / (u + v + w);
    return u * v >= 0 && v * w >= 0 && w * u >= 0 && along >= 0 && along < best ? along : best;
}

// Returns the distance along the ray to a geom, or infinity. The ray is in the geom's own frame.
OUT_OF_LINE real ray_on_geom(const Model& m, const Geom& geom, flag lanes, const Vector& start,
                             const Vector& direction) {
    if (geom.type == PLANE_GEOM) {  // A plane can be seen only from above. It has edges, unless its size is 0.
        const real along = -start.z / direction.z;
        flag hits = (direction.z < -TINY) & (along >= 0.0);
        for (int k = 0; k < 2; k++)
            if (geom.size[k] > 0) hits = hits & (absolute(start[k] + along * direction[k]) <= geom.size[k]);
        return where(hits, along, INFINITY);
    }
    if (geom.type != HFIELD_GEOM && geom.type != MESH_GEOM) {
        const Span span = span_in_shape(geom.type, geom.size, start, direction);
        return where(span.entry >= 0.0, span.entry, where(span.exit >= 0.0, span.exit, INFINITY));
    }
    real along = INFINITY;
    for_each_lane(lanes, [&](int lane) {
        const Triple from = triple_of(start, lane), to = triple_of(direction, lane);
        lanes_of(along)[lane] = scalar(geom.type == HFIELD_GEOM ? Terrain(m, geom).cast_ray(from, to)
                                                                : ray_on_mesh(m, geom.mesh_node, from, to, INFINITY));
    });
    return along;
}

// Returns -1 where the ray meets nothing.
OUT_OF_LINE real sense_range(const Model& m, const Data& d, const Mount& site) {
    const Pose ray = pose_of(d, site);
    real nearest = INFINITY;
    for (int g = 0; g < m.geoms.count; g++) {
        const Geom& geom = m.geoms[g];
        if (!geom.stops_rays || (m.bodies[site.body].first_geom <= g && g < m.bodies[site.body].end_geom)) continue;
        const Vector offset = ray.position - locate(d, geom.link, geom.position),
                     across = cross(offset, ray.rotation.z);
        const flag lanes = geom.type == PLANE_GEOM ? d.running : d.running & (length(across) < geom.radius + SLACK);
        if (!any_lane(lanes)) continue;
        const Matrix rotation = d.frames[geom.link].rotation * matrix_of(geom.rotation);
        const real along =
            ray_on_geom(m, geom, lanes, transpose_times(rotation, offset), transpose_times(rotation, ray.rotation.z));
        nearest = where(lanes & (along < nearest), along, nearest);
    }
    return where(nearest < INFINITY, nearest, -1.0);
}

}  // namespace
}  // namespace widestep::spatial
