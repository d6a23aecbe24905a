// What generated sources are written with.
#pragma once

#include <tuple>

#include "opwright/detail/axes.h"
#include "opwright/detail/call.h"
#include "opwright/detail/direct_call.h"
#include "opwright/detail/exact.h"
#include "opwright/detail/node.h"
#include "opwright/grad_mode.h"
