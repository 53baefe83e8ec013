// The 3D engine and its tasks are one unit of compilation, so that the module has just one copy of the engine.
//
// Unlike our other code, it is compiled with strict aliasing, and signed integers must not overflow. setup.py says why.

// Each stage already has many independent operations, so one native vector is enough to hide their latency.
#if !defined(WIDESTEP_PARTS)
#define WIDESTEP_PARTS 1
#endif

#include "tasks/spatial/ant.h"
#include "tasks/spatial/block_functions.h"
#include "tasks/spatial/humanoid.h"
#include "tasks/spatial/pusher.h"
#include "tasks/spatial/robot.h"
#include "tasks/spatial/rollout.h"

namespace widestep::spatial {
inline namespace {

#define DESCRIBE_TABLE(Row, name)                   \
    d.add("tables", #name, sizeof(Row));            \
    d.add(#name ".integers", Row::INTEGER_NAMES);   \
    d.add(#name ".numbers", Row::NUMBER_NAMES);

// Tells Python how to lay out a model, and the names of the parameters, the fields and the sensors.
void describe_engine(const Description& d) {
    MODEL_TABLES(DESCRIBE_TABLE)
    TASK_TABLES(DESCRIBE_TABLE)
    ROBOT_TABLES(DESCRIBE_TABLE)
    d.add("parameters", Parameters::NAMES);
    d.add("fields", FIELD_NAMES);
    d.add("sensors", SENSOR_NAMES);
    d.add("sizes", "tracked", TRACKED_SIZE);
    d.add("sizes", "direction_steps", DIRECTION_STEPS);
    d.add("sizes", "polygon_corners", MAX_POLYGON_CORNERS);
    d.add("sizes", "points", MAX_POINTS);
    d.add("sizes", "floor_shapes", FLOOR_SHAPES);
    d.add("sizes", "shapes_per_geom", SHAPES_PER_GEOM);
}

const PhysicsEngine ENGINE = {
    WIDTH, [](const void* model) { return workspace_bytes(*static_cast<const Model*>(model)); }, rollout_kernel,
};

template <class T>
CompiledTask compiled(const char* name) {
    return CompiledTask(name, BlockFunctions<T>::table(), BlockFunctions<T>::describe);
}

const CompiledTask COMPILED[] = {
    CompiledTask("engine", robot_functions(), describe_engine, &ENGINE),
    compiled<Ant>("ant"),
    compiled<Humanoid>("humanoid"),
    compiled<HumanoidStandup>("humanoid_standup"),
    compiled<Pusher>("pusher"),
};

}  // namespace
}  // namespace widestep::spatial
