/* Pictures. */
#ifndef FOVEAL_IMAGE_H
#define FOVEAL_IMAGE_H

#include "../core/core.h"

#endif
