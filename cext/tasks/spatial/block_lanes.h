// Maps the lanes of the 3D engine to envs of a block. Built-in tasks and users' robots share this.
#pragma once

#include "driver/physics_job.h"
#include "driver/table.h"
#include "tasks/spatial/mechanics/integrators.h"
#include "tasks/spatial/mechanics/parameters.h"

namespace widestep::spatial {
inline namespace {

// This is up to WIDTH envs of a block, which lie side by side unless they come from a list.
class BlockLanes {
protected:
    const Block& b;
    ptrdiff_t first = 0;
    const int32_t* listed = nullptr;
    int count = WIDTH;

public:
    BlockLanes(const Block& b, ptrdiff_t first) : b(b), first(first) {}

    BlockLanes(const Block& b, const int32_t* envs, ptrdiff_t remaining)
        : b(b), listed(envs), count(int(std::min<ptrdiff_t>(remaining, WIDTH))) {}

    INLINE ptrdiff_t env(int lane) const { return listed ? listed[lane] : first + lane; }
    INLINE int lanes() const { return count; }
    INLINE flag used_lanes() const { return lane_numbers() < double(count); }

    OUT_OF_LINE real read(const scalar* values) const { return listed ? gather(values, listed) : load(values + first); }

    OUT_OF_LINE real parameter(int k) const {
        ptrdiff_t offset = b.param_offsets[k];
        return offset < 0 ? real(b.shared_params[k]) : read(static_cast<scalar*>(b.param_rows) + offset);
    }

    // Returns the thread's Data, with these envs' physics parameters, which begin with number `first_parameter`.
    OUT_OF_LINE Data& data_with_parameters(const Model& m, int first_parameter) const {
        Data& d = data_in(b.workspace, m, static_cast<Watch*>(b.watch), int(b.slot));
        set_parameters(m, d, [&](int k) { return parameter(first_parameter + k); });
        return d;
    }

    OUT_OF_LINE flag running_lanes() const {
        int32_t idle[WIDTH];
        for (int lane = 0; lane < WIDTH; lane++)
            idle[lane] = (b.status[first + lane] & ENDED) | (first + lane >= b.count);
        return is_zero(idle);
    }
};

// Tells the caller of the lanes that have failed, so that it can warn.
OUT_OF_LINE void give_notice(const Data& d, flag failed) {
    if (any_lane(d.overflowed)) d.watch->add_notices(TOO_MANY_CONTACTS);
    if (any_lane(unless(d.overflowed, failed))) d.watch->add_notices(DIVERGED);
}

}  // namespace
}  // namespace widestep::spatial
