/* The Visual Mesh. */
#ifndef FOVEAL_MESH_H
#define FOVEAL_MESH_H

#include "../core/core.h"

#endif
