// Copied from opgen. Do not edit.
// All that a generated kernel uses.
#pragma once
#include "draws.cuh"
#include "math.cuh"
#include "reductions.cuh"
#include "scatters.cuh"
#include "tensors.cuh"
