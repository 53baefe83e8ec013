// A family's module is linked from one file for each task. Each adds itself to a list here, which family.pyx reads.
#pragma once

#include "driver/table.h"

namespace widestep {

// Receives what a task says about itself. Python gets a dict for each topic, from names to values.
struct Description {
    void* target;
    void (*receive)(void* target, const char* topic, const char* names, double value);

    // `names` is one name, or several with commas between them.
    void add(const char* topic, const char* names, double value = 0) const { receive(target, topic, names, value); }
};

struct CompiledTask {
    static inline const CompiledTask* first = nullptr;

    const char* name;
    TaskFunctions functions;
    void (*describe)(const Description&);
    const void* engine;  // A family whose models are data has a PhysicsEngine here.
    const CompiledTask* next;

    CompiledTask(
        const char* name, TaskFunctions functions, void (*describe)(const Description&), const void* engine = nullptr
    )
        : name(name), functions(functions), describe(describe), engine(engine), next(first) {
        first = this;
    }
};

}  // namespace widestep
