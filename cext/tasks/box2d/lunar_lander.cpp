// A lander with a main engine and two side engines comes down on a pad, as in Gymnasium's LunarLander-v3 by Oleg
// Klimov. What Gymnasium computes in Python is in doubles here.

#include "tasks/box2d/block_functions.h"

namespace widestep::box2d {
inline namespace {

struct LunarLander {
    // The bodies are the hull, the right leg and the left leg. The one obstacle is an edge along the bottom of the
    // view.
    static constexpr int BODIES = 3, NODES = 11, MAX_OBSTACLES = 1, MAX_CONTACTS = BODIES * NODES;
    static constexpr double SPACING = 2, PAD_HEIGHT = VIEW_HEIGHT / 4;
    static constexpr float GROUND_FRICTION = 0.1f, OBSTACLE_FRICTION = 0.2f;
    static constexpr bool HAS_ONE_CLOCK = true;
    static constexpr int ACTIONS = 2, OBSERVATIONS = 8, START_DRAWS = 16, STEP_DRAWS = 2, SHAPES = 80, STEP_COST = 1500;

    static constexpr int JOINT_ORDER[] = {1, 0};
    static constexpr Hinge HINGES[] = {
        {0, 1, {0, 0}, pixels(-20, 18), -0.05f, 0.4f, 0.9f},
        {0, 2, {0, 0}, pixels(20, 18), 0.05f, -0.9f, -0.4f},
    };

    struct Params {
        NAMED(double, gravity, has_wind, wind_power, turbulence_power, main_engine_power, side_engine_power);
    };

    struct Settings {
        NAMED(double, actions);  // This is 1 for a discrete action.
    };

    struct Own {
        SpareBits spare;
        int32_t wind_time, turbulence_time;
        float main_throttle, side_throttle;  // Only the flames need these.
    };

    using Self = World<LunarLander>;

    static const Part* parts() {
        static const Part leg = part_of(rectangle(2 / PIXELS, 8 / PIXELS), 1, 0.2f);
        static const Part all[] = {
            part_of(polygon_of({pixels(17, -10), pixels(17, 0), pixels(14, 17), pixels(-14, 17), pixels(-17, 0),
                                pixels(-17, -10)}),
                    5, 0.1f),
            leg,
            leg,
        };
        return all;
    }

    static void start(Self& world, Ground<LunarLander>& ground, const Params& p, const Settings&, Draws& draws) {
        double rough[NODES + 1];
        for (double& height : rough) height = draws.uniform(0, VIEW_HEIGHT / 2);
        std::fill(rough + 3, rough + 8, PAD_HEIGHT);
        for (int k = 0; k < NODES; k++)
            ground.heights[k] = float(0.33 * (rough[k ? k - 1 : NODES] + rough[k] + rough[k + 1]));
        ground.add_obstacle(0, VIEW_WIDTH, 0, 0);

        world.put(0, VIEW_WIDTH / 2, VIEW_HEIGHT, 0);
        for (int side : {-1, 1})
            world.put(side < 0 ? 1 : 2, VIEW_WIDTH / 2 - side * 20 / PIXELS, VIEW_HEIGHT, side * 0.05);
        world.force.x = float(draws.uniform(-1000, 1000)), world.force.y = float(draws.uniform(-1000, 1000));
        Own& own = world.memory->own;
        if (EXACT && !p.has_wind) return;

        // Wind may be switched on later. Until then its phases use up no draws, as in Gymnasium.
        Draws copy = draws, &source = p.has_wind ? draws : copy;
        own.wind_time = source.integer(-9999, 9999, own.spare);
        own.turbulence_time = source.integer(-9999, 9999, own.spare);
    }

    // The wind is tanh(sin(t / 50) + sin(pi t / 100)), which never repeats.
    static double gust(int32_t& time) {
        const double t = time++;
        const real sum = sin(real(0.02 * t)) + sin(real(PI * 0.01 * t));
        return EXACT ? std::tanh(first_lane(sum)) : first_lane(1.0 - 2.0 / (exp(2.0 * sum) + 1.0));
    }

    // The main engine runs at half power or more, if at all. So does one side engine, which the sign chooses.
    struct Throttles {
        double main, side;

        Throttles(const float* action, const Settings& settings) {
            const double first = clamp(action[0], -1.0f, 1.0f), second = clamp(action[1], -1.0f, 1.0f);
            if (settings.actions == 1) main = action[0] == 2, side = action[0] == 1 ? -1 : action[0] == 3;
            else main = first > 0 ? (first + 1) * 0.5 : 0, side = std::fabs(second) > 0.5 ? second : 0;
        }
    };

    // An engine's impulse is opposite to its offset from the hull, which the dispersion shakes.
    static void fire(Self& world, double offset_x, double offset_y, double x, double y, double power, double throttle) {
        const Point impulse = {float(-offset_x * power * throttle), float(-offset_y * power * throttle)};
        apply(world.parts[0], world.bodies[0].motion, impulse,
              cross(Point{float(x), float(y)} - world.pose(0).centre, impulse));
    }

    static void act(Self& world, const float* action, const Params& p, const Settings& settings, Draws& draws) {
        Own& own = world.memory->own;
        world.gravity = float(p.gravity), world.motors[0] = {-0.3f, 40}, world.motors[1] = {0.3f, 40};
        if (p.has_wind && !world.is_grounded(1) && !world.is_grounded(2)) {
            world.force.x += float(gust(own.wind_time) * p.wind_power);
            world.torque = float(gust(own.turbulence_time) * p.turbulence_power);
        }

        const auto [origin, rotation] = world.bodies[0].now.frame;
        const double angle = world.pose(0).angle, s = EXACT ? std::sin(angle) : rotation.sine,
                     c = EXACT ? std::cos(angle) : rotation.cosine;
        const double along = draws.uniform(-1, 1) / PIXELS, across = draws.uniform(-1, 1) / PIXELS;
        const Throttles throttles(action, settings);
        own.main_throttle = float(throttles.main), own.side_throttle = float(throttles.side);
        if (throttles.main) {
            const double down = 4 / PIXELS + 2 * along, x = s * down - c * across, y = -c * down - s * across;
            fire(world, x, y, origin.x + x, origin.y + y, p.main_engine_power, throttles.main);
        }
        if (throttles.side) {
            const double out = 3 * across + (throttles.side < 0 ? -12 : 12) / PIXELS, x = s * along - c * out,
                         y = -c * along - s * out;
            fire(world, x, y, origin.x + x - s * 17 / PIXELS, origin.y + y + c * 14 / PIXELS, p.side_engine_power,
                 std::fabs(throttles.side));
        }
    }

    template <class Number>
    static INLINE void observe(const Self& world, Number* out) {
        const Point origin = world.bodies[0].now.frame.origin;
        const auto [velocity, spin] = world.bodies[0].motion;
        const double values[] = {
            (origin.x - VIEW_WIDTH / 2) / (VIEW_WIDTH / 2), (origin.y - (PAD_HEIGHT + 18 / PIXELS)) / (VIEW_HEIGHT / 2),
            velocity.x * (VIEW_WIDTH / 2) / 50, velocity.y * (VIEW_HEIGHT / 2) / 50,
            world.pose(0).angle, 20.0 * spin / 50,
            double(world.is_grounded(1)), double(world.is_grounded(2)),
        };
        for (double value : values) *out++ = Number(value + 0.0);
    }

    // It pays to be near the pad, slow and upright, with the legs down.
    static double potential(const Self& world) {
        double s[OBSERVATIONS];
        observe(world, s);
        return -100 * std::sqrt(s[0] * s[0] + s[1] * s[1]) - 100 * std::sqrt(s[2] * s[2] + s[3] * s[3])
               - 100 * std::fabs(s[4]) + 10 * s[6] + 10 * s[7];
    }

    static Outcome judge(const Self& world, double before, const float* action, const Settings& settings) {
        if (world.bodies[0].is_asleep) return {100, true};
        if (world.memory->has_crashed
            || std::fabs(world.bodies[0].now.frame.origin.x - VIEW_WIDTH / 2) >= VIEW_WIDTH / 2)
            return {-100, true};
        const Throttles throttles(action, settings);
        return {potential(world) - before - throttles.main * 0.3 - std::fabs(throttles.side) * 0.03, false};
    }

    static void draw(const Self& world, float* shapes) {
        Painter painter(shapes, 0);
        for (int k = 0; k + 1 < NODES; k++) painter.slope(world.ground->node(k), world.ground->node(k + 1), GREY, INK);
        for (int k : {4, 6}) painter.flag(world.ground->node(k), GREEN);
        const Frame<float>& hull = world.bodies[0].now.frame;
        const float main = world.memory->own.main_throttle, side = world.memory->own.side_throttle;
        painter.wedge(hull.place(pixels(0, -10)), hull.place(pixels(0, -10 - 36 * main)), 0.5 * main, ORANGE);
        painter.wedge(hull.place(pixels(side < 0 ? 14 : -14, 11)),
                      hull.place(pixels((side < 0 ? 14 : -14) - 22 * side, 11)), 0.3 * absolute(side), ORANGE);
        for (int b : {1, 2, 0}) painter.body(world.parts[b], world.bodies[b].now, b ? 0.1f : 0.55f, BLUE);
    }
};

const CompiledTask COMPILED("lunar_lander", BlockFunctions<LunarLander>::table(),
                            BlockFunctions<LunarLander>::describe);

}  // namespace
}  // namespace widestep::box2d
