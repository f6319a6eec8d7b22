/* Drawings. */
#ifndef FOVEAL_STROKES_H
#define FOVEAL_STROKES_H

#include "../core/core.h"

#endif
