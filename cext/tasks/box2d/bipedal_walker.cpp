// A hull on two legs walks over uneven ground, as in Gymnasium's BipedalWalker-v3 by Oleg Klimov. With `hardcore`, the
// ground also has stumps, stairs and pits. What Gymnasium computes in Python is in doubles here.

#include "tasks/box2d/block_functions.h"

namespace widestep::box2d {
inline namespace {

struct BipedalWalker {
    // The bodies are the hull, and then the thigh and the shin of each leg.
    static constexpr int BODIES = 5, NODES = 200, MAX_OBSTACLES = 44, MAX_CONTACTS = 64, LIDARS = 10, FLAG_NODE = 3;
    static constexpr double SPACING = 14 / PIXELS, START_HEIGHT = VIEW_HEIGHT / 4, LEG_LENGTH = 34 / PIXELS;
    static constexpr float GROUND_FRICTION = 2.5f, OBSTACLE_FRICTION = 2.5f;
    static constexpr bool HAS_ONE_CLOCK = false;
    static constexpr int ACTIONS = 4, OBSERVATIONS = 24, STEP_DRAWS = 0, STEP_COST = 6000;
    // A node takes at most one draw, and a stretch with an obstacle at most two more than it has nodes.
    static constexpr int START_DRAWS = NODES + 2 * MAX_OBSTACLES;
    static constexpr int VISIBLE_EDGES = 60, SHAPES = 4 * VISIBLE_EDGES + MAX_OBSTACLES + LIDARS + 48;

    static constexpr int JOINT_ORDER[] = {3, 2, 0, 1};
    static constexpr Hinge HINGES[] = {
        {0, 1, pixels(0, -8), pixels(0, 17), -0.05f, -0.8f, 1.1f},
        {1, 2, pixels(0, -17), pixels(0, 17), 0, -1.6f, -0.1f},
        {0, 3, pixels(0, -8), pixels(0, 17), 0.05f, -0.8f, 1.1f},
        {3, 4, pixels(0, -17), pixels(0, 17), 0, -1.6f, -0.1f},
    };
    static constexpr float JOINT_SPEEDS[] = {4, 6, 4, 6};

    struct Params {
        NAMED(double, gravity, motors_torque);
    };

    struct Settings {
        NAMED(double, actions, hardcore);
    };

    struct Own {
        SpareBits spare;
    };

    using Self = World<BipedalWalker>;

    static const Part* parts() {
        static const Part thigh = part_of(rectangle(8 / PIXELS / 2, LEG_LENGTH / 2), 1, 0.2f);
        static const Part shin = part_of(rectangle(0.8 * (8 / PIXELS) / 2, LEG_LENGTH / 2), 1, 0.2f);
        static const Part all[] = {
            part_of(polygon_of({pixels(34, -8), pixels(34, 1), pixels(6, 9), pixels(-30, 9), pixels(-30, -8)}), 5,
                    0.1f),
            thigh,
            shin,
            thigh,
            shin,
        };
        return all;
    }

    // Lays out the ground from left to right, in stretches. Each returns once it has reached its end, or the last node.
    class Landscaper {
        static constexpr int START_PAD = 20, STAIR_WIDTH = 4;

        Ground<BipedalWalker>& ground;
        Draws& draws;
        SpareBits& spare;
        int node = 0;
        double y = START_HEIGHT, slope = 0;

        double x() const { return node * SPACING; }
        int integer(int low, int end) { return draws.integer(low, end, spare); }

        // Calls `shape` before each of the next nodes, with its number in the stretch. Returns false if they did not
        // all fit.
        template <class Shape>
        bool lay(int length, Shape shape) {
            for (int k = 0; k < length; k++) {
                if (node == NODES) return false;
                shape(k), ground.heights[node++] = float(y);
            }
            return true;
        }

        // The slope is a random walk, which leans back toward the first height.
        bool grass(int length) {
            return lay(length, [&](int k) {
                if (k == 0 && node > 0) return;
                slope = 0.8 * slope + 0.01 * ((y < START_HEIGHT) - (y > START_HEIGHT));
                if (node > START_PAD) slope += draws.uniform(-1, 1) / PIXELS;
                y += slope;
            });
        }

        bool stump() {
            const int size = integer(1, 3);
            ground.add_obstacle(x(), x() + size * SPACING, y, y + size * SPACING);
            return lay(size, [](int) {});
        }

        bool stairs() {
            const int rise = draws.unit() > 0.5 ? 1 : -1, count = integer(3, 5);
            const double first = y;
            for (int k = 0; k < count; k++)
                ground.add_obstacle(x() + k * STAIR_WIDTH * SPACING, x() + (k + 1) * STAIR_WIDTH * SPACING,
                                    y + (k * rise - 1) * SPACING, y + k * rise * SPACING);
            return lay(count * STAIR_WIDTH, [&](int k) {
                if (k) y = first + double(k - rise) / STAIR_WIDTH * rise * SPACING;
            });
        }

        bool pit() {
            const int width = integer(3, 5);
            const double rim = y;
            for (double shift : {0.0, SPACING * width})
                ground.add_obstacle(x() + shift, x() + SPACING + shift, y - 4 * SPACING, y);
            return lay(width + 2, [&](int k) { y = 0 < k && k <= width ? rim - 4 * SPACING : rim; });
        }

    public:
        Landscaper(Ground<BipedalWalker>& ground, Draws& draws, SpareBits& spare)
            : ground(ground), draws(draws), spare(spare) {}

        void build(bool is_hardcore) {
            for (int length = START_PAD; grass(length);) {
                length = integer(5, 10);
                if (!is_hardcore) continue;
                const int kind = integer(1, 4);
                if (node == NODES || !(kind == 1 ? stump() : kind == 2 ? stairs() : pit())) return;
                length = integer(5, 10);
            }
        }
    };

    static void start(Self& world, Ground<BipedalWalker>& ground, const Params&, const Settings& settings,
                      Draws& draws) {
        constexpr int CLOUD_DRAWS = 110;  // Gymnasium draws its clouds from the same generator.
        Landscaper(ground, draws, world.memory->own.spare).build(settings.hardcore);
        for (int k = 0; EXACT && k < CLOUD_DRAWS; k++) draws.unit();

        const double x = SPACING * 20 / 2, y = START_HEIGHT + 2 * LEG_LENGTH;
        world.put(0, x, y, 0), world.force.x = float(draws.uniform(-5, 5));
        for (int thigh : {1, 3}) {
            world.put(thigh, x, y - LEG_LENGTH / 2 + 8 / PIXELS, (thigh - 2) * 0.05);
            world.put(thigh + 1, x, y - LEG_LENGTH * 3 / 2 + 8 / PIXELS, (thigh - 2) * 0.05);
        }
    }

    // An action's sign chooses the direction of its motor, and its size limits the torque.
    static void act(Self& world, const float* action, const Params& p, const Settings&, Draws&) {
        world.gravity = float(p.gravity);
        for (int j = 0; j < ACTIONS; j++)
            world.motors[j] = {JOINT_SPEEDS[j] * ((action[j] > 0) - (action[j] < 0)),
                               float(p.motors_torque) * minimum(absolute(action[j]), 1.0f)};
    }

    // Ray k points 0.15 k radians ahead of straight down. These are the sines and cosines of those angles.
    static constexpr double RAYS[LIDARS][2] = {
        {0.0, 1.0}, {0.14943813247359922, 0.9887710779360422},
        {0.29552020666133955, 0.955336489125606}, {0.43496553411123023, 0.9004471023526769},
        {0.5646424733950354, 0.8253356149096783}, {0.6816387600233341, 0.7316888688738209},
        {0.7833269096274834, 0.6216099682706644}, {0.867423225594017, 0.49757104789172696},
        {0.9320390859672263, 0.3623577544766736}, {0.9757233578266591, 0.2190066870930415},
    };

    static INLINE Point end_of_ray(Point start, int k) {
        constexpr double RANGE = 160 / PIXELS;
        return {float(start.x + RAYS[k][0] * RANGE), float(start.y - RAYS[k][1] * RANGE)};
    }

    static void observe(const Self& world, float* out) {
        auto write = [&](double value) { *out++ = float(value + 0.0); };
        const auto [velocity, spin] = world.bodies[0].motion;
        write(world.pose(0).angle), write(2.0 * spin / 50);
        write(0.3 * velocity.x * VIEW_WIDTH / 50), write(0.3 * velocity.y * VIEW_HEIGHT / 50);
        for (int j = 0; j < ACTIONS; j++) {
            const Hinge& hinge = HINGES[j];
            const bool is_knee = j % 2;
            write(double(world.pose(hinge.b).angle - world.pose(hinge.a).angle - hinge.reference) + is_knee);
            write(double(world.bodies[hinge.b].motion.spin - world.bodies[hinge.a].motion.spin) / JOINT_SPEEDS[j]);
            if (is_knee) write(world.is_grounded(hinge.b));
        }
        const Point origin = world.bodies[0].now.frame.origin;
        for (int k = 0; k < LIDARS; k++) write(world.ground->cast_ray(origin, end_of_ray(origin, k)));
    }

    // It pays to be far to the right, with a level hull.
    static double potential(const Self& world) {
        return 130.0 * world.bodies[0].now.frame.origin.x / PIXELS - 5.0 * absolute(world.pose(0).angle);
    }

    // The actions are float32, so NumPy takes their costs from the reward in that type.
    static Outcome judge(const Self& world, double before, const float* action, const Settings&) {
        const float x = world.bodies[0].now.frame.origin.x;
        if (world.memory->has_crashed || x < 0) return {-100, true};
        float reward = float(potential(world) - before);
        for (int j = 0; j < ACTIONS; j++) reward -= float(0.00035 * 80) * minimum(absolute(action[j]), 1.0f);
        return {reward, x > (NODES - 10) * SPACING};
    }

    static void draw(const Self& world, float* shapes) {
        const Ground<BipedalWalker>& ground = *world.ground;
        const Point origin = world.bodies[0].now.frame.origin;
        // Even a square frame shows the whole walker and its rays, and the ground fills a frame twice as wide.
        const float middle = origin.x + 3, reach = VISIBLE_EDGES / 2 * SPACING;
        Painter painter(shapes, middle - VIEW_WIDTH / 2);
        const int first = std::min(ground.edge_under(middle - reach), NODES - 1 - VISIBLE_EDGES);
        for (int k = first; k < first + VISIBLE_EDGES; k++)
            painter.slope(ground.node(k), ground.node(k + 1), MEADOW, k % 2 ? GREEN : 0x7CC49B);
        const Bounds drawn = {{ground.node(first).x, -INFINITY}, {ground.node(first + VISIBLE_EDGES).x, INFINITY}};
        for (int k = 0; k < MAX_OBSTACLES; k++) {
            const bool is_shown = k < ground.obstacles_in_use() && drawn.overlap(ground.obstacles[k]);
            is_shown ? painter.box(ground.obstacles[k], GREY) : painter.skip(1);
        }
        first <= FLAG_NODE ? painter.flag(ground.node(FLAG_NODE), ORANGE) : painter.skip(2);
        for (int k = 0; k < LIDARS; k++) {
            const Point end = end_of_ray(origin, k);
            painter.line(origin, origin + ground.cast_ray(origin, end) * (end - origin), 0.025, ORANGE);
        }
        for (int b : {1, 2, 3, 4, 0})
            painter.body(world.parts[b], world.bodies[b].now, b ? 0.15f : 0.3f, b == 1 || b == 2 ? 0x8FB2EA : BLUE);
    }
};

const CompiledTask COMPILED("bipedal_walker", BlockFunctions<BipedalWalker>::table(),
                            BlockFunctions<BipedalWalker>::describe);

}  // namespace
}  // namespace widestep::box2d
