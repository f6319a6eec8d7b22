/* Runs the kernels on fixed inputs, and holds their results to those that another build recorded.
 *
 * Whether the results are right is for the Python tests to say. This finds where a compiler or an instruction set
 * departs from the build that they test.
 */
#ifndef FOVEAL_CHECK_H
#define FOVEAL_CHECK_H

#include "foveal.h"

/* Names the results that follow, like printf. */
void describe(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Stops the program unless a kernel succeeded. */
void require(fv_status status);

/* Each value must lie within `tolerance` times the greatest recorded magnitude of its recorded twin. */
void agree_floats(const float *values, size_t count, double tolerance);

/* Each value must lie within `levels` of its recorded twin. */
void agree_bytes(const uint8_t *values, size_t count, int levels);
void agree_integers(const int32_t *values, size_t count);
void agree_count(size_t value);

/* Zeroed memory, and seeded noise, that last until the subject's checks end. */
void *allocate(size_t count, size_t size);
float *random_floats(size_t count, float low, float high);
uint8_t *random_bytes(size_t count);
size_t random_below(size_t limit);

void check_images(void);
void check_losses(void);
void check_mesh(void);
void check_net(void);
void check_strokes(void);

#endif
