// Two functions of one type. A trick makes a call look like one of `light`, and takes it to `heavy`.
#pragma once
#include "case.cuh"

using Step = int (*)(int);

FN int light(int n) { return n + 1; }
FN int heavy(int n) { SCRATCH(100, n); return scratch[n % 100]; }
