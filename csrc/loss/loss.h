/* Losses. */
#ifndef FOVEAL_LOSS_H
#define FOVEAL_LOSS_H

#include "../core/core.h"

#endif
